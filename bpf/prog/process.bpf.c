/* Processes and threads as they come and go. */
#include <linux/sched.h>

#include "bpf/lib/account.h"
#include "bpf/lib/migrate.h"
#include "bpf/lib/privilege.h"
#include "bpf/lib/target.h"
#include "bpf/lib/tool_call_life.h"

/* The stack has no room for one. A fork can preempt a move, so each has its own. */
enum newcomer {
	FORKED,
	MOVED,
	NEWCOMERS,
};

PK_MAP(new_process, PERCPU_ARRAY, __u32, struct pk_wire_process, NEWCOMERS, 0);

/* A copy of `model`, or all 0 if that is NULL: a read that fails clears its target. */
static __always_inline struct pk_wire_process *draft_process(__u32 newcomer,
							     const struct pk_wire_process *model)
{
	struct pk_wire_process *process = bpf_map_lookup_elem(&new_process, &newcomer);

	if (process)
		bpf_probe_read_kernel(process, sizeof(*process), model);
	return process;
}

/* Nothing tells when a zombie is reaped, so userspace counts them when they could matter. */
static __always_inline void watch_totals(struct pk_slot *slot)
{
	struct pk_wire_policy *policy = policy_of(slot);
	__s64 tasks = whole(slot)->used[PK_RES_TASKS];

	slot->peak_processes = max(slot->peak_processes, whole(slot)->used[PK_RES_PROCESSES]);
	slot->peak_tasks = max(slot->peak_tasks, tasks);
	if (policy && tasks + slot->zombies > policy->limits[PK_TOOLS_MAX][PK_RES_TASKS] &&
	    !slot->census_asked)
		slot->census_asked = (__u32)note(slot, PK_NOTE_CENSUS);
}

/* Files a process. If there is no room, userspace counts the sandbox's members from then on. */
static __always_inline bool process_add(struct pk_slot *slot, __u32 pid,
					struct pk_wire_process *process)
{
	long r;

	if (!whole(slot)->since)
		whole(slot)->since = bpf_ktime_get_ns();
	if (slot->emptied) {
		slot->idle += bpf_ktime_get_ns() - slot->emptied;
		slot->emptied = 0;
	}

	process->life = slot->life;
	process->slot = slot->index;
	r = bpf_map_update_elem(&processes, &pid, process, BPF_NOEXIST);
	if (r < 0 && r != -EEXIST) {
		__sync_fetch_and_add(&slot->untracked, 1);
		count_loss(slot);
	}
	return r == 0;
}

static __always_inline void count_new_tasks(struct pk_slot *slot, __u32 by,
					    const struct pk_wire_process *process, int processes_by,
					    int tasks_by)
{
	charge(slot, process->tools, process->call, PK_RES_TASKS, tasks_by);
	charge(slot, process->tools, process->call, PK_RES_PROCESSES, processes_by);
	check_limits(slot, by);
	watch_totals(slot);
}

/* Threads can exit at once and each think itself the last: the one whose delete works is. */
__global int process_remove(__u32 pid)
{
	struct pk_wire_process *process = bpf_map_lookup_elem(&processes, &pid);
	struct pk_slot *slot;
	__u32 tools, migrated, call;
	__u64 life;
	int threads;

	if (!process)
		return 0;
	slot = slot_if_living(process->slot, process->life);
	tools = process->tools;
	migrated = process->migrated;
	threads = process->threads;
	life = process->life;
	call = process->call;
	if (bpf_map_delete_elem(&processes, &pid) < 0)
		return 0;

	if (migrated)
		__sync_fetch_and_sub(&shared.contained, 1);
	if (slot) {
		__sync_fetch_and_add(&slot->zombies, 1);
		charge(slot, tools, 0, PK_RES_PROCESSES, -1);
		charge(slot, tools, 0, PK_RES_TASKS, -threads);
		if (!whole(slot)->used[PK_RES_PROCESSES] && !slot->untracked)
			slot->emptied = bpf_ktime_get_ns();
	}
	leave_tool_call(slot, life, call, threads);
	return 0;
}

/* With the path of its program, as it may offend and die before /proc has been read. */
__global int report_entry(struct pk_slot *slot, __u32 pid, __u32 users, kernel_ptr program)
{
	struct file *file = (struct file *)program;
	struct act_work *work = act_begin(slot);
	__u64 size;

	if (!slot || !work)
		return false;
	fact_of(work)->kind = PK_NOTE_ENTERED;
	fact_of(work)->pid = pid;
	fact_of(work)->entered.users = users;
	path_build(&work->path, (kernel_ptr)BPF_CORE_READ(file, f_path.dentry),
		   (kernel_ptr)BPF_CORE_READ(file, f_path.mnt));
	record_path(work);
	size = offsetof(struct pk_act_record, path) + work->path_size;
	report_long(slot, &work->record.head, AT_MOST(size, sizeof(work->record)));
	act_end(work);
	return true;
}

/* A process that was started elsewhere, and has been put in the sandbox. */
static __always_inline void process_enter(struct pk_slot *slot, struct task_struct *task,
					  enum newcomer newcomer)
{
	struct pk_wire_process *process = draft_process(newcomer, NULL);
	__u32 pid = (__u32)task->tgid;

	if (!process)
		return;
	process->image = bpf_ktime_get_ns();
	process->ppid = (__u32)task->real_parent->tgid;
	process->uid = task->cred->uid.val;
	process->threads = task->signal->live.counter;
	process->preparing = current_pid() == shared.monitor || newcomer_is_runtime(slot);
	if (slot->kind == PK_SLOT_CONTAINER)
		process->pardon_ends = process->image + PK_PARDON_NS;
	process->newcomer = true;
	set_guarded(pid, false);
	note_outer_view(&process->outer, address_of(task));
	bpf_probe_read_kernel_str(process->program, sizeof(process->program),
				  task->mm->exe_file->f_path.dentry->d_name.name);
	if (process_add(slot, pid, process))
		count_new_tasks(slot, pid, process, 1, process->threads);
	report_entry(slot, pid, task->cred->user_ns->ns.inum, address_of(task->mm->exe_file));
}

static __always_inline void process_fork(struct pk_slot *slot, struct task_struct *parent,
					 struct task_struct *child)
{
	bool new_users = child->cred->user_ns != parent->cred->user_ns;
	__u32 pid = (__u32)child->tgid;
	__u32 parent_pid = (__u32)parent->tgid;
	struct pk_wire_process *inherited = process_in(slot, parent_pid);
	struct pk_wire_process *process = draft_process(FORKED, inherited);
	bool added;

	if (!process)
		return;
	if (inherited) {
		check_powers(slot, inherited, parent);
		if ((new_users || child->nsproxy != parent->nsproxy) &&
		    current_guard()->escape == PK_ESCAPE_CLONE3)
			inherited->unshared = new_users ? CLONE_NEWUSER : CLONE_NEWNS;
	} else {
		read_program(NULL, parent_pid, process->program);
	}
	if (!is_below(&process->outer, users_of((struct task_struct *)address_of(parent))))
		note_outer_view(&process->outer, address_of(parent));
	if (new_users)
		process->outer.own_users = child->cred->user_ns->ns.inum;
	process->ppid = parent_pid;
	process->uid = parent->cred->uid.val;
	process->threads = 1;
	process->migrated = process->unshared = 0;
	process->newcomer = process->newcomer && process->preparing;
	process->script_opens = process->has_peeked = 0;
	process->lacks = ~powers_of(child);

	added = process_add(slot, pid, process);
	report(slot, &(struct pk_fact){.kind = PK_EVENT_FORK, .count = 1, .pid = pid});
	if (added)
		count_new_tasks(slot, parent_pid, process, 1, 1);
}

/* The sandbox that a process belongs to, even if it has migrated. */
static __always_inline struct pk_slot *home_of(__u32 pid)
{
	struct pk_wire_process *process = bpf_map_lookup_elem(&processes, &pid);

	return process ? slot_if_living(process->slot, process->life) : NULL;
}

/* The child has not run yet. If this contains the sandbox, it never will. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(task_fork, struct task_struct *parent, struct task_struct *child)
{
	__u32 pid = (__u32)child->tgid;
	struct pk_wire_process *process;
	struct pk_slot *slot, *home;

	if (!in_force() || child->flags & PF_KTHREAD)
		return 0;
	slot = slot_of_cgroup(child->cgroups->dfl_cgrp);

	if (child->pid != child->tgid) {
		process = slot ? process_in(slot, pid) : NULL;
		if (process) {
			__sync_fetch_and_add(&process->threads, 1);
			count_new_tasks(slot, pid, process, 0, 1);
		}
		return 0;
	}

	/* If the pid's last owner was adopted just as it exited, it is still on file. */
	process_remove(pid);
	home = current_slot() ?: home_of((__u32)parent->tgid);
	if (home) {
		process_fork(home, parent, child);
		/* CLONE_INTO_CGROUP can put it anywhere. */
		if (home == slot || process_left(home, pid, address_of(child->cgroups->dfl_cgrp)))
			return 0;
		process_remove(pid);
	}
	if (slot)
		process_enter(slot, child, FORKED);
	else if (is_guarded(PK_GUARDED_PROCESS, (__u32)parent->tgid))
		set_guarded(pid, true);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(task_exit, struct task_struct *task)
{
	struct pk_fact fact = {.kind = PK_EVENT_EXIT, .count = 1, .pid = (__u32)task->tgid};
	bool last = task->signal->live.counter == 0;
	struct pk_wire_process *process;
	struct pk_slot *slot;

	if (!in_force())
		return 0;
	if (last && fact.pid == shared.monitor)
		shared.monitor = 0;
	if (last && fact.pid == shared.claimant)
		shared.its_claim = shared.claimant = 0;
	if (last)
		set_guarded(fact.pid, false);
	process = bpf_map_lookup_elem(&processes, &fact.pid);
	if (!process)
		return 0;
	slot = slot_if_living(process->slot, process->life);

	if (last) {
		if (slot && task->signal->oom_mm)
			__sync_fetch_and_add(&slot->oom_kills, 1);
		fact.exit.status = (__u32)task->exit_code;
		report(slot, &fact);
		process_remove(fact.pid);
	} else if (slot) {
		__sync_fetch_and_sub(&process->threads, 1);
		charge(slot, process->tools, process->call, PK_RES_TASKS, -1);
	}
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(task_move, struct cgroup *to, const char *path, struct task_struct *task)
{
	__u32 pid = (__u32)task->tgid;
	struct pk_slot *slot;

	if (!in_force() || !is_v2(to) || task->flags & PF_KTHREAD)
		return 0;
	slot = slot_of_cgroup(to);
	if ((slot && process_in(slot, pid)) || process_left(home_of(pid), pid, address_of(to)))
		return 0;

	process_remove(pid);
	if (slot && task->signal->live.counter)
		process_enter(slot, task, MOVED);
	return 0;
}

/* Run by userspace for a process that it has filed, perhaps after the hook on its exit had run. */
SEC("raw_tp")
int ask_forget(struct bpf_raw_tracepoint_args *call)
{
	__u32 pid = (__u32)call->args[0];
	struct task_struct *task = (struct task_struct *)task_of(pid_numbered(pid));

	return BPF_CORE_READ(task, signal, live.counter) ? 0 : process_remove(pid);
}
