/* Files that matter: those in a policy's lists, doors to the host, and picket's own. */
#pragma once

#include "bpf/lib/lookup.h"
#include "bpf/lib/marks.h"
#include "bpf/lib/sets.h"

#define PID_DIGITS_MAX 7

static __always_inline __u32 access_of_open(__u32 flags)
{
	__u32 mode = flags & O_ACCMODE;

	if (flags & O_PATH)
		return 0;
	return (mode != O_WRONLY ? PK_ACCESS_READ : 0) |
	       (mode != O_RDONLY || flags & O_TRUNC ? PK_ACCESS_WRITE : 0);
}

/* O_RDONLY can create a file too. */
static __always_inline __u32 access_of_file(struct file *file)
{
	return access_of_open(BPF_CORE_READ(file, f_flags)) |
	       (BPF_CORE_READ(file, f_mode) & FMODE_CREATED ? PK_ACCESS_WRITE | ACCESS_CREATES : 0);
}

/* /dev/null and its kin, and terminals, which every program expects to be able to use. */
static __always_inline bool is_harmless_device(struct inode *inode)
{
	__u32 device = BPF_CORE_READ(inode, i_rdev);
	__u32 major = device >> MINORBITS;

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFCHR)
		return false;
	if (major == MEM_MAJOR)
		return (__u8)device == 3 || (__u8)device == 5 ||
		       ((__u8)device >= 7 && (__u8)device <= 9);
	return major == TTYAUX_MAJOR || major == UNIX98_PTY_SLAVE_MAJOR;
}

static __always_inline bool has_lists(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = settings.files ? policy_of(slot) : NULL;

	return policy && policy->forbids_files;
}

static __always_inline bool has_sets(const struct pk_slot *slot)
{
	struct pk_wire_files *files = files_of(slot);

	return files && files->watched;
}

static __always_inline bool has_lists_or_sets(const struct pk_slot *slot)
{
	return has_lists(slot) || has_sets(slot);
}

/* Whether it could be a door to the host, or a change to picket's own files. */
static __always_inline bool always_matters(struct inode *inode, __u32 mode, bool writes)
{
	return (mode & S_IFMT) == S_IFBLK || is_kernel_interface(magic_of(inode)) ||
	       (shared.owns_files && writes);
}

/* The test that an ordinary open ends at. It builds no path. Without `all`, only offences count. */
static __always_inline bool may_matter(struct pk_slot *slot, struct file *file, bool all)
{
	struct pk_wire_policy *policy = settings.files ? policy_of(slot) : NULL;
	bool writes = PEEK(file, f_mode) & (FMODE_WRITE | FMODE_CREATED);
	struct inode *inode = PEEK(file, f_inode);
	__u32 mode = PEEK(inode, i_mode);

	if (always_matters(inode, mode, writes) || (policy && policy->forbids_files))
		return true;
	if (!policy || !all)
		return false;
	if (kind_of_opened(&policy->files, file, inode, mode) != PK_EVENT_KINDS)
		return true;
	return (writes ? policy->files.watched : policy->files.reads) &&
	       (mode & S_IFMT) != S_IFDIR &&
	       has_clue(slot, (kernel_ptr)PEEK(file, f_path.dentry),
			(kernel_ptr)PEEK(file, f_path.mnt), writes);
}

static __always_inline void begin_file(struct act_work *work, __u32 access)
{
	struct pk_fact *fact = fact_of(work);

	fact->kind = PK_EVENT_FILE;
	fact->flags &= PK_F_FAILED;
	fact->flags |= access & PK_ACCESS_WRITE ? PK_F_WRITE : 0;
	fact->flags |=
		fact->flags & PK_F_FAILED || access & ACCESS_UNPERMITTED ? PK_F_UNPERMITTED : 0;
	fact->act.door = PK_DOOR_NONE;
	fact->act.target = 0;
	fact->act.sets = 0;
	work->also_read = 0;
}

static __always_inline void note_door(struct act_work *work, __u32 access)
{
	if (work->found.forbids & access)
		fact_of(work)->act.door = work->found.door;
}

/* One of the sandbox's own processes is no door, and picket's memory is more than one. */
static __always_inline void settle_process_door(struct act_work *work, int whose)
{
	struct pk_fact *fact = fact_of(work);

	if (whose == WHOSE_OWN)
		fact->act.door = PK_DOOR_NONE;
	if (whose == WHOSE_PICKET && fact->act.door == PK_DOOR_PROCESS_MEMORY)
		fact->kind = PK_EVENT_TAMPER;
}

/* Turns what was found into flags. Returns whether there is anything to report. */
__global int conclude(struct act_work *work, __u32 access, __u32 forbidden)
{
	struct pk_fact *fact;

	if (!work)
		return false;
	fact = fact_of(work);
	if (fact->act.door)
		fact->flags |= PK_F_SENSITIVE;
	if (fact->act.door == PK_DOOR_PROCESS_ENVIRONMENT)
		fact->flags |= PK_F_ENVIRONMENT;
	fact->act.forbidden = (__u8)(forbidden & access);
	if (forbidden & access)
		fact->flags |= PK_F_DENIED;
	if (forbidden & PK_ACCESS_CANARY)
		fact->flags |= PK_F_CANARY;
	return is_offence(fact);
}

__global int find_door(struct pk_slot *slot, struct act_work *work, kernel_ptr file, __u32 access)
{
	struct dentry *dentry = (struct dentry *)file;
	struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	unsigned long magic = BPF_CORE_READ(inode, i_sb, s_magic);
	struct pid *pid = magic == PROC_SUPER_MAGIC ? pid_of_proc_inode(inode) : NULL;

	if (!work)
		return 0;
	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFBLK)
		fact_of(work)->act.door = PK_DOOR_BLOCK_DEVICE;
	if (!is_kernel_interface(magic))
		return 0;
	look_up_path(work->index, pid ? PK_PATHS_OF_PROCESS : PK_PATHS_OF_KERNEL,
		     (kernel_ptr)BPF_CORE_READ(dentry, d_name.name));
	note_door(work, access);
	if (pid && fact_of(work)->act.door)
		settle_process_door(work, aim_at_task(slot, work, task_of(pid)));
	return 0;
}

/* What the lists forbid of the file whose path is in the record. `inode` may be NULL. */
static __always_inline __u32 forbidden_by_lists(struct pk_slot *slot, struct act_work *work,
						kernel_ptr dentry, struct inode *inode,
						__u32 access)
{
	if (!settings.files)
		return 0;
	consult_lists(slot, work, dentry);
	fact_of(work)->act.entry = (__u16)deciding_entry(work, access);
	if (!(work->found.forbids & (access | PK_ACCESS_CANARY)) &&
	    crossing_of(work, access)->entry) {
		fact_of(work)->act.entry = (__u16)crossing_of(work, access)->entry;
		return PK_ACCESS_MOVE;
	}
	if (!(work->found.forbids & access))
		return work->found.forbids;
	return (__u32)excuse_routine(slot, work, (kernel_ptr)inode, access);
}

/* `picket run` has read its policy for good. `git clean` may remove it, but nothing replace it. */
static __always_inline void note_own_file(struct act_work *work)
{
	if (!settings.reloads && fact_of(work)->act.operation == PK_OP_REMOVE)
		shared.own_file_removed = true;
	else
		fact_of(work)->kind = PK_EVENT_TAMPER;
}

static __always_inline bool has_our_path(struct pk_slot *slot, struct act_work *work)
{
	return shares_our_root(slot) &&
	       look_up_path(work->index, PK_PATHS_OWN, address_of(work->record.path));
}

/* Judges an access to the kernel's own file, which need not exist yet. Returns as conclude(). */
__global int judge_file(struct pk_slot *slot, struct act_work *work, kernel_ptr file,
			kernel_ptr vfsmount, __u32 access)
{
	struct mount *mount = (struct mount *)mount_of((struct vfsmount *)vfsmount);
	struct dentry *dentry = (struct dentry *)file;
	struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	bool may_replace_ours = access & ACCESS_CREATES && shared.own_file_removed;
	__u32 forbidden = 0;
	int whereabouts;
	bool may_match;

	/* Pipes, memfds and an overlay's layers are on mounts that no path leads to. */
	if (!slot || !work || !access || (long)BPF_CORE_READ(mount, mnt_ns) == MNT_NS_INTERNAL ||
	    is_harmless_device(inode))
		return false;
	begin_file(work, access);
	find_door(slot, work, file, access);
	if (access & PK_ACCESS_WRITE && is_our_file(work, file))
		note_own_file(work);
	may_match =
		settings.files && (access & PK_ACCESS_MOVE ||
				   has_clue(slot, file, vfsmount, !!(access & PK_ACCESS_WRITE)));
	if (!conclude(work, access, 0) && !has_lists(slot) && !may_replace_ours && !may_match)
		return false;

	whereabouts = path_take_outer_view(slot, &work->path, vfsmount);
	path_walk(&work->path, file);
	record_path(work);
	if (may_replace_ours && has_our_path(slot, work))
		note_own_file(work);
	match_nothing(work);
	if (whereabouts == ALSO_OUTSIDE && may_match)
		match_path(slot, work);
	if (whereabouts == ALSO_OUTSIDE)
		forbidden = forbidden_by_lists(slot, work, file, inode, access);
	if (forbidden & access & PK_ACCESS_READ && is_shown_by_us(work, file))
		forbidden &= ~(__u32)PK_ACCESS_READ;
	/* Listing a directory of canaries reads none. */
	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFDIR && !(access & PK_ACCESS_WRITE)) {
		forbidden &= ~(__u32)PK_ACCESS_CANARY;
		access |= ACCESS_LISTS;
	}
	/* An offence names each set of its file, even one that no condition wants. */
	if (conclude(work, access, forbidden) && settings.files && !may_match &&
	    whereabouts == ALSO_OUTSIDE)
		match_path(slot, work);
	return note_sets(slot, work, access);
}

static __always_inline int judge_opened(struct pk_slot *slot, struct act_work *work,
					struct file *file)
{
	return judge_file(slot, work, (kernel_ptr)BPF_CORE_READ(file, f_path.dentry),
			  (kernel_ptr)BPF_CORE_READ(file, f_path.mnt), access_of_file(file));
}

/* For the path in the record. Only this shows that a file was reached through /proc/PID/root. */
__global int find_door_by_name(struct pk_slot *slot, struct act_work *work, __u32 access)
{
	const __u32 start = sizeof("/proc/") - 1;
	__u32 number = 0, at;
	kernel_ptr path;

	if (!work)
		return 0;
	path = address_of(work->record.path);
	if (bpf_strncmp(work->record.path, start, "/proc/") == 0) {
		for (at = start; at < start + PID_DIGITS_MAX; at++) {
			__u32 digit = (__u32)work->record.path[at] - '0';

			if (digit > 9)
				break;
			number = number * 10 + digit;
		}
		path += number ? at + 1 : 0;
	}
	look_up_path(work->index, number ? PK_PATHS_OF_PROCESS : PK_PATHS_OF_KERNEL, path);
	note_door(work, access);
	if (number && fact_of(work)->act.door)
		settle_process_door(work, aim_at(slot, work, number, false));
	return 0;
}

/* Whether the name that has been resolved is, or is within, one of picket's own files. */
static __always_inline bool names_our_file(struct pk_slot *slot, struct act_work *work,
					   kernel_ptr below)
{
	return shared.owns_files && (is_our_file(work, below) || has_our_path(slot, work));
}

/* Landlock gives the same error as the file's own permissions, so those are worked out again. */
static __always_inline bool is_unpermitted(struct act_work *work, int found, __u32 access)
{
	__u32 operation = fact_of(work)->act.operation;
	struct dentry *reached = (struct dentry *)work->lookup.dentry;

	if (found == LOOKUP_ABSENT)
		return !is_permitted(inode_reached(work), MAY_WRITE);
	if (found != LOOKUP_FOUND || operation == PK_OP_LINK)
		return found == LOOKUP_BARRED;
	if (operation != PK_OP_OPEN && operation != PK_OP_TRUNCATE)
		return !is_permitted((kernel_ptr)PEEK(PEEK(reached, d_parent), d_inode), MAY_WRITE);
	return !is_permitted(inode_reached(work),
			     (access & PK_ACCESS_READ ? MAY_READ : 0) |
				     (access & PK_ACCESS_WRITE ? MAY_WRITE : 0));
}

/* Looks closer at a name that was refused. Returns whether that is still worth an event. */
__global int judge_failure(struct pk_slot *slot, struct act_work *work, __u32 access)
{
	struct pk_wire_files *files = slot ? files_of(slot) : NULL;
	struct pk_fact *fact;

	if (!work || !files)
		return true;
	fact = fact_of(work);
	if (!is_offence(fact)) {
		int found = look_up_name(slot, work);

		return found == LOOKUP_UNSURE ||
		       (found == LOOKUP_FOUND &&
			(access & PK_ACCESS_WRITE || type_reached(work) != S_IFDIR));
	}
	if (files->landlock && fact->flags & PK_F_DENIED && fact->act.error == EACCES) {
		fact->flags |= PK_F_PREVENTED;
		if (!is_unpermitted(work, look_up_name(slot, work), access))
			fact->flags &= ~(__u32)PK_F_UNPERMITTED;
	}
	return true;
}

/* As judge_file(), for a name that has been resolved. */
__global int judge_named(struct pk_slot *slot, struct act_work *work, __u32 access)
{
	kernel_ptr below;

	if (!work || !access)
		return false;
	below = work->cursor;
	begin_file(work, access);
	if (fact_of(work)->act.operation == PK_OP_OPEN)
		find_door_by_name(slot, work, access);
	if (access & PK_ACCESS_WRITE && names_our_file(slot, work, below))
		note_own_file(work);
	if (settings.files)
		match_path(slot, work);
	conclude(work, access, forbidden_by_lists(slot, work, below, NULL, access));
	return note_sets(slot, work, access);
}

static __always_inline int report_named(struct pk_slot *slot, struct act_work *work, __u32 access)
{
	return name_outside(slot, work) && judge_named(slot, work, access) &&
	       (!settings.files || !fact_of(work)->act.error ||
		judge_failure(slot, work, access)) &&
	       report_file(slot, work);
}

/* What an operation does to its first name. Moving or linking a file could get it read. */
static __always_inline __u32 access_to_source(__u32 operation)
{
	return PK_ACCESS_WRITE | (operation == PK_OP_RENAME ? PK_ACCESS_MOVE : 0) |
	       (operation == PK_OP_RENAME || operation == PK_OP_LINK ? PK_ACCESS_READ : 0);
}

static __always_inline __u32 access_to_destination(__u32 operation)
{
	return PK_ACCESS_WRITE | (operation == PK_OP_RENAME ? PK_ACCESS_MOVE : 0);
}
