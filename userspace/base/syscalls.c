#include "base/syscalls.h"

#include "base/text.h"

#define PK_ABI_x32 PK_ABI_64
#define SYSCALL(abi, name, number) {#name, PK_ABI_##abi, number},

static const struct pk_syscall syscalls[] = {
#include "syscall_list.h"
	/* Newer than the oldest headers that picket builds with, and too important to miss. */
	SYSCALL(64, open_tree_attr, 467) SYSCALL(32, open_tree_attr, 467)};

const struct pk_syscall *pk_syscall_next(const char *name, const struct pk_syscall *after)
{
	for (const struct pk_syscall *call = after ? after + 1 : syscalls;
	     call < syscalls + ARRAY_SIZE(syscalls); call++)
		if (pk_streq(call->name, name))
			return call;
	return NULL;
}

const struct pk_syscall *pk_syscall_after(const struct pk_syscall *call)
{
	call = call ? call + 1 : syscalls;
	return call < syscalls + ARRAY_SIZE(syscalls) ? call : NULL;
}

const char *pk_syscall_name(enum pk_abi abi, uint32_t number)
{
	for (const struct pk_syscall *call = NULL; (call = pk_syscall_after(call));)
		if (call->number == number && call->abi == abi)
			return call->name;
	return NULL;
}
