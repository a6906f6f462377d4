/*
 * Sandboxes within the sandbox. In a user namespace of its own, any process can mount and chroot,
 * and so give any file any path. Paths are therefore built in the view that it had before.
 */
#pragma once

#include "bpf/lib/inode.h"
#include "bpf/lib/path.h"
#include "bpf/lib/sandbox.h"

#define MOUNT_STEPS_MAX 32768 /* two for each mount */
#define MOUNT_ROOT_DEPTH_MAX 64

static __always_inline struct user_namespace *users_of(struct task_struct *task)
{
	return PEEK(PEEK(task, cred), user_ns);
}

static __always_inline struct user_namespace *current_users(void)
{
	return users_of((struct task_struct *)bpf_get_current_task());
}

static __always_inline bool is_below(const struct pk_outer_view *outer,
				     struct user_namespace *users)
{
	return outer->mount && (__u32)PEEK(users, level) > outer->level;
}

/* `process` is the current one, or NULL. */
static __always_inline bool is_nested(const struct pk_wire_process *process)
{
	return process && is_below(&process->outer, current_users());
}

/* Takes the task's present view for the one that it was given. */
__global int note_outer_view(struct pk_outer_view *outer, kernel_ptr of_task)
{
	struct task_struct *task = (struct task_struct *)of_task;
	struct fs_struct *fs = PEEK(task, fs);

	if (!outer)
		return 0;
	outer->mount = mount_of(PEEK(fs, root.mnt));
	outer->dentry = (kernel_ptr)PEEK(fs, root.dentry);
	outer->mounts = (kernel_ptr)PEEK((struct mount *)outer->mount, mnt_ns);
	outer->level = (__u32)PEEK(users_of(task), level);
	outer->own_users = 0;
	return 0;
}

/* The root directory of the current task, or the one that it had outside its nested sandbox. */
static __always_inline struct dentry *outer_root(const struct pk_slot *slot)
{
	struct pk_wire_process *process = process_in(slot, current_pid());

	if (process && is_nested(process))
		return (struct dentry *)process->outer.dentry;
	return PEEK(PEEK((struct task_struct *)bpf_get_current_task(), fs), root.dentry);
}

/* Whoever serves a filesystem chooses its files' times, so those of a nested one prove nothing. */
__global int is_fresh(struct pk_slot *slot, kernel_ptr of_inode)
{
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	struct inode *inode = (struct inode *)of_inode;

	if (!slot || (process && is_below(&process->outer, PEEK(PEEK(inode, i_sb), s_user_ns))))
		return true;
	return is_since_start(slot, INODE_TIME(inode, ctime));
}

static __always_inline kernel_ptr children_of(kernel_ptr mount)
{
	return mount + bpf_core_field_offset(struct mount, mnt_mounts);
}

static __always_inline kernel_ptr next_link(kernel_ptr link)
{
	return (kernel_ptr)PEEK((struct list_head *)link, next);
}

static __always_inline kernel_ptr mount_at_link(kernel_ptr link)
{
	return (kernel_ptr)CONTAINER_OF(link, struct mount, mnt_child);
}

/* How many directories lie from one down to another, or -1. */
__global int depth_below(kernel_ptr above, kernel_ptr dentry)
{
	for (int depth = 0; depth < MOUNT_ROOT_DEPTH_MAX; depth++) {
		kernel_ptr parent = (kernel_ptr)PEEK((struct dentry *)dentry, d_parent);

		if (dentry == above)
			return depth;
		if (dentry == parent)
			break;
		dentry = parent;
	}
	return -1;
}

/* Goes through the outer mounts, depth first. Returns whether there can be no better one. */
static __always_inline bool consider_mount(struct path_builder *path)
{
	struct mount_search *search = &path->search;
	struct mount *mount = (struct mount *)search->mount;
	__u32 depth;

	search->link = next_link(children_of(search->mount));
	if ((kernel_ptr)PEEK(mount, mnt.mnt_sb) != search->filesystem)
		return false;
	depth = (__u32)depth_below((kernel_ptr)PEEK(mount, mnt.mnt_root), search->dentry);
	if (depth < search->distance) {
		search->distance = depth;
		search->best = search->mount;
	}
	return !depth;
}

static long outer_mount_step(__u32 step, struct path_builder **context)
{
	struct path_builder *path = *context;
	struct mount_search *search = &path->search;
	struct mount *mount = (struct mount *)search->mount;

	if (step && search->link == children_of(search->mount)) {
		search->link = (kernel_ptr)PEEK(mount, mnt_child.next);
		search->mount = (kernel_ptr)PEEK(mount, mnt_parent);
		return (kernel_ptr)mount == path->root_mount;
	}
	if (step)
		search->mount = mount_at_link(search->link);
	return consider_mount(path) || !search->link;
}

enum whereabouts {
	ALSO_OUTSIDE,
	ONLY_INSIDE, /* on a filesystem that a nested sandbox made for itself */
};

/*
 * As path_take_own_view(), with the outer mount that shows the same directory. If there is none,
 * as for an overlay, which can show any directory, the path will not be complete.
 */
__global int path_take_outer_view(struct pk_slot *slot, struct path_builder *path,
				  kernel_ptr vfsmount)
{
	struct pk_wire_process *process = slot ? process_in(slot, current_pid()) : NULL;
	struct mount *mount = (struct mount *)mount_of((struct vfsmount *)vfsmount);
	struct mnt_namespace *mounts = PEEK(mount, mnt_ns);
	struct super_block *filesystem = PEEK(mount, mnt.mnt_sb);
	struct path_builder *context = path;
	bool nested = is_nested(process);

	path_take_own_view(path, vfsmount);
	/* A process can reach a nested sandbox's mounts from outside it, and detached ones. */
	if (!process || !path || !process->outer.mount || (long)mounts == MNT_NS_INTERNAL ||
	    (!nested && mounts && !is_below(&process->outer, PEEK(mounts, user_ns))))
		return ALSO_OUTSIDE;

	if (is_below(&process->outer, PEEK(filesystem, s_user_ns))) {
		unsigned long magic = PEEK(filesystem, s_magic);

		path->doubtful = !is_kernel_interface(magic) && magic != CGROUP2_SUPER_MAGIC;
		return path->doubtful && magic != OVERLAYFS_SUPER_MAGIC ? ONLY_INSIDE
									: ALSO_OUTSIDE;
	}

	path->search = (struct mount_search){
		.mount = nested ? process->outer.mount : path->root_mount,
		.filesystem = (kernel_ptr)filesystem,
		.dentry = (kernel_ptr)PEEK(mount, mnt.mnt_root),
		.distance = ~0U,
	};
	path->root_mount = path->search.mount;
	if (nested)
		path->root_dentry = process->outer.dentry;
	/* The outer mounts go with the last process that has them. */
	if (!nested ||
	    (kernel_ptr)PEEK((struct mount *)path->root_mount, mnt_ns) == process->outer.mounts)
		bpf_loop(MOUNT_STEPS_MAX, outer_mount_step, &context, 0);
	path->doubtful = !path->search.best;
	path->mount = path->search.best ?: path->mount;
	return ALSO_OUTSIDE;
}

static __always_inline int outer_path_build(struct pk_slot *slot, struct path_builder *path,
					    struct file *file)
{
	path_take_outer_view(slot, path, (kernel_ptr)BPF_CORE_READ(file, f_path.mnt));
	return path_walk(path, (kernel_ptr)BPF_CORE_READ(file, f_path.dentry));
}
