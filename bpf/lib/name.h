/*
 * A call that failed, or that changed a directory, leaves the hook at sys_exit no file: only the
 * name that it was given. That is resolved here by its text alone, so no symlink is followed.
 */
#pragma once

#include "bpf/lib/act.h"

/* A nested sandbox can make any number of deep mounts. This bounds the steps of all their paths. */
#define DESCENT_STEPS_MAX 65536

/* Reads the text backwards, so that each ".." is met before the component that it undoes. */
static long name_step(__u32 step, struct act_work **context)
{
	struct given_name *name = &(*context)->name;
	struct path_builder *path = &(*context)->path;
	__u32 at = name->len - 1 - step;
	const char *component;
	__u64 len;

	if (name->text[WITHIN(at, NAME_TEXT_MAX)] != '/')
		return 0;
	component = &name->text[WITHIN(at + 1, NAME_TEXT_MAX)];
	len = WITHIN(name->end - at - 1, COMPONENT_MAX);
	name->end = at;

	if (!len || (len == 1 && component[0] == '.'))
		return 0;
	if (len == 2 && component[0] == '.' && component[1] == '.') {
		name->skip++;
		name->climbs = true;
	} else if (name->skip) {
		name->skip--;
	} else if (path_prepend_text(path, component, len)) {
		name->last_len = name->last_len ?: (__u32)len;
	} else {
		path->complete = false;
		return 1;
	}
	return 0;
}

/* Begins the text with the path that has just been built. Returns the length so far. */
static __always_inline __u64 begin_with_path(struct act_work *work)
{
	__u64 len = AT_MOST(PK_PATH_MAX - work->path.start, PK_PATH_MAX);

	bpf_probe_read_kernel(work->name.text, (__u32)len, path_text(&work->path));
	work->name.text[WITHIN(len - 1, PK_PATH_MAX)] = '/';
	return len;
}

__global int normalize_name(struct act_work *work, __u32 len, __u32 complete)
{
	struct act_work *context = work;

	if (!work)
		return 0;
	work->name.len = work->name.end = len;
	work->name.skip = work->name.climbs = work->name.last_len = 0;
	path_begin(&work->path);
	work->path.complete = !!complete;
	bpf_loop(len, name_step, &context, 0);
	path_finish(&work->path);
	record_path(work);
	return 0;
}

/*
 * Puts the name's absolute path in the record, and returns whether it could. work->cursor becomes
 * a directory that the name is certainly below, or 0.
 */
__global int resolve_name(struct act_work *work, int dir, __u64 user_text)
{
	struct fs_struct *fs = (struct fs_struct *)address_of(bpf_get_current_task_btf()->fs);
	struct path *start;
	char first = '\0';
	__u64 len = 0;
	long size;

	if (!work || bpf_probe_read_user(&first, 1, (void *)user_text) < 0)
		return false;
	work->cursor = 0;
	if (first != '/') {
		if (dir == AT_FDCWD)
			start = &fs->pwd;
		else
			start = &current_file((__u32)dir)->f_path;
		work->cursor = (kernel_ptr)BPF_CORE_READ(start, dentry);
		path_build(&work->path, work->cursor, (kernel_ptr)BPF_CORE_READ(start, mnt));
		if (!work->cursor || !work->path.complete)
			return false;
		len = begin_with_path(work);
	}
	size = read_user_string(&work->name.text[len], PK_PATH_MAX, (void *)user_text);
	if (size <= 0)
		return false;
	normalize_name(work, (__u32)(len + (__u64)size - 1), size < PK_PATH_MAX);
	if (work->name.climbs)
		work->cursor = 0;
	return true;
}

static long compare_step(__u32 i, struct act_work **context)
{
	struct act_work *work = *context;

	if (work->path.text[WITHIN(work->path.start + i, PK_PATH_MAX)] !=
	    work->record.path[WITHIN(i, PK_PATH_MAX)])
		return 1;
	work->name.end = i + 1;
	return 0;
}

/* Whether the record's path is, or is below, the one of `len` bytes that has just been built. */
__global int is_below_path(struct act_work *work, __u32 len)
{
	struct act_work *context = work;
	char next;

	if (!work)
		return false;
	next = work->record.path[WITHIN(len, PK_PATH_MAX)];
	if (len >= work->path_size || (next && next != '/'))
		return false;
	work->name.end = 0;
	bpf_loop(len, compare_step, &context, 0);
	return work->name.end == len;
}

static __always_inline kernel_ptr vfsmount_of(kernel_ptr mount)
{
	return mount + bpf_core_field_offset(struct mount, mnt);
}

/* Of the mounts on one, the path leads into that with the shortest path, and from there on down. */
static long descent_step(__u32 step, struct act_work **context)
{
	struct act_work *work = *context;
	struct mount_search *search = &work->path.search;
	kernel_ptr child = mount_at_link(search->link);
	__u32 len;

	if (search->link == children_of(search->mount)) {
		search->finished = !search->best;
		if (search->finished)
			return 1;
		search->mount = search->best;
		search->dentry = (kernel_ptr)PEEK((struct mount *)search->best, mnt.mnt_root);
		search->link = next_link(children_of(search->mount));
		search->matched = search->distance;
		search->best = 0;
		return 0;
	}
	search->link = next_link(search->link);
	len = (__u32)path_build(&work->path,
				(kernel_ptr)PEEK((struct mount *)child, mnt_mountpoint),
				vfsmount_of(search->mount)) -
	      1;
	/* A mount on top of the root is not the root. */
	if (len > 1 && (!search->best || len < search->distance) && is_below_path(work, len)) {
		search->best = child;
		search->distance = len;
	}
	return !search->link || search->steps > DESCENT_STEPS_MAX;
}

/* Turns a nested sandbox's name for a file into the outer one. Returns whether there is one. */
__global int name_outside(struct pk_slot *slot, struct act_work *work)
{
	struct act_work *context = work;
	struct mount_search *search;
	__u64 len, matched;
	bool finished;
	long size;

	if (!slot || !work || !is_nested(process_in(slot, current_pid())))
		return true;
	search = &work->path.search;
	path_take_own_view(&work->path, 0);
	*search = (struct mount_search){.mount = work->path.root_mount,
					.link = next_link(children_of(work->path.root_mount)),
					.dentry = work->path.root_dentry};
	bpf_loop(MOUNT_STEPS_MAX, descent_step, &context, 0);
	work->cursor = search->dentry;
	matched = WITHIN(search->matched, PK_PATH_MAX);
	finished = search->finished;

	if (path_take_outer_view(slot, &work->path, vfsmount_of(search->mount)) == ONLY_INSIDE &&
	    finished)
		return false;
	work->path.doubtful |= !finished;
	path_walk(&work->path, work->cursor);
	len = begin_with_path(work);
	size = bpf_probe_read_kernel_str(&work->name.text[len], PK_PATH_MAX,
					 &work->record.path[matched]);
	normalize_name(work, (__u32)(len + (__u64)max(size, 1) - 1),
		       work->path.complete && work->record.path[0] == '/');
	work->cursor = finished ? work->cursor : 0;
	return true;
}

static long component_step(__u32 i, struct act_work **context)
{
	struct act_work *work = *context;

	if (work->record.path[WITHIN(i, PK_PATH_MAX)] == '/')
		work->name_at = i + 1;
	return 0;
}

/* Finds the last component of the record's path. */
__global int split_path(struct act_work *work)
{
	struct act_work *context = work;

	if (!work)
		return 0;
	work->name_at = 0;
	bpf_loop(work->path_size, component_step, &context, 0);
	return 0;
}

static __always_inline kernel_ptr last_component(struct act_work *work)
{
	return address_of(work->record.path) + work->path_size - 1 - work->name.last_len;
}
