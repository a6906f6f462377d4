#include "run/output.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"

#define SYMLINKS_MAX 16

/* A link is believed if it is root's, and nobody else could have moved it to where it is. */
static bool is_planted(int dir, const struct stat *link)
{
	struct stat parent;

	return link->st_uid != 0 || link->st_nlink > 1 || fstat(dir, &parent) < 0 ||
	       parent.st_uid != 0 ||
	       (parent.st_mode & (S_IWGRP | S_IWOTH) && !(parent.st_mode & S_ISVTX));
}

static bool is_procfs(int dir)
{
	struct statfs fs;

	return fstatfs(dir, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC;
}

/* Puts the target of the link just met in front of the rest of the path. */
static int splice_link(int dir, const char *name, const char *rest, struct pk_buf *path)
{
	struct pk_buf spliced = {};
	char target[PATH_MAX];
	ssize_t len = readlinkat(dir, name, target, sizeof(target));

	if (len < 0)
		return -errno;
	pk_buf_append(&spliced, target, (size_t)len);
	pk_buf_puts(&spliced, rest);
	pk_buf_release(path);
	*path = spliced;
	return path->failed ? -ENOMEM : 0;
}

/* Resolves all of the path but its last name, by hand. -ELOOP for a link that is not believed. */
static int find_directory(const char *given, struct pk_output *output)
{
	__autobuf struct pk_buf path = {};
	unsigned int links = 0;
	const char *rest;

	pk_buf_puts(&path, given);
	rest = pk_buf_str(&path);
	output->dir = open(".", O_PATH | O_CLOEXEC);

	for (bool fresh = true;;) {
		size_t len = strcspn(rest + strspn(rest, "/"), "/");
		struct stat info;
		int next;

		if (fresh && *rest == '/') {
			pk_closep(&output->dir);
			output->dir = open("/", O_PATH | O_CLOEXEC);
		}
		if (!len || len > NAME_MAX)
			return len ? -ENAMETOOLONG : -EISDIR;
		rest += strspn(rest, "/");
		*(char *)mempcpy(output->name, rest, len) = '\0';
		rest += len;

		fresh = fstatat(output->dir, output->name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
			S_ISLNK(info.st_mode);
		if (fresh && !*rest && is_procfs(output->dir))
			return 0;
		if (fresh) {
			if (is_planted(output->dir, &info) || ++links > SYMLINKS_MAX)
				return -ELOOP;
			next = splice_link(output->dir, output->name, rest, &path);
			if (next < 0)
				return next;
			rest = path.data;
			continue;
		}
		if (!*rest)
			return 0;

		next = openat(output->dir, output->name,
			      O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (next < 0)
			return -errno;
		pk_closep(&output->dir);
		output->dir = next;
	}
}

static int open_file(struct pk_output *output)
{
	/* A FIFO with no reader must not hang us. */
	const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	bool stream = is_procfs(output->dir);
	struct stat info;

	output->fd = openat(output->dir, output->name,
			    flags | (stream ? O_APPEND : O_CREAT | O_NOFOLLOW), 0644);
	if (output->fd < 0 || fstat(output->fd, &info) < 0 ||
	    fcntl(output->fd, F_SETFL, stream ? O_APPEND : 0) < 0)
		return -errno;
	if (stream || !S_ISREG(info.st_mode)) {
		pk_closep(&output->dir);
		return 0;
	}
	if (info.st_nlink > 1)
		return -ELOOP;
	return ftruncate(output->fd, 0) < 0 ? -errno : 0;
}

int pk_output_open(const char *path, struct pk_output *output, struct pk_error *error)
{
	int r = find_directory(path, output) ?: open_file(output);

	if (r == 0)
		return 0;
	pk_output_close(output);
	if (r == -ELOOP)
		return pk_fail(
			error, r,
			"refusing to write %s through a symlink or hard link that a sandbox could have planted",
			path);
	return pk_fail_errno(error, r, "cannot open %s", path);
}

static bool is_still_named(const struct pk_output *output)
{
	struct stat held, named;

	return fstat(output->fd, &held) == 0 &&
	       fstatat(output->dir, output->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	       held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

int pk_output_replace(struct pk_output *output, const void *data, size_t len)
{
	if (output->dir >= 0 && !is_still_named(output)) {
		pk_closep(&output->fd);
		if (unlinkat(output->dir, output->name, 0) < 0)
			unlinkat(output->dir, output->name, AT_REMOVEDIR);
		output->fd = openat(output->dir, output->name,
				    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
		if (output->fd < 0)
			return -errno;
	}
	if (output->dir >= 0 && ftruncate(output->fd, 0) < 0)
		return -errno;
	return pk_fs_write_all(output->fd, data, len);
}

int pk_output_keep(struct pk_output *output)
{
	__autoclose int written = -1;
	char path[32];
	ssize_t copied;
	int r;

	if (output->dir < 0 || is_still_named(output))
		return 0;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", output->fd);
	written = open(path, O_RDONLY | O_CLOEXEC);
	r = pk_output_replace(output, "", 0);
	if (r < 0)
		return r;
	do
		copied = sendfile(output->fd, written, NULL, INT_MAX);
	while (copied > 0);
	return copied < 0 ? -errno : 0;
}

void pk_output_close(struct pk_output *output)
{
	pk_closep(&output->fd);
	pk_closep(&output->dir);
}
