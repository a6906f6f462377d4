#include "gvisor/calls.h"

#include "base/syscalls.h"
#include "base/text.h"

const struct pk_traced_call pk_traced_calls[] = {
	{"init_module", PK_TRACED_ESCAPE},
	{"finit_module", PK_TRACED_ESCAPE},
	{"delete_module", PK_TRACED_ESCAPE},
	{"kexec_load", PK_TRACED_ESCAPE},
	{"kexec_file_load", PK_TRACED_ESCAPE},
	{"keyctl", PK_TRACED_ESCAPE},
	{"add_key", PK_TRACED_ESCAPE},
	{"request_key", PK_TRACED_ESCAPE},
	{"userfaultfd", PK_TRACED_ESCAPE},
	{"perf_event_open", PK_TRACED_ESCAPE},
	{"bpf", PK_TRACED_ESCAPE},
	{"open_by_handle_at", PK_TRACED_ESCAPE},
	{"pidfd_getfd", PK_TRACED_ESCAPE},
	{"chroot", PK_TRACED_MOUNT},
	{"pivot_root", PK_TRACED_MOUNT},
	{"mount", PK_TRACED_MOUNT},
	{"umount2", PK_TRACED_MOUNT},
	{"open_tree", PK_TRACED_MOUNT},
	{"move_mount", PK_TRACED_MOUNT},
	{"fspick", PK_TRACED_MOUNT},
	{"fsopen", PK_TRACED_MOUNT},
	{"fsconfig", PK_TRACED_MOUNT},
	{"fsmount", PK_TRACED_MOUNT},
	{"setns", PK_TRACED_MOUNT},
	{"unshare", PK_TRACED_UNSHARE},
	{"clone", PK_TRACED_CLONE},
	{"process_vm_readv", PK_TRACED_PEEK},
	{"process_vm_writev", PK_TRACED_PEEK},
	{"ptrace", PK_TRACED_PTRACE},
	{"mknod", PK_TRACED_MKNOD},
	{"mknodat", PK_TRACED_MKNODAT},
	{"execve", PK_TRACED_EXEC},
	{"execveat", PK_TRACED_EXEC},
	{"listen", PK_TRACED_LISTEN},
	{"arch_prctl", PK_TRACED_LIBC_INIT},
	{"set_tid_address", PK_TRACED_LIBC_INIT},
	{},
};

int pk_traced_call_number(const char *name)
{
	for (const struct pk_syscall *call = NULL; (call = pk_syscall_next(name, call));)
		if (call->abi == PK_ABI_64)
			return call->number;
	return -ENOSYS;
}

const char *pk_traced_call_name(uint64_t number)
{
	return number < UINT16_MAX ? pk_syscall_name(PK_ABI_64, (uint32_t)number) : NULL;
}

const struct pk_traced_call *pk_traced_call_find(uint64_t number)
{
	const char *name = pk_traced_call_name(number);

	for (const struct pk_traced_call *call = pk_traced_calls; name && call->name; call++)
		if (pk_streq(call->name, name))
			return call;
	return NULL;
}
