#include "base/syscalls.h"

#include <asm/unistd.h>
#include <pthread.h>
#include <seccomp.h>

#include "base/text.h"

#define NUMBERS 640 /* of each ABI; the highest so far is x32's 547 */

/* Written once, by whichever thread asks first. It ends with a zeroed row. */
static struct pk_syscall syscalls[3 * NUMBERS + 3] = {
	/* Newer than Debian 12's libseccomp, and too important to miss. */
	{"open_tree_attr", PK_ABI_64, 467},
	{"open_tree_attr", PK_ABI_32, 467},
};

static void list_syscalls(void)
{
	static const struct {
		uint32_t arch;
		int bit;
		enum pk_abi abi;
	} abis[] = {{SCMP_ARCH_X86_64, 0, PK_ABI_64},
		    {SCMP_ARCH_X32, __X32_SYSCALL_BIT, PK_ABI_64},
		    {SCMP_ARCH_X86, 0, PK_ABI_32}};
	struct pk_syscall *call = syscalls + 2;

	for (size_t i = 0; i < ARRAY_SIZE(abis); i++) {
		for (uint16_t number = 0; number < NUMBERS; number++) {
			char *name;

			errno = 0;
			name = seccomp_syscall_resolve_num_arch(abis[i].arch, abis[i].bit | number);
			if (name)
				*call++ = (struct pk_syscall){name, abis[i].abi, number};
			else if (errno == ENOMEM)
				abort(); /* a call that is left out would go unwatched */
		}
	}
}

const struct pk_syscall *pk_syscall_after(const struct pk_syscall *call)
{
	static pthread_once_t listed = PTHREAD_ONCE_INIT;

	if (!call)
		pthread_once(&listed, list_syscalls);
	call = call ? call + 1 : syscalls;
	return call->name ? call : NULL;
}

const struct pk_syscall *pk_syscall_next(const char *name, const struct pk_syscall *call)
{
	while ((call = pk_syscall_after(call)) && !pk_streq(call->name, name))
		;
	return call;
}

const char *pk_syscall_name(enum pk_abi abi, uint32_t number)
{
	for (const struct pk_syscall *call = NULL; (call = pk_syscall_after(call));)
		if (call->number == number && call->abi == abi)
			return call->name;
	return NULL;
}
