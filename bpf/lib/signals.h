/* What an exec is looked at for only if some rule asks: its pipes, its author and its variables. */
#pragma once

#include "bpf/lib/exec.h"
#include "bpf/lib/ledger.h"

/* So many variables are looked at, and so much of each is kept. */
#define ENVIRONMENT_STEPS 4096
#define VARIABLE_KEPT 256

__global int was_written_by(struct pk_slot *slot, kernel_ptr file_inode)
{
	struct inode *inode = real_inode((struct inode *)file_inode);
	struct ledger_entry *entry;
	struct pk_file_id id;

	if (!slot)
		return false;
	identify_inode(inode, &id);
	entry = bpf_map_lookup_elem(&ledger, &id);
	if (entry)
		return entry->life == slot->life ||
		       (is_joint(entry) &&
			find_share(&id, entry->sharers, slot->life) < SHARERS_MAX);
	/* What the ledger may have missed is judged by its times. */
	return (slot->ledger_entries >= PK_LEDGER_SHARE || slot->asynchronous) &&
	       is_fresh(slot, file_inode);
}

/* With the device, as a named pipe's number may be another's too. */
static __always_inline __u64 pipe_at(__u32 fd)
{
	struct file *file = current_file(fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFIFO)
		return 0;
	return BPF_CORE_READ(inode, i_ino) ^ (__u64)BPF_CORE_READ(inode, i_sb, s_dev) << 32;
}

struct variable_text {
	__u64 words[PK_VARIABLE_PREFIX / 8];
};

__global int is_named_variable(struct pk_wire_policy *policy, struct variable_text *text)
{
	for (__u32 i = 0; policy && text && i < PK_VARIABLES_MAX && i < policy->variable_count;
	     i++) {
		const struct pk_wire_variable *variable = &policy->variables[i];
		__u64 differs = 0;

		for (__u32 j = 0; j < PK_VARIABLE_PREFIX / 8; j++)
			differs |= (text->words[j] ^ variable->prefix[j]) & variable->mask[j];
		if (!differs)
			return true;
	}
	return false;
}

struct environment_scan {
	struct exec_work *work;
	struct pk_wire_policy *policy;
	__u64 at;
	__u64 end;
};

/* A string that is longer than the buffer takes several steps. */
static long environment_step(__u32 i, struct environment_scan *scan)
{
	struct exec_work *work = scan->work;
	struct pk_fact *fact = &work->record.head.fact;
	bool is_start = !work->in_variable;
	__u64 used;
	long size;

	size = scan->at < scan->end
		       ? read_user_string(work->variable, PK_PATH_MAX, (void *)scan->at)
		       : 0;
	if (size <= 0)
		return 1;
	work->in_variable = size == PK_PATH_MAX;
	scan->at += (__u64)size - work->in_variable;
	if (!is_start || !is_named_variable(scan->policy, (void *)work->variable))
		return 0;
	if (size > VARIABLE_KEPT || fact->exec.env_len > PK_ENV_MAX - VARIABLE_KEPT)
		fact->flags |= PK_F_TRUNCATED;
	if (fact->exec.env_len > PK_ENV_MAX - VARIABLE_KEPT)
		return 1;
	used = (__u64)fact->exec.exe_len + fact->exec.argv_len + fact->exec.env_len;
	size = bpf_probe_read_kernel_str(
		&work->record.text[AT_MOST(used, sizeof(work->record.text) - VARIABLE_KEPT)],
		VARIABLE_KEPT, work->variable);
	fact->exec.env_len += (__u16)max(size, 0);
	return 0;
}

/* Once the exec is done, and its record has the path and the arguments. */
__global int read_signals(struct pk_slot *slot, struct exec_work *work, kernel_ptr inode)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct mm_struct *mm = bpf_get_current_task_btf()->mm;
	struct environment_scan scan = {work, policy, mm->env_start, mm->env_end};
	struct pk_fact *fact;

	if (!policy || !work)
		return 0;
	fact = &work->record.head.fact;
	if (policy->signals & PK_SIGNAL_WRITTEN && was_written_by(slot, inode))
		fact->flags |= PK_F_WRITTEN;
	if (policy->signals & PK_SIGNAL_PIPES) {
		fact->exec.input_pipe = pipe_at(0);
		fact->exec.output_pipe = pipe_at(1);
	}
	if (!policy->variable_count)
		return 0;
	scan.work = work;
	scan.policy = policy;
	work->in_variable = false;
	bpf_loop(ENVIRONMENT_STEPS, environment_step, &scan, 0);
	if (scan.at < scan.end)
		fact->flags |= PK_F_TRUNCATED;
	return 0;
}
