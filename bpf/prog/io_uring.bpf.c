/* Files that are opened and written through io_uring, which no syscall's return shows. */
#include "bpf/lib/disk.h"
#include "bpf/lib/files.h"

/* The kernel's numbers, which the headers of some systems lack. */
enum ring_operation {
	RING_WRITEV = 2,
	RING_WRITE_FIXED = 5,
	RING_OPENAT = 18,
	RING_CLOSE = 19,
	RING_WRITE = 23,
	RING_OPENAT2 = 28,
	RING_MKDIRAT = 37,
};

#define REQUEST_SKIPS_COMPLETION (1 << 6)
#define BATCH_MAX 1024
#define UNSEEN_FILE "...a file that io_uring hid"

static __always_inline bool is_open(struct io_kiocb *request)
{
	__u32 operation = BPF_CORE_READ(request, opcode);

	return operation == RING_OPENAT || operation == RING_OPENAT2;
}

/* It gives no descriptor, or does not say which. */
static __always_inline bool is_hidden(struct io_kiocb *request)
{
	__u32 flags = 0;

	bpf_core_read(&flags, sizeof(flags), &request->flags);
	return flags & REQUEST_SKIPS_COMPLETION ||
	       BPF_CORE_READ((struct io_open *)request, file_slot);
}

/* The LSM tier sees each open as it happens. */
static __always_inline bool has_lsm_judge(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = policy_of(slot);

	return settings.lsm & PK_LSM_OPENS && policy && !policy->observe;
}

/* With no `file`, it could have been any, and so counts as all that the policy forbids or watches.
 */
__global int judge_ring_open(struct pk_slot *slot, kernel_ptr file)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct act_work *work = policy ? act_begin(slot) : NULL;
	bool matters;

	if (!work)
		return 0;
	act_read_call(work);
	fact_of(work)->act.operation = PK_OP_OPEN;
	if (file) {
		matters = judge_opened(slot, work, (struct file *)file);
	} else {
		__u32 access = PK_ACCESS_READ | PK_ACCESS_WRITE;

		begin_file(work, policy->forbids_files | (policy->files.watched ? access : 0));
		fact_of(work)->flags |= PK_F_TRUNCATED;
		__builtin_memcpy(work->record.path, UNSEEN_FILE, sizeof(UNSEEN_FILE));
		work->path_size = sizeof(UNSEEN_FILE);
		conclude(work, access, policy->forbids_files);
		match_nothing(work);
		work->match.sets = policy->files.watched & policy->tripwires.strict_sets;
		matters = note_sets(slot, work, access);
	}
	if (matters)
		report_file(slot, work);
	act_end(work);
	return 0;
}

__global int report_ring_open(struct pk_slot *slot, kernel_ptr file)
{
	struct act_work *work = slot ? act_begin(slot) : NULL;

	if (!work)
		return 0;
	act_read_call(work);
	fact_of(work)->act.operation = PK_OP_OPEN;
	report_opened(slot, work, file);
	act_end(work);
	return 0;
}

/* These three are attached by name, as a kernel may have no io_uring. */
SEC("raw_tp")
int ring_submitted(struct bpf_raw_tracepoint_args *hook)
{
	struct io_kiocb *request = (struct io_kiocb *)hook->args[0];
	struct pk_slot *slot;

	if (!bpf_core_type_exists(struct io_open) || !in_force() || !is_open(request))
		return 0;
	slot = current_slot();
	if (!slot || !has_lists_or_sets(slot) || has_lsm_judge(slot))
		return 0;
	if (is_hidden(request))
		judge_ring_open(slot, 0);
	else
		__sync_fetch_and_add(&slot->ring_opens, 1);
	return 0;
}

struct batch_walk {
	kernel_ptr node, open;
	int fd;
	bool past_open;
};

static long batch_step(__u32 step, struct batch_walk *walk)
{
	struct io_kiocb *request = CONTAINER_OF(walk->node, struct io_kiocb, comp_list);

	if (!walk->node || (walk->past_open && PEEK(request, opcode) == RING_CLOSE &&
			    PEEK((struct io_close *)request, fd) == walk->fd &&
			    !PEEK((struct io_close *)request, file_slot)))
		return 1;
	walk->past_open |= (kernel_ptr)request == walk->open;
	walk->node = (kernel_ptr)PEEK(request, comp_list.next);
	return 0;
}

/*
 * Requests that ran together are traced together, after the last. By then a descriptor that one of
 * them closed may be another file's. Of a batch that is too long to look through, assume so.
 */
__global int was_closed_in_batch(kernel_ptr open, int fd)
{
	struct io_ring_ctx *context = PEEK((struct io_kiocb *)open, ctx);
	struct batch_walk walk = {.open = open, .fd = fd};

	walk.node = (kernel_ptr)PEEK(context, submit_state.compl_reqs.first);
	bpf_loop(BATCH_MAX, batch_step, &walk, 0);
	return walk.node != 0;
}

static __always_inline void opened(struct pk_slot *slot, struct io_kiocb *request, int fd)
{
	struct file *file = current_file((__u32)fd);

	if (slot->ring_opens > 0)
		__sync_fetch_and_sub(&slot->ring_opens, 1);
	if (fd < 0)
		return;
	if (!has_lsm_judge(slot)) {
		if (has_lists_or_sets(slot) && was_closed_in_batch((kernel_ptr)request, fd))
			file = NULL;
		if (file ? may_matter(slot, file, true) : has_lists_or_sets(slot))
			judge_ring_open(slot, (kernel_ptr)file);
	}
	if (settings.files && file)
		report_ring_open(slot, (kernel_ptr)file);
	disk_opened(slot, (__u32)fd);
}

SEC("raw_tp")
int ring_completed(struct bpf_raw_tracepoint_args *hook)
{
	struct io_kiocb *request = (struct io_kiocb *)hook->args[1];
	struct pk_slot *slot;
	struct inode *inode;
	__u32 operation;
	int result;

	if (!bpf_core_type_exists(struct io_open) || !request || !in_force())
		return 0;
	operation = BPF_CORE_READ(request, opcode);
	if (!is_open(request) && operation != RING_WRITE && operation != RING_WRITEV &&
	    operation != RING_WRITE_FIXED && operation != RING_MKDIRAT)
		return 0;
	slot = current_slot();
	if (!slot)
		return 0;
	result = BPF_CORE_READ(request, cqe.res);
	inode = BPF_CORE_READ(request, file, f_inode);

	if (is_open(request)) {
		if (!is_hidden(request))
			opened(slot, request, result);
	} else if (operation == RING_MKDIRAT && !result) {
		count_directories(slot, 1);
		count_names(slot, 1);
	} else if (result > 0 && (PEEK(inode, i_mode) & S_IFMT) == S_IFREG) {
		disk_touch(slot, (kernel_ptr)inode, TOUCH_APPEND, (__u32)result);
	}
	check_limits(slot, current_pid());
	return 0;
}

/* A completion for which the queue has no room is traced without its request. */
SEC("raw_tp")
int ring_overflowed(void *hook)
{
	struct pk_slot *slot = in_force() ? current_slot() : NULL;

	if (slot && has_lists_or_sets(slot) && __sync_lock_test_and_set(&slot->ring_opens, 0) > 0)
		judge_ring_open(slot, 0);
	return 0;
}
