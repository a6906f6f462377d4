#include "base/fs.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/text.h"

int pk_fs_read_fd(int fd, size_t max, struct pk_buf *out)
{
	const size_t chunk = 16384;
	size_t start = out->len;

	for (;;) {
		char *room = pk_buf_reserve(out, chunk);
		ssize_t n;

		if (!room)
			return -ENOMEM;
		n = TEMP_FAILURE_RETRY(read(fd, room, chunk));
		if (n <= 0)
			return n ? -errno : 0;
		pk_buf_truncate(out, out->len + (size_t)n);
		if (out->len - start > max)
			return -EFBIG;
	}
}

int pk_fs_read(int dir, const char *path, size_t max, struct pk_buf *out)
{
	__autoclose int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : pk_fs_read_fd(fd, max, out);
}

int pk_fs_read_small(int dir, const char *path, char *text, size_t size)
{
	__autoclose int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	ssize_t n;

	text[0] = '\0';
	if (fd < 0)
		return -errno;
	n = read(fd, text, size - 1);
	if (n < 0)
		return -errno;
	text[n] = '\0';
	return (int)n;
}

int pk_fs_write_all(int fd, const void *data, size_t len)
{
	const char *next = data;

	while (len) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, next, len));

		if (n < 0)
			return -errno;
		next += n;
		len -= (size_t)n;
	}
	return 0;
}

int pk_fs_replace(int dir, const char *name, const char *draft, const struct pk_buf *content)
{
	__autoclose int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : pk_fs_write_all(fd, content->data, content->len);

	/* A rename over the old file would make ext4 write the new one out at once. */
	if (r == 0 && renameat2(dir, draft, dir, name, RENAME_EXCHANGE) < 0 &&
	    renameat(dir, draft, dir, name) < 0)
		r = -errno;
	unlinkat(dir, draft, 0);
	return r;
}

int pk_fs_write_text(int dir, const char *path, const char *text)
{
	__autoclose int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : pk_fs_write_all(fd, text, strlen(text));
}

bool pk_fs_is_at(int fd, int dir, const char *path)
{
	struct stat a, b;

	return fstat(fd, &a) == 0 && fstatat(dir, path, &b, 0) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

bool pk_fs_same_file(int fd, const char *path)
{
	__autoclose int held = fd;

	return pk_fs_is_at(held, AT_FDCWD, path);
}

int pk_fs_make_dirs(const char *path, mode_t mode)
{
	__autofree char *copy = strdup(path);

	if (!copy)
		return -ENOMEM;
	for (char *slash = strchr(copy + !!*copy, '/'); slash; slash = strchr(slash + 1, '/')) {
		if (!slash[strspn(slash, "/")])
			break;
		*slash = '\0';
		if (mkdir(copy, 0755) < 0 && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return mkdir(copy, mode) < 0 && errno != EEXIST ? -errno : 0;
}

DIR *pk_fs_list(int dir, const char *path)
{
	__autoclose int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		TAKE_FD(fd);
	return listing;
}

struct dirent *pk_fs_next(DIR *listing)
{
	struct dirent *entry;

	do
		entry = readdir(listing);
	while (entry && (pk_streq(entry->d_name, ".") || pk_streq(entry->d_name, "..")));
	return entry;
}

int pk_fs_find_file(int root, const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	__autoclose int file = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	struct stat info;

	if (file < 0 || fstat(file, &info) < 0)
		return -errno;
	return S_ISREG(info.st_mode) ? TAKE_FD(file) : -EINVAL;
}

int pk_fs_reopen(int file, int flags)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	fd = open(path, flags | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}
