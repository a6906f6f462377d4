/* Processes that gain privilege, and programs that are started on a connection. */
#pragma once

#include "bpf/lib/act.h"
#include "bpf/lib/flow.h"
#include "bpf/lib/nesting.h"

/* Capabilities in a user namespace are no privilege on the host, and making one is an escape call.
 */
static __always_inline __u64 powers_of(struct task_struct *task)
{
	const struct cred *cred = BPF_CORE_READ(task, real_cred);
	__u64 permitted = 0;

	if (BPF_CORE_READ(cred, user_ns, level) == 0)
		bpf_core_read(&permitted, sizeof(permitted), &cred->cap_permitted);
	return permitted;
}

static __always_inline void report_gain(struct pk_slot *slot, struct pk_wire_process *process,
					__u32 gain, __u32 flags)
{
	struct pk_fact fact = {
		.kind = PK_EVENT_PRIVILEGE, .flags = flags, .count = 1, .pid = current_pid()};

	fact.act.gain = (__u8)gain;
	if (gain && !is_excused(process))
		report(slot, &fact);
}

/* Only an exec can add to a process's capabilities, unless the kernel has been subverted. */
static __always_inline void check_powers(struct pk_slot *slot, struct pk_wire_process *process,
					 struct task_struct *task)
{
	__u64 powers = powers_of(task);

	if (powers & process->lacks) {
		process->lacks &= ~powers;
		report_gain(slot, process, PK_GAIN_UNEXPLAINED, 0);
	}
}

/* A setuid program counts even where no_new_privs or the mount has made it powerless. */
__global int after_exec(struct pk_slot *slot, kernel_ptr binprm)
{
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	struct task_struct *task = bpf_get_current_task_btf();
	struct linux_binprm *bprm = (struct linux_binprm *)binprm;
	struct inode *inode = BPF_CORE_READ(bprm, file, f_inode);
	__u32 owner = BPF_CORE_READ(inode, i_uid.val), group = BPF_CORE_READ(inode, i_gid.val);
	__u32 mode = BPF_CORE_READ(inode, i_mode);
	const struct cred *cred = task->cred;
	__u64 powers = powers_of(task);
	__u32 gain = PK_GAIN_NONE;
	bool powerless = false;

	if (!process)
		return 0;
	if (mode & S_ISUID && cred->uid.val && owner != cred->uid.val) {
		gain = PK_GAIN_SETUID;
		powerless = cred->euid.val != owner;
	} else if ((mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) && cred->uid.val &&
		   group != cred->gid.val) {
		gain = PK_GAIN_SETGID;
		powerless = cred->egid.val != group;
	} else if (BPF_CORE_READ(bprm, per_clear)) {
		if (powers & process->lacks || (powers && cred->uid.val && cred->euid.val))
			gain = PK_GAIN_CAPABILITIES;
	} else if (powers & process->lacks) {
		gain = PK_GAIN_UNEXPLAINED;
	}

	process->lacks = ~powers;
	/* A nested sandbox runs mount(8) for the rights that it has already. */
	if (powerless && is_nested(process))
		return 0;
	report_gain(slot, process, gain, powerless ? PK_F_FAILED : 0);
	return 0;
}

/* One that the sandbox was given from outside, as by inetd, is not its doing. */
__global int is_own_connection(struct pk_slot *slot, __u32 fd)
{
	struct file *file = current_file(fd);
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sk = BPF_CORE_READ(socket, sk);
	__u32 family = BPF_CORE_READ(sk, __sk_common.skc_family);

	return slot && (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFSOCK &&
	       (family == AF_INET || family == AF_INET6) && socket_is_in(slot, sk);
}

static __always_inline __u32 stdio_flags(struct pk_slot *slot)
{
	return is_own_connection(slot, 0) || is_own_connection(slot, 1) ? PK_F_SOCKET_STDIO : 0;
}
