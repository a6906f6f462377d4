#include "feed/store.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "feed/layout.h"

#define NEW_FILE ".new"
#define OMITTED_START "{\"" PK_FEED_OMITTED "\":"
/* A container that may mount can make its own feed writable, and put anything there. */
#define WARY (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Drops lines from the start until `room` is enough or one is left. Returns how many. */
static uint64_t drop_oldest(struct pk_buf *text, size_t room)
{
	const char *end = pk_buf_str(text) + text->len;
	const char *first = pk_buf_str(text), *newline;
	uint64_t dropped = 0;

	while ((size_t)(end - first) > room &&
	       (newline = memchr(first, '\n', (size_t)(end - first - 1)))) {
		first = newline + 1;
		dropped++;
	}
	if (dropped) {
		memmove(text->data, first, (size_t)(end - first));
		pk_buf_truncate(text, (size_t)(end - first));
	}
	return dropped;
}

void pk_feed_lines_add(struct pk_feed_lines *lines, const char *text, size_t len)
{
	pk_buf_append(&lines->text, text, len);
	if (lines->text.len > PK_FEED_MAX)
		lines->skipped += drop_oldest(&lines->text, PK_FEED_MAX / 2);
}

static int open_regular(int dir, const char *name, int flags)
{
	__autoclose int file = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat info;

	if (file < 0 || fstat(file, &info) < 0)
		return -errno;
	return S_ISREG(info.st_mode) ? pk_fs_reopen(file, flags | O_NONBLOCK) : -EINVAL;
}

static void read_id(int dir, char id[PK_FEED_ID_TEXT])
{
	__autoclose int fd = open_regular(dir, PK_FEED_ID_FILE, O_RDONLY);
	ssize_t len = fd < 0 ? 0 : read(fd, id, PK_FEED_ID_TEXT - 1);

	id[MAX(len, 0)] = '\0';
}

int pk_feed_store_replace(int dir, const char *name, const struct pk_buf *content, mode_t mode)
{
	__autoclose int fd = -1;
	int r;

	if (content->failed)
		return -ENOMEM;
	unlinkat(dir, NEW_FILE, 0);
	fd = openat(dir, NEW_FILE, O_WRONLY | O_CREAT | O_EXCL | WARY, mode);
	if (fd < 0)
		return -errno;
	r = fchmod(fd, mode) < 0 ? -errno : pk_fs_write_all(fd, content->data, content->len);
	/* A program cannot be run while it is open for writing. */
	pk_closep(&fd);
	if (r == 0 && renameat(dir, NEW_FILE, dir, name) < 0)
		r = -errno;
	if (r < 0)
		unlinkat(dir, NEW_FILE, 0);
	return r;
}

int pk_feed_store_directory(int parent, const char *name)
{
	__autoclose int dir = -1;
	bool made = mkdirat(parent, name, 0755) == 0;

	if (!made && errno != EEXIST)
		return -errno;
	dir = openat(parent, name, O_RDONLY | O_DIRECTORY | WARY);
	/* Whatever the umask is. */
	return dir < 0 || (made && fchmod(dir, 0755) < 0) ? -errno : TAKE_FD(dir);
}

static void remove_told(const char *id)
{
	char path[sizeof(PK_FEED_TOLD_PREFIX) + PK_FEED_ID_TEXT];

	snprintf(path, sizeof(path), PK_FEED_TOLD_PREFIX "%s", id);
	if (*id && !strchr(id, '/'))
		unlink(path);
}

int pk_feed_store_open(int parent, const char *name, const char *id)
{
	__autoclose int dir = pk_feed_store_directory(parent, name);
	__autobuf struct pk_buf text = {};
	char stored[PK_FEED_ID_TEXT];
	int r;

	if (dir < 0)
		return dir;
	read_id(dir, stored);
	if (pk_streq(stored, id) && faccessat(dir, PK_FEED_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return TAKE_FD(dir);

	remove_told(stored);
	r = pk_feed_store_replace(dir, PK_FEED_FILE, &text, 0444);
	pk_buf_puts(&text, id);
	r = r ?: pk_feed_store_replace(dir, PK_FEED_ID_FILE, &text, 0444);
	return r < 0 ? r : TAKE_FD(dir);
}

static uint64_t count_lines(const struct pk_buf *text)
{
	uint64_t count = 0;

	for (size_t i = 0; i < text->len; i++)
		count += text->data[i] == '\n';
	return count;
}

/* Reads the file, less the member that says how many lines came before it. Returns that number. */
static uint64_t read_kept(int file, struct pk_buf *kept)
{
	__autobuf struct pk_buf all = {};
	const char *number, *last;
	uint64_t omitted;
	char *rest;

	if (pk_fs_read_fd(file, 8 * (size_t)PK_FEED_MAX, &all) < 0)
		return 0;
	last = memrchr(pk_buf_str(&all), '\n', all.len);
	pk_buf_truncate(&all, last ? (size_t)(last + 1 - all.data) : 0);
	number = pk_text_after(pk_buf_str(&all), OMITTED_START);
	if (!number) {
		pk_buf_puts(kept, pk_buf_str(&all));
		return 0;
	}
	omitted = strtoull(number, &rest, 10);
	pk_buf_printf(kept, "{%s", rest + (*rest == ','));
	return omitted;
}

static int rewrite(int dir, int file, const struct pk_feed_lines *lines)
{
	__autobuf struct pk_buf kept = {};
	__autobuf struct pk_buf text = {};
	uint64_t omitted = read_kept(file, &kept);

	/* A line's number is its place in the file, so there can be no hole. */
	if (lines->skipped) {
		omitted += count_lines(&kept) + lines->skipped;
		pk_buf_reset(&kept);
	}
	pk_buf_append(&kept, lines->text.data, lines->text.len);
	if (kept.failed)
		return -ENOMEM;
	omitted += drop_oldest(&kept, PK_FEED_MAX / 2);
	if (omitted)
		pk_buf_printf(&text, OMITTED_START "%" PRIu64 ",", omitted);
	pk_buf_puts(&text, pk_buf_str(&kept) + !!omitted);
	return pk_feed_store_replace(dir, PK_FEED_FILE, &text, 0444);
}

int pk_feed_store_append(int dir, const struct pk_feed_lines *lines)
{
	__autoclose int file = -1;
	struct stat info;
	char last = '\n';
	int r;

	if (!lines->text.len)
		return 0;
	file = open_regular(dir, PK_FEED_FILE, O_RDWR | O_APPEND);
	if (file < 0 || fstat(file, &info) < 0)
		return file < 0 ? file : -errno;
	if (info.st_size && pread(file, &last, 1, info.st_size - 1) < 0)
		return -errno;
	if (last != '\n' || lines->skipped || (size_t)info.st_size + lines->text.len > PK_FEED_MAX)
		return rewrite(dir, file, lines);

	r = pk_fs_write_all(file, lines->text.data, lines->text.len);
	if (r < 0 && ftruncate(file, info.st_size) < 0)
		return -errno;
	return r;
}

int pk_feed_store_remove(int parent, const char *name)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(parent, name);
	char id[PK_FEED_ID_TEXT];
	struct dirent *entry;

	if (!listing)
		return errno == ENOENT ? 0 : -errno;
	read_id(dirfd(listing), id);
	remove_told(id);
	while ((entry = pk_fs_next(listing)))
		unlinkat(dirfd(listing), entry->d_name, 0);
	return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}
