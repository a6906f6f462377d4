#include "container/runtimes.h"

#include <glob.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/hold.h"

static const struct pk_runtime *find(const struct pk_buf *list, const struct pk_runtime *wanted)
{
	pk_runtime_for_each(runtime, list)
		if (runtime->device == wanted->device && runtime->inode == wanted->inode &&
		    (runtime->inode || pk_streq(runtime->path, wanted->path)))
			return runtime;
	return NULL;
}

/* Of the files that are not there, only one that was named outright is worth a mention. */
static void mark(int hold, int root, const char *path, bool named, struct pk_buf *found)
{
	__autoclose int file = root < 0 ? root : pk_fs_find_file(root, path);
	struct pk_runtime runtime = {.error = MIN(file, 0)};
	struct stat info;

	pk_text_copy(runtime.path, sizeof(runtime.path),
		     path + (pk_text_after(path, "//") != NULL));
	if (file >= 0 && fstat(file, &info) == 0) {
		runtime.device = info.st_dev;
		runtime.inode = info.st_ino;
	}
	if (file >= 0)
		runtime.error = hold < 0 ? hold : pk_hold_mark(hold, file, true);
	if ((named || (file != -ENOENT && file != -ENOTDIR)) && !find(found, &runtime))
		pk_buf_append(found, &runtime, sizeof(runtime));
}

static void mark_all(int hold, int root, const struct pk_container_settings *settings,
		     struct pk_buf *found)
{
	for (size_t i = 0; i < settings->runtimes.count; i++) {
		const char *given = settings->runtimes.items[i];
		__autobuf struct pk_buf pattern = {};
		glob_t paths = {};

		pk_buf_printf(&pattern, "%s/%s", settings->host_root, given);
		/* A plain name goes unchecked: a symlink on the way must be followed in `root`. */
		if (pattern.failed ||
		    glob(pattern.data, GLOB_BRACE | GLOB_NOMAGIC, NULL, &paths) == GLOB_NOSPACE)
			found->failed = true;
		for (size_t j = 0; j < paths.gl_pathc; j++)
			mark(hold, root,
			     pk_text_after(paths.gl_pathv[j], settings->host_root) ?: "",
			     !strpbrk(given, "{*?["), found);
		globfree(&paths);
	}
}

/* A mark that stays holds a runtime that is no longer wanted, which does no harm. */
static void unmark(int hold, int root, const struct pk_runtime *runtime)
{
	__autoclose int file = pk_fs_find_file(root, runtime->path);
	struct stat info;

	if (fstat(file, &info) == 0 && info.st_dev == runtime->device &&
	    info.st_ino == runtime->inode)
		pk_hold_mark(hold, file, false);
}

int pk_runtimes_mark(int hold, const struct pk_container_settings *settings, struct pk_buf *known)
{
	__autoclose int root = open(settings->host_root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__autobuf struct pk_buf found = {};
	bool changed;

	/* Not as ENOENT, which would pass for a host with no runtime. */
	mark_all(hold, root < 0 ? -EBADF : root, settings, &found);
	if (found.failed)
		return -ENOMEM;
	changed = found.len != known->len;
	pk_runtime_for_each(runtime, &found) {
		const struct pk_runtime *before = find(known, runtime);

		runtime->news = !before || before->error != runtime->error;
		changed |= runtime->news;
	}
	pk_runtime_for_each(runtime, known)
		if (!find(&found, runtime))
			unmark(hold, root, runtime);
	found = PK_TAKE(*known, found);
	return changed;
}
