/* The path of a kernel file, as the current task sees it. A tracepoint may not use bpf_d_path(). */
#pragma once

#include "bpf/lib/common.h"

#define COMPONENT_MAX 256
#define PATH_STEPS_MAX (PK_PATH_MAX / 2 + 64)

/* A walk over a tree of mounts, for nesting.h and name.h. */
struct mount_search {
	kernel_ptr mount, link; /* where it has got to: a mount, and one of its children */
	kernel_ptr filesystem, dentry;
	kernel_ptr best;
	__u32 distance; /* of the best */
	__u32 matched;
	__u32 steps; /* of the paths that have been built since it began */
	__u32 finished;
};

/* The text grows backwards from PK_PATH_MAX. The room after that only reassures the verifier. */
struct path_builder {
	kernel_ptr dentry, mount, root_dentry, root_mount;
	struct mount_search search;
	__u32 start;
	__u16 complete;
	__u16 doubtful; /* the sandbox may have made it up, so it must not pass for complete */
	char text[PK_PATH_MAX + COMPONENT_MAX];
};

static __always_inline kernel_ptr mount_of(struct vfsmount *mnt)
{
	return (kernel_ptr)mnt - bpf_core_field_offset(struct mount, mnt);
}

static __always_inline void path_begin(struct path_builder *path)
{
	path->complete = false;
	path->start = PK_PATH_MAX - 1;
	path->text[PK_PATH_MAX - 1] = '\0';
}

static __always_inline bool path_prepend_text(struct path_builder *path, const void *name,
					      __u64 len)
{
	/* Leaves room for the slash, and for the dots that mark a cut. */
	if (path->start < len + 4)
		return false;
	path->start -= (__u32)len + 1;
	path->text[WITHIN(path->start, PK_PATH_MAX)] = '/';
	bpf_probe_read_kernel(&path->text[WITHIN(path->start + 1, PK_PATH_MAX)],
			      (__u32)WITHIN(len, COMPONENT_MAX), name);
	return true;
}

static __always_inline bool path_prepend(struct path_builder *path, struct dentry *dentry)
{
	const void *name = BPF_CORE_READ(dentry, d_name.name);

	return path_prepend_text(path, name,
				 WITHIN(BPF_CORE_READ(dentry, d_name.len), COMPONENT_MAX));
}

static __always_inline void path_finish(struct path_builder *path)
{
	if (!path->complete) {
		for (int i = 0; i < 3; i++)
			path->text[WITHIN(--path->start, PK_PATH_MAX)] = '.';
	} else if (path->start == PK_PATH_MAX - 1) {
		path->text[WITHIN(--path->start, PK_PATH_MAX)] = '/';
	}
}

static long path_step(__u32 step, struct path_builder **context)
{
	struct path_builder *path = *context;
	struct dentry *dentry = (struct dentry *)path->dentry;
	struct mount *mount = (struct mount *)path->mount;
	struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

	if (path->dentry == path->root_dentry && path->mount == path->root_mount)
		goto complete;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		path->mount = (kernel_ptr)BPF_CORE_READ(mount, mnt_parent);
		if (path->mount == (kernel_ptr)mount)
			goto complete;
		path->dentry = (kernel_ptr)BPF_CORE_READ(mount, mnt_mountpoint);
		return 0;
	}
	if (dentry == parent) {
		/* A memfd has a name, but no directory. */
		if (step == 0)
			path_prepend(path, dentry);
		goto complete;
	}
	path->dentry = (kernel_ptr)parent;
	return !path_prepend(path, dentry);

complete:
	path->complete = true;
	return 1;
}

/*
 * Leaves the path at text + start, and returns its size with the NUL. One that is not complete
 * begins with "...", so that its tail cannot pass for an absolute path. Wants the mount and the
 * root set.
 */
__global int path_walk(struct path_builder *path, kernel_ptr dentry)
{
	struct path_builder *context = path;

	if (!path)
		return 0;
	path->dentry = dentry;
	path_begin(path);
	path->search.steps += (__u32)bpf_loop(PATH_STEPS_MAX, path_step, &context, 0);
	path->complete &= !path->doubtful;
	path_finish(path);
	return PK_PATH_MAX - (int)path->start;
}

__global int path_take_own_view(struct path_builder *path, kernel_ptr vfsmount)
{
	struct fs_struct *fs = PEEK((struct task_struct *)bpf_get_current_task(), fs);

	if (!path)
		return 0;
	path->mount = mount_of((struct vfsmount *)vfsmount);
	path->root_dentry = (kernel_ptr)PEEK(fs, root.dentry);
	path->root_mount = mount_of(PEEK(fs, root.mnt));
	path->doubtful = false;
	return 0;
}

static __always_inline int path_build(struct path_builder *path, kernel_ptr dentry,
				      kernel_ptr vfsmount)
{
	path_take_own_view(path, vfsmount);
	return path_walk(path, dentry);
}

static __always_inline char *path_text(struct path_builder *path)
{
	return &path->text[WITHIN(path->start, PK_PATH_MAX)];
}
