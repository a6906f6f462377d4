/*
 * Finds the file that a name leads to, among those that the kernel has just looked up itself. No
 * lock is held and no symlink is followed, so this may find nothing.
 */
#pragma once

#include "bpf/lib/name.h"

#define LOOKUP_STEPS_MAX 65536
#define GROUPS_MAX 64

#define MAY_SEARCH 1
#define MAY_WRITE 2
#define MAY_READ 4

struct group_walk {
	struct group_info *groups;
	__u32 gid;
	__u32 found;
};

static long group_step(__u32 i, struct group_walk *walk)
{
	walk->found = (__u32)word_at(walk->groups->gid + i) == walk->gid;
	return walk->found;
}

/* Whether the file's mode lets the current task do all of `wanted`. An ACL is not read. */
__global int is_permitted(kernel_ptr file, __u32 wanted)
{
	const struct cred *cred = PEEK((struct task_struct *)bpf_get_current_task(), cred);
	struct inode *inode = (struct inode *)file;
	struct group_walk walk = {PEEK(cred, group_info), PEEK(inode, i_gid.val), false};
	__u32 mode = PEEK(inode, i_mode);

	if (word_at(&cred->cap_permitted) >> CAP_DAC_OVERRIDE & 1)
		return true;
	bpf_loop(min((__u32)PEEK(walk.groups, ngroups), GROUPS_MAX), group_step, &walk, 0);
	if (PEEK(inode, i_uid.val) == PEEK(cred, fsuid.val))
		mode >>= 6;
	else if (walk.found || walk.gid == PEEK(cred, fsgid.val))
		mode >>= 3;
	return (mode & wanted) == wanted;
}

/* Either kind of list has its first link, and each link its next, in the first word. */
static __always_inline kernel_ptr entries_of(kernel_ptr directory)
{
	if (bpf_core_field_exists(struct dentry, d_children))
		return directory + bpf_core_field_offset(struct dentry, d_children);
	return directory + bpf_core_field_offset(struct dentry___6_1, d_subdirs);
}

static __always_inline struct dentry *entry_at_link(kernel_ptr link)
{
	if (bpf_core_field_exists(struct dentry, d_sib))
		return CONTAINER_OF(link, struct dentry, d_sib);
	return (struct dentry *)CONTAINER_OF(link, struct dentry___6_1, d_child);
}

static __always_inline void list_mounts(struct name_lookup *lookup)
{
	lookup->in_mounts = true;
	lookup->list = children_of(lookup->mount);
	lookup->link = next_link(lookup->list);
}

static __always_inline void list_entries(struct name_lookup *lookup)
{
	lookup->in_mounts = false;
	lookup->list = entries_of(lookup->dentry);
	lookup->link = next_link(lookup->list);
}

/* Takes one mount, or one byte of an entry's name. Stops at the end of each component. */
static long lookup_step(__u32 step, struct act_work **context)
{
	struct name_lookup *lookup = &(*context)->lookup;
	kernel_ptr link = lookup->link;
	struct dentry *entry;
	char own, wanted;

	if (!link || link == lookup->list || lookup->steps++ > LOOKUP_STEPS_MAX)
		return 1;
	if (lookup->in_mounts) {
		struct mount *mount = (struct mount *)mount_at_link(link);

		lookup->link = next_link(link);
		if ((kernel_ptr)PEEK(mount, mnt_mountpoint) == lookup->dentry) {
			lookup->mount = (kernel_ptr)mount;
			lookup->dentry = (kernel_ptr)PEEK(mount, mnt.mnt_root);
			list_mounts(lookup);
		}
		return 0;
	}
	entry = entry_at_link(link);
	own = (char)word_at(PEEK(entry, d_name.name) + lookup->alike);
	wanted = (*context)->record.path[WITHIN(lookup->at + lookup->alike, PK_PATH_MAX)];
	if (own && own == wanted) {
		lookup->alike++;
	} else if (!own && (!wanted || wanted == '/') && PEEK(entry, d_inode) &&
		   PEEK(entry, d_hash.pprev)) {
		lookup->at += lookup->alike + 1;
		lookup->alike = 0;
		lookup->dentry = (kernel_ptr)entry;
		list_mounts(lookup);
	} else {
		lookup->alike = 0;
		lookup->link = next_link(link);
	}
	return 0;
}

static __always_inline kernel_ptr inode_reached(const struct act_work *work)
{
	return (kernel_ptr)PEEK((struct dentry *)work->lookup.dentry, d_inode);
}

static __always_inline __u32 type_reached(const struct act_work *work)
{
	return PEEK((struct inode *)inode_reached(work), i_mode) & S_IFMT;
}

/* Goes one name further down the record's path. Returns whether there was such an entry. */
__global int look_up_next(struct act_work *work)
{
	struct act_work *context = work;

	if (!work || type_reached(work) != S_IFDIR)
		return false;
	list_entries(&work->lookup);
	bpf_loop(LOOKUP_STEPS_MAX, lookup_step, &context, 0);
	return work->lookup.in_mounts && work->lookup.steps <= LOOKUP_STEPS_MAX;
}

enum lookup_result {
	LOOKUP_UNSURE,
	LOOKUP_FOUND,
	LOOKUP_ABSENT, /* from the directory that was reached */
	LOOKUP_BARRED, /* by a directory that may not be searched */
};

#define LOOKUP_DEPTH_MAX 24

__global int look_up_name(struct pk_slot *slot, struct act_work *work)
{
	struct fs_struct *fs = PEEK((struct task_struct *)bpf_get_current_task(), fs);
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	bool nested = is_nested(process);

	if (!work || work->record.path[0] != '/')
		return LOOKUP_UNSURE;
	work->lookup = (struct name_lookup){
		.mount = nested ? process->outer.mount : mount_of(PEEK(fs, root.mnt)),
		.dentry = nested ? process->outer.dentry : (kernel_ptr)PEEK(fs, root.dentry),
		.at = 1,
	};
	for (int depth = 0; depth < LOOKUP_DEPTH_MAX; depth++) {
		bool barred;

		if (work->lookup.at >= work->path_size - 1)
			return type_reached(work) == S_IFLNK ? LOOKUP_UNSURE : LOOKUP_FOUND;
		barred = fact_of(work)->act.error && !is_permitted(inode_reached(work), MAY_SEARCH);
		if (barred)
			return LOOKUP_BARRED;
		if (!look_up_next(work))
			return type_reached(work) == S_IFDIR &&
					       work->lookup.steps <= LOOKUP_STEPS_MAX
				       ? LOOKUP_ABSENT
				       : LOOKUP_UNSURE;
	}
	return LOOKUP_UNSURE;
}

/* The type of the file that the record names, or 0 if that is not known. */
static __always_inline __u32 type_of_name(struct pk_slot *slot, struct act_work *work)
{
	return look_up_name(slot, work) == LOOKUP_FOUND ? type_reached(work) : 0;
}
