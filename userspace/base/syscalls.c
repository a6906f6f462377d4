#include "base/syscalls.h"

#include "base/text.h"

#define PK_ABI_x32 PK_ABI_64
#define SYSCALL(abi, name, number) {#name, PK_ABI_##abi, number},

static const struct pk_syscall syscalls[] = {
#include "syscall_list.h"
};

const struct pk_syscall *pk_syscall_next(const char *name, const struct pk_syscall *after)
{
	for (const struct pk_syscall *call = after ? after + 1 : syscalls;
	     call < syscalls + ARRAY_SIZE(syscalls); call++)
		if (pk_streq(call->name, name))
			return call;
	return NULL;
}
