/*
 * At an exec, a script is only a name. Which file that leads to shows when the interpreter opens
 * it, before any of it has run.
 */
#pragma once

#include "bpf/lib/signals.h"

/* Whether the open that has just returned was given the script's name, after any directory. */
__global int opens_by_name(struct exec_work *work, struct pk_wire_process *process)
{
	struct pt_regs *regs = current_regs();
	__u64 given = current_guard()->at ? syscall_argument(regs, 1) : syscall_argument(regs, 0);
	__u64 differs = 0;
	long size;

	if (!work || !process)
		return false;
	size = read_user_string(work->invoked, sizeof(work->invoked), (void *)given);
	/* With nothing after their NULs, the two can be compared by words. */
	__builtin_memset(work->program, 0, sizeof(work->program));
	__builtin_memset(work->record.script, 0, sizeof(work->record.script));
	copy_name(work->program, find_invoked_name(work, size));
	copy_name(work->record.script, process->script);
	for (__u32 i = 0; i < PK_PROGRAM_MAX / sizeof(__u64); i++)
		differs |= ((__u64 *)work->program)[i] ^ ((__u64 *)work->record.script)[i];
	return !differs;
}

/* As an exec of the script's own file. */
__global int report_script(struct pk_slot *slot, struct exec_work *work, __u32 broken)
{
	struct pk_fact *fact;
	long size;

	if (!slot || !work)
		return 0;
	fact = &work->record.head.fact;
	*fact = (struct pk_fact){.kind = PK_EVENT_EXEC, .count = 1, .pid = current_pid()};
	fact->flags = flags_of_scopes(broken);
	size = bpf_probe_read_kernel_str(work->record.text, PK_PATH_MAX, path_text(&work->path));
	fact->exec.exe_len = (__u16)max(size, 1);
	work->record.command[0] = '\0';
	report_exec(slot, work);
	return 0;
}

__global int report_script_run(struct pk_slot *slot, kernel_ptr script)
{
	struct file *file = (struct file *)script;
	struct act_work *work = act_begin(slot);

	if (!slot || !work)
		return 0;
	fact_of(work)->kind = PK_EVENT_SCRIPT;
	if (was_written_by(slot, (kernel_ptr)BPF_CORE_READ(file, f_inode)))
		fact_of(work)->flags = PK_F_WRITTEN;
	outer_path_build(slot, &work->path, file);
	record_path(work);
	act_report(slot, work);
	act_end(work);
	return 0;
}

/* The current process has opened a file. Only one that has yet to find its script pays for this. */
__global int judge_script(struct pk_slot *slot, __u32 fd)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_process *process;
	struct exec_work *work;
	struct inode *inode;
	struct file *file;
	__u32 mode, broken;

	if (!policy || !policy->names_scripts)
		return 0;
	process = process_in(slot, current_pid());
	work = process && process->script_opens ? exec_work_at(FOR_SCRIPT) : NULL;
	if (!work)
		return 0;
	file = current_file(fd);
	inode = PEEK(file, f_inode);
	mode = PEEK(inode, i_mode);
	if ((mode & S_IFMT) != S_IFREG)
		return 0;
	/* No number of opens lets it off what it owes. */
	process->script_opens -= !process->script_owes;

	work->found = (struct pk_program){};
	if (policy->tool_count | policy->binds_exec) {
		outer_path_build(slot, &work->path, file);
		look_up_program(FOR_SCRIPT, slot->policy, address_of(path_text(&work->path)),
				AS_FILE);
	}
	broken = process->script_owes & ~work->found.allowed;
	/* Node follows links first, so the name may be another. A forged script is a new file. */
	if (!opens_by_name(work, process) && !work->found.enters &&
	    !(process->script_owes & work->found.allowed) &&
	    !(broken && mode & S_IXUGO && is_fresh(slot, (kernel_ptr)inode)))
		return 0;

	process->script_opens = 0;
	if (broken)
		report_script(slot, work, broken);
	enter_new_tools(slot, process, work->found.enters);
	if (settings.signals && policy->signals & PK_SIGNAL_SCRIPTS)
		report_script_run(slot, (kernel_ptr)file);
	return 0;
}
