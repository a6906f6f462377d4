/* What a process has become, which tools it is in now, and whether it was allowed to. */
#pragma once

#include <linux/magic.h>

#include "bpf/lib/account.h"
#include "bpf/lib/argv.h"
#include "bpf/lib/nesting.h"
#include "bpf/lib/privilege.h"

PK_MAP(programs, LPM_TRIE, struct pk_text_key, struct pk_program, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

struct exec_work {
	struct pk_exec_record record;
	struct pk_text_key key;
	struct pk_program found; /* all that the names looked up so far have led to */
	char program[PK_PROGRAM_MAX] __attribute__((aligned(8)));
	char invoked[PK_PATH_MAX];
	__u32 invoked_name;	      /* the offset of its last component */
	__u32 opens_script;	      /* it will open what it runs, or run that by another exec */
	char operand[PK_PROGRAM_MAX]; /* the name of the file that it will open, if any */
	char variable[PK_PATH_MAX] __attribute__((aligned(8)));
	__u64 in_variable; /* that is the start of a longer one */
	struct path_builder path;
	struct argv_scan argv;
	__u64 user_argv; /* these two serve the LSM tier */
	__u64 argv_len;
};

/* The kernel never runs one tracing program twice at once on a CPU. */
enum exec_user {
	FOR_EXEC,
	FOR_SCRIPT,
	EXEC_USERS,
};

PK_MAP(exec_work, PERCPU_ARRAY, __u32, struct exec_work, EXEC_USERS, 0);

/* So many of an interpreter's opens can come before that of its script. */
#define SCRIPT_OPENS_MAX 256

static __always_inline struct exec_work *exec_work_at(__u32 user)
{
	return bpf_map_lookup_elem(&exec_work, &user);
}

/* What a text is to the exec, and so which of a list's entries it can satisfy. */
enum text_role {
	AS_FILE = 1 << 0,
	AS_OLD_FILE = 1 << 1,
	AS_SCRIPT = 1 << 2,
};

__global int look_up_program(__u32 user, __u32 policy, kernel_ptr text, __u32 roles)
{
	struct exec_work *work = exec_work_at(user);
	struct pk_program *program;
	long size;

	if (!work)
		return 0;
	size = bpf_probe_read_kernel_str(work->key.text, sizeof(work->key.text), (void *)text);
	if (size <= 1)
		return 0;
	work->key.policy = (__u16)policy;
	work->key.bits = (__u32)(sizeof(work->key.policy) + (__u64)size) * 8;
	program = bpf_map_lookup_elem(&programs, &work->key);
	if (!program)
		return 0;

	work->found.enters |= program->enters;
	work->found.allowed |= roles & AS_FILE ? program->allowed : 0;
	work->found.allowed |= roles & AS_OLD_FILE ? program->allowed_if_old : 0;
	if (roles & AS_SCRIPT) {
		work->found.allowed |= program->allowed_as_script;
		work->found.may_be_script |= program->may_be_script;
	}
	work->found.multi_call |= program->multi_call;
	work->found.interpreter |= program->interpreter;
	work->found.runs_scripts |= program->runs_scripts;
	work->found.options = program->options;
	return 0;
}

static __always_inline void copy_name(char *to, const char *from)
{
	bpf_probe_read_kernel_str(to, PK_PROGRAM_MAX, from);
}

static long invoked_step(__u32 i, struct exec_work **context)
{
	struct exec_work *work = *context;

	if (work->invoked[WITHIN(i, PK_PATH_MAX)] == '/')
		work->invoked_name = i + 1;
	return 0;
}

/* `size` is what reading work->invoked returned. */
static __always_inline const char *find_invoked_name(struct exec_work *work, long size)
{
	struct exec_work *context = work;

	work->invoked_name = 0;
	bpf_loop((__u32)max(size, 0), invoked_step, &context, 0);
	return &work->invoked[WITHIN(work->invoked_name, PK_PATH_MAX)];
}

static __always_inline bool is_directly_in(const struct exec_work *work, const char *directory,
					   __u32 len)
{
	return work->invoked_name == len && bpf_strncmp(work->invoked, len, directory) == 0;
}
#define IS_DIRECTLY_IN(work, directory) is_directly_in(work, directory, sizeof(directory) - 1)

/*
 * Whoever makes a symlink chooses its name, so the name that a program was run by counts only
 * where the system keeps its own: there `sh` and `cc` mean what a policy's author meant. A nested
 * sandbox can put anything there.
 */
__global int name_invocation(struct exec_work *work, kernel_ptr filename, __u32 shebang,
			     __u32 nested)
{
	const char *name;
	long size;

	if (!work)
		return 0;
	size = bpf_probe_read_kernel_str(work->invoked, sizeof(work->invoked), (void *)filename);
	name = find_invoked_name(work, size);

	work->record.command[0] = '\0';
	work->record.script[0] = '\0';
	if (shebang)
		copy_name(work->record.script, name);
	if (nested)
		return 0;
	if (IS_DIRECTLY_IN(work, "/usr/bin/") || IS_DIRECTLY_IN(work, "/bin/") ||
	    IS_DIRECTLY_IN(work, "/usr/sbin/") || IS_DIRECTLY_IN(work, "/sbin/") ||
	    IS_DIRECTLY_IN(work, "/usr/local/bin/") || IS_DIRECTLY_IN(work, "/usr/local/sbin/"))
		copy_name(work->record.command, name);
	return 0;
}

/* Starts from the file's own name, and looks through a multi-call binary or an interpreter. */
__global int name_program(struct exec_work *work, __u32 argv_len)
{
	const char *zero, *operand;

	if (!work)
		return 0;
	work->found = (struct pk_program){};
	copy_name(work->operand, work->record.script);
	look_up_program(FOR_EXEC, PK_POLICY_BUILT_IN, address_of(work->program), 0);
	if (!work->found.multi_call && !work->found.interpreter)
		return 0;

	work->argv.options = work->found.options;
	argv_scan(&work->argv, argv_len);
	zero = &work->argv.text[WITHIN(work->argv.zero, PK_ARGV_MAX)];
	operand = &work->argv.text[WITHIN(work->argv.operand, PK_ARGV_MAX)];

	if (work->found.multi_call) {
		work->found.multi_call = false;
		look_up_program(FOR_EXEC, PK_POLICY_BUILT_IN, address_of(zero), 0);
		if (!work->found.multi_call)
			copy_name(work->program, zero);
		else if (work->argv.operand)
			copy_name(work->program, operand);
		return 0;
	}
	if (work->argv.operand && !work->record.script[0])
		copy_name(work->record.script, operand);
	/* The line after "#!" can give code, a module or another file in the script's place. */
	work->operand[0] = '\0';
	if (work->argv.operand && !work->argv.is_module)
		copy_name(work->operand, operand);
	return 0;
}

/* Fills in the record's text and `program`, and returns its flags. Wants work->argv.text read. */
static __always_inline __u32 identify(struct pk_slot *slot, struct exec_work *work,
				      struct linux_binprm *bprm, __u64 argv_size, bool argv_whole)
{
	struct pk_fact *fact = &work->record.head.fact;
	__u64 argv_len = AT_MOST(argv_size, PK_ARGV_MAX);
	struct file *file = bprm->file;
	struct dentry *dentry = file->f_path.dentry;
	__u32 flags = 0;
	__u64 exe_len;

	exe_len = (__u64)outer_path_build(slot, &work->path, (struct file *)address_of(file));
	exe_len = AT_MOST(exe_len, PK_PATH_MAX);
	bpf_probe_read_kernel(work->record.text, (__u32)exe_len, path_text(&work->path));
	bpf_probe_read_kernel(work->record.text + exe_len, (__u32)argv_len, work->argv.text);
	fact->exec.exe_len = (__u16)exe_len;
	fact->exec.argv_len = (__u16)argv_len;

	if (!work->path.complete || !argv_whole || dentry->d_name.len >= PK_PROGRAM_MAX)
		flags |= PK_F_TRUNCATED;
	if (file->f_inode->i_sb->s_flags & SB_KERNMOUNT)
		flags |= PK_F_MEMFD;
	else if (!file->f_inode->i_nlink)
		flags |= PK_F_DELETED;
	if (bprm->interp != bprm->filename)
		flags |= PK_F_SHEBANG;
	if (is_fresh(slot, address_of(file->f_inode)))
		flags |= PK_F_FRESH;

	copy_name(work->program, (const char *)dentry->d_name.name);
	name_invocation(work, address_of(bprm->filename), flags & PK_F_SHEBANG,
			is_nested(process_in(slot, fact->pid)));
	name_program(work, (__u32)argv_len);
	work->opens_script = work->found.runs_scripts && work->operand[0] && !(flags & PK_F_FRESH);
	return flags;
}

/* A tool's account starts afresh when it gets a process and had none. */
__global int open_account(struct pk_slot *slot, __u32 tool)
{
	struct pk_account *account;

	if (!slot)
		return 0;
	account = &slot->accounts[WITHIN(tool, PK_TOOLS_MAX)];
	if (account->used[PK_RES_PROCESSES] <= 0)
		*account = (struct pk_account){.since = bpf_ktime_get_ns()};
	return 0;
}

__global int enter_tools(struct pk_slot *slot, __u32 tools, int threads)
{
	for (__u32 tool = 0; tool < PK_TOOLS_MAX; tool++)
		if (tools >> tool & 1)
			open_account(slot, tool);
	charge_tools(slot, tools, PK_RES_TASKS, threads);
	charge_tools(slot, tools, PK_RES_PROCESSES, 1);
	return 0;
}

static __always_inline void name_process(struct pk_wire_process *process,
					 const struct exec_work *work)
{
	copy_name(process->program, work->program);
	copy_name(process->command, work->record.command);
}

static __always_inline void enter_new_tools(struct pk_slot *slot, struct pk_wire_process *process,
					    __u32 tools)
{
	tools &= ~process->tools;
	process->tools |= tools;
	if (tools)
		enter_tools(slot, tools, process->threads);
}

static __always_inline __u32 flags_of_scopes(__u32 broken)
{
	return (broken & PK_SCOPE_SANDBOX ? PK_F_DENIED | PK_F_EXEC_SCOPE : 0) |
	       (broken & ~PK_SCOPE_SANDBOX ? PK_F_DENIED | PK_F_TOOL_SCOPE : 0);
}

/* Judges by the scopes that the process was in. Once the exec is `done`, it enters new ones. */
__global int judge_exec(struct pk_slot *slot, struct exec_work *work, __u32 done)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_wire_process *process;
	__u32 broken, owed, as_file;
	struct pk_fact *fact;

	if (!policy || !work || !(policy->tool_count | policy->binds_exec | policy->names_scripts))
		return 0;
	fact = &work->record.head.fact;
	process = process_in(slot, fact->pid);

	as_file = fact->flags & PK_F_FRESH ? AS_FILE : AS_FILE | AS_OLD_FILE;
	work->found = (struct pk_program){};
	look_up_program(FOR_EXEC, slot->policy, address_of(work->program), as_file);
	look_up_program(FOR_EXEC, slot->policy, address_of(work->record.text), as_file);
	look_up_program(FOR_EXEC, slot->policy, address_of(work->record.command), as_file);
	look_up_program(FOR_EXEC, slot->policy, address_of(work->record.script),
			fact->flags & PK_F_SHEBANG ? AS_SCRIPT : 0);
	/* Entering a tool only narrows, so for that even a name that can be forged will do. */
	look_up_program(FOR_EXEC, slot->policy, address_of(work->invoked), 0);

	/* A process that is not on file could be in any tool. */
	broken = (PK_SCOPE_SANDBOX | (process		 ? process->tools
				      : shared.upgrading ? 0
							 : ~0U)) &
		 policy->binds_exec & ~work->found.allowed;
	owed = process && work->opens_script ? broken & work->found.may_be_script : 0;
	fact->flags |= flags_of_scopes(broken & ~owed);
	if (!process || !done)
		return 0;

	enter_new_tools(slot, process, work->found.enters);
	if (policy->names_scripts && work->operand[0]) {
		copy_name(process->script, work->operand);
		process->script_owes = owed;
		process->script_opens = SCRIPT_OPENS_MAX;
	}
	return 0;
}

static __always_inline void report_exec(struct pk_slot *slot, struct exec_work *work)
{
	const struct pk_fact *fact = &work->record.head.fact;
	__u64 size;

	size = offsetof(struct pk_exec_record, text) + fact->exec.exe_len + fact->exec.argv_len +
	       fact->exec.env_len;
	report_long(slot, &work->record.head, AT_MOST(size, sizeof(work->record)));
}
