#include "base/syscalls.h"

#include <pthread.h>
#include <seccomp.h>
#include <stdio.h>

#include "base/text.h"
#include "bpf/arch/abi.h"

#define NUMBERS 640 /* of each ABI; the highest so far is x32's 547 */

/*
 * From here to x32's own numbers, a call has one number in every ABI. These are not taken from
 * libseccomp, so that a policy means the same under each version of it.
 */
#define FIRST_NEWER 451
#define END_OF_NEWER 512

static const char *const newer[END_OF_NEWER - FIRST_NEWER] = {
	"cachestat",	     "fchmodat2",	  "map_shadow_stack", "futex_wake",
	"futex_wait",	     "futex_requeue",	  "statmount",	      "listmount",
	"lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules", "mseal",
	"setxattrat",	     "getxattrat",	  "listxattrat",      "removexattrat",
	"open_tree_attr",    "file_getattr",	  "file_setattr",     "listns",
	"rseq_slice_yield",  "fchroot",
};

struct abi {
	uint32_t arch;
	int bit;
	enum pk_abi abi;
};

#define ABI(arch, bit, bits) {arch, bit, PK_ABI_##bits},
#define NEWER_CALL(name, number) {#name, PK_ABI_64, number},

static const struct abi own_abis[] = {PK_OWN_ABIS(ABI){}};
static const struct abi other_abis[] = {PK_OTHER_ABIS(ABI){}};

/* Each is written once, by whichever thread asks first, and ends with a zeroed row. */
static struct pk_syscall own[ARRAY_SIZE(own_abis) * NUMBERS] = {PK_OWN_NEWER_CALLS(NEWER_CALL){}};
static struct pk_syscall other[ARRAY_SIZE(other_abis) * NUMBERS] = {
	PK_OTHER_NEWER_CALLS(NEWER_CALL){}};

static const char *name_of(const struct abi *abi, uint16_t number)
{
	char *name;

	if (number < FIRST_NEWER || number >= END_OF_NEWER) {
		errno = 0;
		name = seccomp_syscall_resolve_num_arch(abi->arch, abi->bit | number);
		if (!name && errno == ENOMEM)
			abort(); /* a call that is left out would go unwatched */
		return name;
	}
	if (abi->bit)
		return NULL;
	if (newer[number - FIRST_NEWER])
		return newer[number - FIRST_NEWER];
	if (asprintf(&name, "syscall_%u", number) < 0)
		abort();
	return name;
}

static void list(const struct abi *abi, struct pk_syscall *call)
{
	while (call->name)
		call++;
	for (; abi->arch; abi++) {
		for (uint16_t number = 0; number < NUMBERS; number++) {
			const char *name = name_of(abi, number);

			if (name)
				*call++ = (struct pk_syscall){name, abi->abi, number};
		}
	}
}

static void list_own(void)
{
	list(own_abis, own);
}

static void list_other(void)
{
	list(other_abis, other);
}

const struct pk_syscall *pk_syscall_after(const struct pk_syscall *call)
{
	static pthread_once_t listed = PTHREAD_ONCE_INIT;

	if (!call)
		pthread_once(&listed, list_own);
	call = call ? call + 1 : own;
	return call->name ? call : NULL;
}

const struct pk_syscall *pk_syscall_anywhere_after(const struct pk_syscall *call)
{
	static pthread_once_t listed = PTHREAD_ONCE_INIT;
	const struct pk_syscall *next = pk_syscall_after(call);

	if (next || (uintptr_t)call - (uintptr_t)other < sizeof(other))
		return next;
	pthread_once(&listed, list_other);
	return other;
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
