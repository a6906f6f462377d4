/*
 * The LSM tier: the same judgements as at sys_exit and at exec, made before the act and able to
 * refuse it. What these hooks let through, the base tier still sees. userspace/sensor/tier.c says
 * which of them a policy needs.
 */
#include "bpf/lib/escape.h"
#include "bpf/lib/exec.h"

/* Words of argv that are read for an exec that may be refused. */
#define ARGV_WORDS_MAX 256

#define PTRACE_MODE_ATTACH 0x02

/* The verifier wants to see the two values that a hook can return. */
#define VERDICT(refused)                           \
	({                                         \
		long refused_ = (refused);         \
		asm volatile("" : "+r"(refused_)); \
		refused_ ? -EPERM : 0;             \
	})

/* The sandbox of the current task, if its acts can be refused. */
__global int find_refusable(void)
{
	struct pk_slot *slot = in_force() ? current_slot() : NULL;
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;

	return policy && !policy->observe && !current_is_excused(slot) ? (int)slot->index : NO_SLOT;
}

static __always_inline struct pk_slot *refusable_slot(void)
{
	return slot_at((__u32)find_refusable());
}

/* Gives the fact the look of a refused act, and says whether a rule would kill for that. */
static __always_inline bool trips_if_refused(struct pk_slot *slot, struct pk_fact *fact)
{
	fact->flags |= PK_F_PREVENTED | PK_F_FAILED;
	fact->act.error = EPERM;
	tripwire_test(slot, fact);
	return slot->contained;
}

/* Refuses and reports an act on a file, if the policy forbids it. */
__global int refuse_act(struct pk_slot *slot, struct act_work *work)
{
	struct pk_fact *fact;

	if (!slot || !work)
		return false;
	fact = fact_of(work);
	if (!trips_if_refused(slot, fact) && fact->kind != PK_EVENT_TAMPER &&
	    !(fact->flags & (PK_F_DENIED | PK_F_CANARY)))
		return false;
	act_read_call(work);
	act_report(slot, work);
	note_refusal(slot);
	return true;
}

/* As weigh_names(). */
__global int weigh_files(struct pk_slot *slot, struct act_work *work, kernel_ptr from,
			 kernel_ptr to, kernel_ptr vfsmount)
{
	if (!slot || !work || !has_patterns(slot))
		return 0;
	match_file(slot, work, from, vfsmount);
	work->source = work->match;
	match_file(slot, work, to, vfsmount);
	return weigh_move(work, PEEK(PEEK((struct dentry *)from, d_inode), i_mode) & S_IFMT);
}

/* `other` is the other name of a rename or a link, or 0. */
__global int refuse_file(kernel_ptr dentry, kernel_ptr vfsmount, __u32 operation, __u32 access,
			 kernel_ptr other)
{
	struct pk_slot *slot = refusable_slot();
	bool is_source = access & PK_ACCESS_READ;
	struct act_work *work;
	bool refused = false;

	if (!slot || (operation != PK_OP_OPEN && !shared.owns_files && !has_lists_or_sets(slot)))
		return false;
	work = act_begin(slot);
	if (!work)
		return false;
	fact_of(work)->act.operation = (__u8)operation;
	if (settings.files && other)
		weigh_files(slot, work, is_source ? dentry : other, is_source ? other : dentry,
			    vfsmount);
	if (judge_file(slot, work, dentry, vfsmount, access)) {
		if (is_offence(fact_of(work))) {
			refused = refuse_act(slot, work);
		} else if (access & ACCESS_UNSEEN) {
			act_read_call(work);
			report_file(slot, work);
		}
	}
	act_end(work);
	return refused;
}

/* These hooks come before the kernel's own check. With an ACL, the group's bits are its mask. */
static __always_inline __u32 unless_permitted(struct inode *directory)
{
	const struct cred *cred = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), cred);
	__u64 powers = 0;

	bpf_core_read(&powers, sizeof(powers), &cred->cap_permitted);
	if (powers >> CAP_DAC_OVERRIDE & 1 ||
	    BPF_CORE_READ(directory, i_mode) & (S_IWGRP | S_IWOTH) ||
	    BPF_CORE_READ(directory, i_uid.val) == BPF_CORE_READ(cred, fsuid.val))
		return 0;
	return ACCESS_UNPERMITTED;
}

static __always_inline int refuse_change(const struct path *dir, struct dentry *dentry,
					 __u32 operation, __u32 access, kernel_ptr other)
{
	struct inode *inode = BPF_CORE_READ(dir, dentry, d_inode);

	/* O_CREAT asks about a name before looking it up, as for /dev/stdout. /proc makes none. */
	if (magic_of(inode) == PROC_SUPER_MAGIC || find_refusable() == NO_SLOT)
		return false;
	if (!BPF_CORE_READ(dentry, d_inode))
		access |= ACCESS_CREATES;
	access |= unless_permitted(inode);
	/* The hook at sys_exit reports a watched file that an open makes, or a call that fails. */
	if (current_guard()->operation != PK_OP_OPEN && !(access & ACCESS_UNPERMITTED))
		access |= ACCESS_UNSEEN;
	return refuse_file(address_of(dentry), address_of(dir->mnt), operation, access, other);
}

SEC("lsm/file_open")
int BPF_PROG(lsm_open, struct file *file)
{
	struct file *opened = (struct file *)address_of(file);
	bool by_ring = current_guard()->operation != PK_OP_OPEN && !(file->f_flags & FMODE_EXEC);
	struct pk_slot *slot;

	/* Most opens end here, whoever makes them. */
	if (!by_ring && !shared.forbids_files &&
	    !always_matters((struct inode *)address_of(file->f_inode), file->f_inode->i_mode,
			    file->f_mode & (FMODE_WRITE | FMODE_CREATED)))
		return 0;
	slot = current_slot();
	by_ring = by_ring && slot && has_sets(slot);
	return VERDICT(slot && may_matter(slot, opened, by_ring) &&
		       refuse_file(address_of(file->f_path.dentry), address_of(file->f_path.mnt),
				   PK_OP_OPEN,
				   access_of_file(opened) | (by_ring ? ACCESS_UNSEEN : 0), 0));
}

#define CHANGE_HOOK(hook, operation)                                                       \
	SEC("lsm/path_" #hook)                                                             \
	int BPF_PROG(lsm_##hook, const struct path *dir, struct dentry *dentry)            \
	{                                                                                  \
		return VERDICT(refuse_change(dir, dentry, operation, PK_ACCESS_WRITE, 0)); \
	}

/* path_mknod comes before the making of an ordinary file too. */
CHANGE_HOOK(mknod, PK_OP_CREATE)
CHANGE_HOOK(mkdir, PK_OP_CREATE)
CHANGE_HOOK(symlink, PK_OP_CREATE)
CHANGE_HOOK(unlink, PK_OP_REMOVE)
CHANGE_HOOK(rmdir, PK_OP_REMOVE)

/* Linux 6.1 comes here for a descriptor too, which was judged when it was opened. */
SEC("lsm/path_truncate")
int BPF_PROG(lsm_truncate, const struct path *path)
{
	return VERDICT(current_guard()->operation == PK_OP_TRUNCATE &&
		       refuse_change(path, path->dentry, PK_OP_TRUNCATE, PK_ACCESS_WRITE, 0));
}

static __always_inline int refuse_both(const struct path *dir, struct dentry *from,
				       struct dentry *to, __u32 operation)
{
	return VERDICT(
		refuse_change(dir, from, operation, access_to_source(operation), address_of(to)) ||
		refuse_change(dir, to, operation, access_to_destination(operation),
			      address_of(from)));
}

/* Neither call crosses from one mount to another. */
SEC("lsm/path_link")
int BPF_PROG(lsm_link, struct dentry *from, const struct path *dir, struct dentry *to)
{
	return refuse_both(dir, from, to, PK_OP_LINK);
}

SEC("lsm/path_rename")
int BPF_PROG(lsm_rename, const struct path *from_dir, struct dentry *from, const struct path *dir,
	     struct dentry *to)
{
	return refuse_both(dir, from, to, PK_OP_RENAME);
}

__global int refuse_socket(kernel_ptr server)
{
	struct pk_slot *slot = refusable_slot();
	struct act_work *work = slot ? act_begin(slot) : NULL;
	bool refused;

	if (!work)
		return false;
	fact_of(work)->act.operation = PK_OP_CONNECT;
	refused = judge_connection(slot, work, server, server) && refuse_act(slot, work);
	act_end(work);
	return refused;
}

SEC("lsm/unix_stream_connect")
int BPF_PROG(lsm_connect, struct sock *client, struct sock *listener)
{
	return VERDICT(refuse_socket(address_of(listener)));
}

SEC("lsm/unix_may_send")
int BPF_PROG(lsm_send, struct socket *from, struct socket *to)
{
	struct pk_slot *slot = current_slot();

	return VERDICT(slot && has_lists(slot) && refuse_socket(address_of(to->sk)));
}

/* An escape call is forbidden if a tripwire kills for it. The hook at sys_exit reports it. */
__global int refuse_escape(void)
{
	__u32 row = guard_of(current_regs());
	struct pk_slot *slot = guard_row(row)->escape ? refusable_slot() : NULL;
	struct act_work *work = slot ? act_begin(slot) : NULL;
	bool refused;

	if (!work)
		return false;
	act_read_call(work);
	judge_call(slot, work, row, -EPERM);
	aim_call(slot, work, row);
	fact_of(work)->flags |= is_confined(slot, work, row) ? PK_F_CONFINED : 0;
	refused = fact_of(work)->flags & PK_F_ESCAPE && trips_if_refused(slot, fact_of(work));
	if (refused)
		note_refusal(slot);
	act_end(work);
	return refused;
}

#define ESCAPE_HOOK(hook)                        \
	SEC("lsm/" #hook)                        \
	int lsm_##hook(void *arguments)          \
	{                                        \
		return VERDICT(refuse_escape()); \
	}

/* Nearly every escape call asks for a capability. The other hooks are for those that need none. */
ESCAPE_HOOK(capable)
ESCAPE_HOOK(userns_create)
ESCAPE_HOOK(ptrace_access_check)
ESCAPE_HOOK(ptrace_traceme)
ESCAPE_HOOK(bpf)
ESCAPE_HOOK(perf_event_open)
ESCAPE_HOOK(key_alloc)
ESCAPE_HOOK(key_permission)

/* The hook at sys_exit decides whether the call was aimed at picket, and reports it. */
static __always_inline bool shields(struct task_struct *target)
{
	struct pk_slot *slot =
		is_guarded(PK_GUARDED_PROCESS, (__u32)target->tgid) ? refusable_slot() : NULL;

	if (slot)
		note_refusal(slot);
	return slot;
}

/* A kernel whose list of LSMs lacks `bpf` attaches these hooks but never runs them: hence the
 * proof. */
SEC("lsm/task_kill")
int BPF_PROG(lsm_signal, struct task_struct *target, struct kernel_siginfo *info, int signal)
{
	if (current_pid() == settings.loader && !in_force())
		shared.lsm_proof = settings.generation;
	return VERDICT(!is_harmless_signal(signal) && shields(target));
}

SEC("lsm/ptrace_access_check")
int BPF_PROG(lsm_trace, struct task_struct *target, unsigned int mode)
{
	return VERDICT(mode & PTRACE_MODE_ATTACH && shields(target));
}

SEC("lsm/bpf_map")
int BPF_PROG(lsm_map, struct bpf_map *map)
{
	struct pk_slot *slot = is_guarded(PK_GUARDED_MAP, map->id) ? refusable_slot() : NULL;
	struct act_work *work = slot ? act_begin(slot) : NULL;

	if (!work)
		return 0;
	fact_of(work)->kind = PK_EVENT_TAMPER;
	fact_of(work)->act.operation = PK_OP_BPF;
	refuse_act(slot, work);
	act_end(work);
	return -EPERM;
}

static __always_inline void append_word(struct exec_work *work, kernel_ptr word, bool from_user)
{
	char *room = &work->argv.text[WITHIN(work->argv_len, PK_ARGV_MAX / 2)];
	long size = from_user ? read_user_string(room, PK_ARGV_MAX / 2, (void *)word)
			      : bpf_probe_read_kernel_str(room, PK_ARGV_MAX / 2, (void *)word);

	work->argv_len += (__u32)max(size, 0);
}

static long argv_word_step(__u32 i, struct exec_work **context)
{
	struct exec_work *work = *context;
	kernel_ptr word = 0;

	if (is_32_bit_call())
		bpf_probe_read_user(&word, sizeof(__u32), (__u32 *)work->user_argv + i);
	else
		bpf_probe_read_user(&word, sizeof(word), (__u64 *)work->user_argv + i);
	if (!word || work->argv_len >= PK_ARGV_MAX / 2)
		return 1;
	/* A script's own name takes the place of the first word. */
	if (i || !work->argv_len)
		append_word(work, word, true);
	return 0;
}

/*
 * The new program's memory cannot be read yet, so this reads the caller's, which another thread
 * can change. That can only get an exec refused, or leave it to be judged again by task_exec().
 */
__global int read_callers_argv(struct exec_work *work, kernel_ptr binprm)
{
	struct linux_binprm *bprm = (struct linux_binprm *)binprm;
	const char *interpreter = BPF_CORE_READ(bprm, interp);
	const char *file = BPF_CORE_READ(bprm, filename);
	struct pt_regs *regs = current_regs();
	struct exec_work *context = work;

	if (!work)
		return 0;
	work->argv_len = 0;
	if (interpreter != file) {
		append_word(work, (kernel_ptr)interpreter, false);
		append_word(work, (kernel_ptr)file, false);
	}
	work->user_argv = is_execveat(regs) ? syscall_argument(regs, 2) : syscall_argument(regs, 1);
	bpf_loop(ARGV_WORDS_MAX, argv_word_step, &context, 0);
	return (int)work->argv_len;
}

/* This hook sees the file that will really run, after any script has led to its interpreter. */
SEC("lsm/bprm_creds_from_file")
int BPF_PROG(lsm_exec, struct linux_binprm *bprm)
{
	struct pk_slot *slot = in_force() ? current_slot() : NULL;
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	struct exec_work *work = exec_work_at(FOR_EXEC);
	struct pk_fact *fact;
	__u32 argv_len;

	if (!policy || policy->observe || !policy->binds_exec || !process || !work)
		return 0;
	fact = &work->record.head.fact;
	*fact = (struct pk_fact){.kind = PK_EVENT_EXEC, .count = 1, .pid = current_pid()};
	argv_len = (__u32)read_callers_argv(work, address_of(bprm));
	fact->flags = identify(slot, work, bprm, argv_len, argv_len < PK_ARGV_MAX / 2) |
		      stdio_flags(slot);
	if (!is_runtimes_exec(slot, bpf_get_current_task_btf(), work->invoked))
		judge_exec(slot, work, false);

	/* If we were preempted by another exec, what is in `work` is not about this one. */
	if (fact->pid != current_pid() || !(fact->flags & PK_F_DENIED)) {
		fact->pid = 0;
		return 0;
	}
	fact->flags |= PK_F_PREVENTED;
	/* This was to be the workload, so it must not pass for the runtime's own work. */
	process->preparing = false;
	copy_name(work->invoked, process->program);
	copy_name(work->invoked + PK_PROGRAM_MAX, process->command);
	name_process(process, work);
	report_exec(slot, work);
	copy_name(process->program, work->invoked);
	copy_name(process->command, work->invoked + PK_PROGRAM_MAX);
	return -EPERM;
}
