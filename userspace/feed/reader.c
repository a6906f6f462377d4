#include "feed/reader.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"

#define POLL_USEC 5000

void pk_feed_find(const char *state_dir, struct pk_buf *path)
{
	const char *named = getenv(PK_FEED_VARIABLE);

	if (named && *named)
		pk_buf_puts(path, named);
	else if (state_dir)
		pk_buf_printf(path, "%s/" PK_GUEST_DIR "/" PK_GUEST_FEED "/" PK_FEED_FILE,
			      state_dir);
	else
		pk_buf_puts(path, PK_GUEST_FEED_PATH);
}

static int open_beside(const char *path, const char *name)
{
	__autobuf struct pk_buf other = {};

	pk_buf_printf(&other, "%.*s%s", (int)(pk_text_basename(path) - path), path, name);
	return open(pk_buf_str(&other), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* The first step may stand for a look at the ring that came before us. The second cannot. */
static bool await_pulse(const char *path)
{
	__autoclose int pulse = open_beside(path, "../" PK_GUEST_PULSE);
	uint64_t until = pk_clock_now() + PK_FEED_PATIENCE;
	uint8_t first = 0, now = 0;

	if (pulse < 0 || pread(pulse, &first, 1, 0) < 0)
		return false;
	do {
		usleep(POLL_USEC);
		if (pread(pulse, &now, 1, 0) == 1 && (uint8_t)(now - first) >= 2)
			return true;
	} while (pk_clock_now() < until);
	return false;
}

static void read_id(const char *path, char id[PK_FEED_ID_TEXT])
{
	__autoclose int fd = open_beside(path, PK_FEED_ID_FILE);
	ssize_t len = fd < 0 ? 0 : read(fd, id, PK_FEED_ID_TEXT - 1);

	id[MAX(len, 0)] = '\0';
	id[strspn(id, "0123456789abcdef")] = '\0';
}

int pk_feed_read(const char *path, struct pk_feed_copy *copy, struct pk_error *error)
{
	int r = access(path, R_OK) < 0 ? -errno : 0;

	if (r == 0) {
		copy->is_behind = !await_pulse(path);
		read_id(path, copy->id);
		r = pk_fs_read(AT_FDCWD, path, 8 * (size_t)PK_FEED_MAX, &copy->text);
	}
	if (r == -ENOENT)
		return pk_fail(error, r,
			       "there is no feed at %s: this works inside 'picket run', "
			       "'picket exec', and a watched container that mounts " PK_GUEST_PATH,
			       path);
	return r < 0 ? pk_fail_errno(error, r, "cannot read %s", path) : 0;
}

void pk_feed_copy_release(struct pk_feed_copy *copy)
{
	pk_buf_release(&copy->text);
}

uint64_t pk_feed_omitted(const struct pk_feed_copy *copy)
{
	return pk_scan_count(
		pk_scan_member((struct pk_span){copy->text.data, copy->text.len}, PK_FEED_OMITTED));
}

bool pk_feed_next(const struct pk_feed_copy *copy, struct pk_feed_cursor *cursor)
{
	const char *text = pk_buf_str(&copy->text), *newline;
	const char *start = cursor->line.data ? cursor->line.data + cursor->line.len + 1 : text;

	cursor->number = cursor->line.data ? cursor->number + 1 : pk_feed_omitted(copy);
	newline = memchr(start, '\n', copy->text.len - (size_t)(start - text));
	if (newline)
		cursor->line = (struct pk_span){start, (size_t)(newline - start)};
	return newline;
}
