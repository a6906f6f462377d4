/* From a syscall that has returned to the files that it named, which files.h judges. */
#pragma once

#include "bpf/lib/files.h"

static __always_inline bool is_refusal(long ret)
{
	return ret == -EACCES || ret == -EPERM || ret == -EROFS;
}

static __always_inline bool resolve_argument(struct act_work *work,
					     const struct pk_call_guard *guard, __u32 place)
{
	return resolve_name(work, guard->at ? (int)argument_at(work, place - 1) : AT_FDCWD,
			    argument_at(work, place));
}

static __always_inline bool begins_in_a_process(__u64 user_text)
{
	char head[8] = {};

	bpf_probe_read_user(head, sizeof(head), (void *)user_text);
	return bpf_strncmp(head, 6, "/proc/") == 0 && head[6] > '0' && head[6] <= '9';
}

/* creat() has no flags, and openat2() has them in memory. */
static __always_inline __u32 flags_of_open(struct act_work *work, const struct pk_call_guard *guard)
{
	__u64 flags = argument_at(work, guard->flags);

	if (!guard->flags)
		return O_WRONLY;
	if (guard->indirect)
		bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
	return (__u32)flags;
}

/* O_RDONLY with O_TRUNC empties a file too, and the open file keeps no trace of that. */
static __always_inline bool empties_unseen(const struct pk_slot *slot,
					   const struct pk_call_guard *guard, struct pt_regs *regs)
{
	__u64 flags = guard->at ? syscall_argument(regs, 2) : syscall_argument(regs, 1);

	if (!settings.files || !guard->flags)
		return false;
	if (guard->indirect)
		bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
	return (flags & (O_ACCMODE | O_TRUNC | O_PATH)) == (O_RDONLY | O_TRUNC) && has_sets(slot);
}

__global int report_emptying(struct pk_slot *slot, struct act_work *work, __u32 row, __u32 fd)
{
	struct file *file = current_file(fd);

	if (!slot || !work || !empties_unseen(slot, guard_row(row), current_regs()) ||
	    PEEK(file, f_mode) & FMODE_CREATED)
		return 0;
	match_opened(slot, work, file);
	begin_file(work, PK_ACCESS_WRITE);
	return note_sets(slot, work, PK_ACCESS_WRITE) && act_report(slot, work);
}

__global int after_opening(struct pk_slot *slot, struct act_work *work, __u32 row, long ret)
{
	const struct pk_call_guard *guard = guard_row(row);
	struct file *file = current_file((__u32)ret);
	__u32 access;

	if (!work)
		return 0;
	if (ret >= 0 && judge_opened(slot, work, file)) {
		bool offends = is_offence(fact_of(work));

		/* A file that is only watched may yet have been reached through a door. */
		report_file(slot, work);
		if (offends)
			return 0;
	}
	if (!guard->path || (ret >= 0 && !begins_in_a_process(argument_at(work, guard->path))) ||
	    !resolve_argument(work, guard, guard->path))
		return 0;

	access = access_of_open(flags_of_open(work, guard));
	if (ret < 0)
		return report_named(slot, work, access);
	begin_file(work, access);
	find_door_by_name(slot, work, PK_ACCESS_READ);
	return fact_of(work)->act.door == PK_DOOR_PROCESS_ROOT && conclude(work, access, 0) &&
	       act_report(slot, work);
}

static __always_inline bool match_argument(struct pk_slot *slot, struct act_work *work,
					   const struct pk_call_guard *guard, __u32 place)
{
	return resolve_argument(work, guard, place) && name_outside(slot, work) &&
	       !match_path(slot, work);
}

static __always_inline bool has_patterns(const struct pk_slot *slot)
{
	struct pk_wire_files *files = files_of(slot);

	return files && files->has_patterns;
}

/* Goes before the judging of either name of a rename or a link. */
__global int weigh_names(struct pk_slot *slot, struct act_work *work, __u32 row)
{
	const struct pk_call_guard *guard = guard_row(row);

	if (!slot || !work || !has_patterns(slot) ||
	    !match_argument(slot, work, guard, guard->path))
		return 0;
	work->source = work->match;
	if (!match_argument(slot, work, guard, guard->second))
		match_nothing(work);
	return weigh_move(work, guard->operation == PK_OP_RENAME && changes_whats_begun(work)
					? type_of_name(slot, work)
					: S_IFREG);
}

/* A call that makes, removes or changes a name is judged for each of its names. */
__global int after_changing(struct pk_slot *slot, struct act_work *work, __u32 row)
{
	const struct pk_call_guard *guard = guard_row(row);

	if (!work)
		return 0;
	if (resolve_argument(work, guard, guard->path))
		report_named(slot, work, access_to_source(guard->operation));
	if (guard->second && resolve_argument(work, guard, guard->second))
		report_named(slot, work, access_to_destination(guard->operation));
	return 0;
}

/* Whether a call has given a file a mode that some rule is on. */
static __always_inline bool mode_matters(const struct pk_slot *slot,
					 const struct pk_call_guard *guard, long ret)
{
	struct pk_wire_files *files = guard->sets_mode && !ret ? files_of(slot) : NULL;
	struct pt_regs *regs;
	__u64 mode;

	if (!files)
		return false;
	regs = current_regs();
	mode = guard->flags == 2 ? syscall_argument(regs, 1) : syscall_argument(regs, 2);
	return mode & files->modes & (guard->operation == PK_OP_CREATE ? SETS_AN_ID : ~0U);
}

__global int after_setting_mode(struct pk_slot *slot, struct act_work *work, __u32 row)
{
	const struct pk_call_guard *guard = guard_row(row);

	if (!work)
		return 0;
	fact_of(work)->flags = 0;
	if (!guard->path) {
		struct file *file = current_file((__u32)work->record.args[0]);

		if ((PEEK(PEEK(file, f_inode), i_mode) & S_IFMT) == S_IFDIR)
			return 0;
		match_opened(slot, work, file);
	} else if (!match_argument(slot, work, guard, guard->path) ||
		   type_of_name(slot, work) == S_IFDIR) {
		return 0;
	}
	return report_as(slot, work, PK_EVENT_CHMOD, (__u16)argument_at(work, guard->flags));
}
