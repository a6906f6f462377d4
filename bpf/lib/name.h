/*
 * A call that failed, or that changed a directory, leaves the hook at sys_exit no file: only the
 * name that it was given. That is resolved here by its text alone, so no symlink is followed.
 */
#pragma once

#include "bpf/lib/act.h"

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

/*
 * Puts the name's absolute path in the record, and returns whether it could. work->cursor becomes
 * a directory that the name is certainly below, or 0.
 */
__global int resolve_name(struct act_work *work, int dir, __u64 user_text)
{
	struct fs_struct *fs = (struct fs_struct *)address_of(bpf_get_current_task_btf()->fs);
	struct act_work *context = work;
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
		len = (__u64)path_build(&work->path, work->cursor,
					(kernel_ptr)BPF_CORE_READ(start, mnt));
		if (!work->cursor || !work->path.complete)
			return false;
		len = AT_MOST(len, PK_PATH_MAX);
		bpf_probe_read_kernel(work->name.text, (__u32)len, path_text(&work->path));
		work->name.text[WITHIN(len - 1, PK_PATH_MAX)] = '/';
	}
	size = bpf_probe_read_user_str(&work->name.text[len], PK_PATH_MAX, (void *)user_text);
	if (size <= 0)
		return false;

	work->name.len = work->name.end = (__u32)(len + (__u64)size - 1);
	work->name.skip = work->name.climbs = work->name.last_len = 0;
	path_begin(&work->path);
	work->path.complete = size < PK_PATH_MAX;
	bpf_loop(work->name.len, name_step, &context, 0);
	path_finish(&work->path);

	if (work->name.climbs)
		work->cursor = 0;
	record_path(work);
	return true;
}

static __always_inline kernel_ptr last_component(struct act_work *work)
{
	return address_of(work->record.path) + work->path_size - 1 - work->name.last_len;
}
