/*
 * What follows a syscall. At the exit, a call that seccomp refused shows too, and the kernel's own
 * objects can be read in place of the caller's memory.
 */
#pragma once

#include "bpf/lib/call.h"
#include "bpf/lib/disk.h"
#include "bpf/lib/escape.h"
#include "bpf/lib/script.h"
#include "bpf/lib/socket.h"

/* `len` bytes went to a descriptor, or its file changed in some other way. */
__global int after_write(struct pk_slot *slot, __u32 fd, __u32 how, __u64 len)
{
	struct file *file = current_file(fd);
	struct inode *inode = PEEK(file, f_inode);
	__u32 type = PEEK(inode, i_mode) & S_IFMT;

	/* Whatever the descriptor now is: another thread may have swapped it. A byte can take a
	 * page. */
	if (slot && len)
		__sync_fetch_and_add(&slot->written, len + PAGE_SIZE);
	if (type == S_IFSOCK)
		return socket_used(slot, (kernel_ptr)file);
	if (type != S_IFREG || !(PEEK(file, f_mode) & FMODE_WRITE))
		return 0;
	if (how == TOUCH_WRITE && PEEK(file, f_pos) == PEEK(inode, i_size))
		how = TOUCH_APPEND;
	return disk_touch(slot, (kernel_ptr)inode, how, len);
}

static long take_segment_inode(struct task_struct *task, struct vm_area_struct *area,
			       kernel_ptr *inode)
{
	*inode = address_of(area->vm_file->f_mapping->host);
	return 0;
}

/* Shared memory stays when nothing maps it, and then no process's figures show it. */
__global int after_attaching(struct pk_slot *slot, __u64 address)
{
	kernel_ptr inode = 0;

	bpf_find_vma(bpf_get_current_task_btf(), address, take_segment_inode, &inode, 0);
	return inode ? disk_touch(slot, inode, TOUCH_OPEN, 0) : 0;
}

static __always_inline void after_failure(struct pk_slot *slot, __u32 call, struct pt_regs *regs,
					  long ret)
{
	struct sock *sk;

	if (call == PK_CALL_FORK && ret == -EAGAIN)
		__sync_fetch_and_add(&slot->failed_forks, 1);
	if (call != PK_CALL_CONNECT)
		return;

	after_write(slot, (__u32)syscall_argument(regs, 0), TOUCH_OTHER, 0);
	sk = socket_of(current_file((__u32)syscall_argument(regs, 0)));
	if (ret == -ENETUNREACH && BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP)
		connect_unrouted(slot, syscall_argument(regs, 1), ENETUNREACH);
}

static __always_inline void after_success(struct pk_slot *slot, __u32 call, struct pt_regs *regs,
					  long ret)
{
	__u32 first = (__u32)syscall_argument(regs, 0);

	switch (call) {
	case PK_CALL_WRITE:
		after_write(slot, first, TOUCH_WRITE, (__u64)ret);
		break;
	case PK_CALL_COPY:
		after_write(slot, (__u32)syscall_argument(regs, 2), TOUCH_WRITE, (__u64)ret);
		break;
	case PK_CALL_ALLOCATE:
		after_write(slot, first, TOUCH_APPEND, syscall_argument(regs, 3));
		break;
	case PK_CALL_RESIZE:
	case PK_CALL_CONNECT:
	case PK_CALL_SEND:
		after_write(slot, first, TOUCH_OTHER, 0);
		break;
	case PK_CALL_OPEN:
		disk_opened(slot, (__u32)ret);
		if (settings.scripts)
			judge_script(slot, (__u32)ret);
		break;
	case PK_CALL_MEMFD:
		after_write(slot, (__u32)ret, TOUCH_OPEN, 0);
		break;
	case PK_CALL_ATTACH:
		after_attaching(slot, (__u64)ret);
		break;
	case PK_CALL_MKDIR:
		count_directories(slot, 1);
		count_names(slot, 1);
		break;
	case PK_CALL_CREATE:
		count_names(slot, 1);
		break;
	case PK_CALL_REMOVE:
	case PK_CALL_REMOVE_AT:
	case PK_CALL_RMDIR:
		if (!is_beyond_seccomp(regs))
			break;
		count_names(slot, -1);
		if (call == PK_CALL_RMDIR ||
		    (call == PK_CALL_REMOVE_AT && syscall_argument(regs, 2) & AT_REMOVEDIR))
			count_directories(slot, -1);
		break;
	case PK_CALL_ASYNC:
		slot->asynchronous = true;
		break;
	case PK_CALL_BIND:
		socket_bound(slot, syscall_argument(regs, 1));
		break;
	}
}

/* These matter in a sandbox that has no slot too. */
static __always_inline void after_new_socket(struct pk_slot *slot, __u32 call, struct pt_regs *regs,
					     long ret)
{
	if (call == PK_CALL_SOCKET) {
		socket_made(slot, (__u32)syscall_argument(regs, 0),
			    (__u32)syscall_argument(regs, 1));
	} else if (call == PK_CALL_SOCKETCALL && (__u32)syscall_argument(regs, 0) == SYS_SOCKET) {
		/* Its arguments were in user memory, so ask the new socket what it is. */
		struct sock *sk = socket_of(current_file((__u32)ret));

		socket_made(slot, BPF_CORE_READ(sk, __sk_common.skc_family), 0);
	} else if (call == PK_CALL_ASYNC) {
		kill_if_ungated(slot, false);
	}
}

/* The signal is taken on the way out of this very call, so no further instruction runs. */
static __always_inline void enforce_containment(const struct pk_slot *slot)
{
	struct pk_wire_process *process;
	__u32 pid = current_pid();

	if (!slot || !slot->contained) {
		process = bpf_map_lookup_elem(&processes, &pid);
		if (!process || !(process->migrated || is_in_contained_call(process)))
			return;
	}
	bpf_send_signal(SIGKILL);
}

static __always_inline int kill_if_contained(void)
{
	if (shared.contained && in_force())
		enforce_containment(current_slot());
	return 0;
}

static __attribute__((noinline)) int handle_syscall(struct pt_regs *regs, long ret)
{
	struct pk_slot *slot;
	__u32 call, guard;

	if (!in_force())
		return 0;
	call = call_of(regs);
	/* A fork returns in the child too, with 0. */
	guard = call == PK_CALL_FORK && !ret ? 0 : guard_of(regs);
	if (call == PK_CALL_NONE && !guard && !shared.contained)
		return 0;

	slot = current_slot();
	if (slot && guard)
		guard_call(slot, guard, ret);
	if (ret >= 0 && !(slot && slot->contained))
		after_new_socket(slot, call, regs, ret);
	if (slot && !slot->contained) {
		if (ret < 0)
			after_failure(slot, call, regs, ret);
		else
			after_success(slot, call, regs, ret);
		if (slot->passed)
			report_limit(slot, current_pid());
	}
	if (shared.contained)
		enforce_containment(slot);
	return 0;
}
