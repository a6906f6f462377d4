/* A process has become another program. */
#include "bpf/lib/signals.h"
#include "bpf/lib/tool_call_life.h"

/* If this contains the sandbox, the process dies as execve() returns, before its first instruction.
 */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(task_exec, struct task_struct *task, int old_pid, struct linux_binprm *bprm)
{
	struct pk_wire_process *process;
	struct exec_work *work;
	struct pk_slot *slot;
	struct pk_fact *fact;
	__u64 argv_size, argv_len;

	if (!in_force())
		return 0;
	slot = current_slot();
	work = exec_work_at(FOR_EXEC);
	if (!slot || !work)
		return 0;

	process = process_in(slot, (__u32)task->tgid);
	if (process && (is_preparing(process) || !is_nested(process)))
		note_outer_view(&process->outer, address_of(task));

	fact = &work->record.head.fact;
	*fact = (struct pk_fact){.kind = PK_EVENT_EXEC, .count = 1, .pid = (__u32)task->tgid};
	argv_size = task->mm->arg_end - task->mm->arg_start;
	argv_len = AT_MOST(argv_size, PK_ARGV_MAX);
	if (bpf_probe_read_user(work->argv.text, (__u32)argv_len, (void *)task->mm->arg_start) < 0)
		argv_len = 0;
	fact->flags =
		identify(slot, work, bprm, argv_len, argv_len == argv_size) | stdio_flags(slot);

	if (is_runtimes_exec(slot, task, work->invoked))
		return 0;

	if (settings.fleet && process && process->newcomer)
		name_tool_call(slot, fact->pid);
	if (process) {
		process->preparing = process->newcomer = false;
		process->image = bpf_ktime_get_ns();
		process->uid = task->cred->uid.val;
		process->script_opens = process->has_peeked = 0;
		name_process(process, work);
	}
	judge_exec(slot, work, true);
	if (settings.signals)
		read_signals(slot, work, address_of(bprm->file->f_inode));

	report_exec(slot, work);
	after_exec(slot, address_of(bprm));
	check_limits(slot, fact->pid);
	return 0;
}
