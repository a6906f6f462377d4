/* Acts on files that no list forbids, but that some rule wants to hear of. */
#pragma once

#include "bpf/lib/patterns.h"
#include "bpf/lib/routine.h"

#define SETS_AN_ID (S_ISUID | S_ISGID)

static __always_inline bool is_offence(const struct pk_fact *fact)
{
	return fact->kind == PK_EVENT_TAMPER ||
	       fact->flags & (PK_F_SENSITIVE | PK_F_DENIED | PK_F_CANARY);
}

/* Gives a concluded act the sets of its file. Returns whether there is anything to report. */
__global int note_sets(struct pk_slot *slot, struct act_work *work, __u32 access)
{
	struct pk_wire_files *files = slot ? files_of(slot) : NULL;
	struct pk_fact *fact;
	__u64 operation;
	__u32 sets;

	if (!work)
		return false;
	fact = fact_of(work);
	if (!files || fact->kind != PK_EVENT_FILE || access & ACCESS_LISTS)
		return is_offence(fact);
	operation = AT_MOST(fact->act.operation, PK_OP_TRUNCATE);
	sets = (work->match.sets | crossing_of(work, access)->sets) & ~work->match.left_out;
	fact->act.sets = sets;
	if (access & PK_ACCESS_READ && access & PK_ACCESS_WRITE && !(access & ACCESS_CREATES) &&
	    sets & ~work->move.stays_in & files->reads_too[operation])
		work->also_read = sets & ~work->move.stays_in;
	if (is_offence(fact))
		return true;
	if (sets & (access & PK_ACCESS_WRITE ? files->writes[operation] : files->reads))
		fact->flags |= PK_F_WATCHED;
	return fact->flags & PK_F_WATCHED || work->also_read;
}

/* A write that could get a file read is a read too, or a rule on reads would be easy to evade. */
static __always_inline int report_file(struct pk_slot *slot, struct act_work *work)
{
	struct pk_fact *fact = fact_of(work);

	if (is_offence(fact) || fact->flags & PK_F_WATCHED)
		act_report(slot, work);
	if (!settings.files || !work->also_read || fact->flags & PK_F_FAILED)
		return 0;
	fact->flags = (fact->flags & PK_F_TRUNCATED) | PK_F_WATCHED;
	fact->act.sets = work->also_read;
	fact->act.door = PK_DOOR_NONE;
	fact->act.forbidden = 0;
	return act_report(slot, work);
}

/* The majors of the first three are fixed. The kernel picks that of AMD's, and keeps its name. */
__global int is_accelerator(kernel_ptr file)
{
	struct inode *inode = (struct inode *)file;
	__u32 major = PEEK(inode, i_rdev) >> MINORBITS;

	return major == NVIDIA_MAJOR || major == DRM_MAJOR || major == ACCEL_MAJOR ||
	       (__u32)word_at(PEEK(PEEK(inode, i_cdev), kobj.name)) == ('k' | 'f' << 8 | 'd' << 16);
}

/* The kind of event that an open is, apart from `file`; PK_EVENT_KINDS if it is none. */
static __always_inline __u32 kind_of_opened(const struct pk_wire_files *files, struct file *file,
					    struct inode *inode, __u32 mode)
{
	if ((mode & S_IFMT) == S_IFCHR && files->devices && !(PEEK(file, f_flags) & O_PATH) &&
	    is_accelerator((kernel_ptr)inode))
		return PK_EVENT_DEVICE;
	/* O_TMPFILE does not say that it made the file. */
	if (mode & files->modes & SETS_AN_ID &&
	    (PEEK(file, f_mode) & FMODE_CREATED ||
	     (PEEK(file, f_mode) & FMODE_WRITE && !PEEK(inode, i_nlink))))
		return PK_EVENT_CHMOD;
	return PK_EVENT_KINDS;
}

/* Puts the file's path in the record, and matches it. */
__global int match_file(struct pk_slot *slot, struct act_work *work, kernel_ptr dentry,
			kernel_ptr vfsmount)
{
	int whereabouts;

	if (!work)
		return 0;
	whereabouts = path_take_outer_view(slot, &work->path, vfsmount);
	path_walk(&work->path, dentry);
	record_path(work);
	match_nothing(work);
	return whereabouts == ALSO_OUTSIDE && match_path(slot, work);
}

static __always_inline void match_opened(struct pk_slot *slot, struct act_work *work,
					 struct file *file)
{
	fact_of(work)->flags = 0;
	match_file(slot, work, (kernel_ptr)PEEK(file, f_path.dentry),
		   (kernel_ptr)PEEK(file, f_path.mnt));
}

static __always_inline int report_as(struct pk_slot *slot, struct act_work *work, __u32 kind,
				     __u32 mode)
{
	struct pk_fact *fact = fact_of(work);

	fact->kind = (__u16)kind;
	fact->flags &= PK_F_TRUNCATED;
	fact->act.sets = kind == PK_EVENT_CHMOD ? pk_match_sets(&work->match) : 0;
	fact->act.mode = (__u16)(mode & ~(__u32)S_IFMT);
	return act_report(slot, work);
}

/* Reports the open of a GPU, or one that made a file setuid or setgid. */
__global int report_opened(struct pk_slot *slot, struct act_work *work, kernel_ptr opened)
{
	struct pk_wire_files *files = slot ? files_of(slot) : NULL;
	struct file *file = (struct file *)opened;
	struct inode *inode = PEEK(file, f_inode);
	__u32 mode = PEEK(inode, i_mode);
	__u32 kind = files ? kind_of_opened(files, file, inode, mode) : PK_EVENT_KINDS;

	if (!work || kind == PK_EVENT_KINDS)
		return 0;
	match_opened(slot, work, file);
	work->subject = PEEK(inode, i_rdev);
	return report_as(slot, work, kind, mode);
}
