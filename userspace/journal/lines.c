#include "journal/lines.h"

#include <string.h>

#include "journal/record.h"

#define CHUNK 65536U

int pk_lines_open(struct pk_lines *lines, int dir, uint64_t first)
{
	struct pk_segment segment = {.first = first};
	__autoclose int fd = pk_segment_open(dir, &segment);
	gzFile packed = NULL;

	if (fd < 0)
		return fd;
	if (segment.packed) {
		packed = gzdopen(fd, "rb");
		if (!packed)
			return -ENOMEM;
	}
	pk_lines_close(lines);
	lines->fd = TAKE_FD(fd);
	lines->packed = packed;
	return 0;
}

void pk_lines_close(struct pk_lines *lines)
{
	if (lines->packed)
		gzclose(lines->packed);
	else
		pk_closep(&lines->fd);
	pk_buf_release(&lines->buf);
	*lines = (struct pk_lines){.fd = -1};
}

/* Returns how much it added. A damaged archive just ends early: the jump in `seq` tells of it. */
static ssize_t fill(struct pk_lines *lines)
{
	struct pk_buf *buf = &lines->buf;
	size_t kept = buf->len - lines->used;
	char *room;
	ssize_t n;

	if (kept >= PK_RECORD_MAX) {
		lines->overlong = true;
		kept = 0;
	}
	if (kept)
		memmove(buf->data, buf->data + lines->used, kept);
	pk_buf_truncate(buf, kept);
	lines->used = 0;

	room = pk_buf_reserve(buf, CHUNK);
	if (!room)
		return -ENOMEM;
	if (lines->packed) {
		n = gzread(lines->packed, room, CHUNK);
		n = MAX(n, 0);
	} else {
		n = pread(lines->fd, room, CHUNK, lines->offset);
		if (n < 0)
			return -errno;
	}
	lines->offset += n;
	pk_buf_truncate(buf, kept + (size_t)n);
	return n;
}

/*
 * The writer cuts off a torn line and writes another in its place. So a part of a line is never
 * carried from one call to the next: it is read again.
 */
static void forget_partial(struct pk_lines *lines)
{
	if (lines->packed)
		return;
	lines->offset -= (off_t)(lines->buf.len - lines->used);
	lines->used = 0;
	pk_buf_reset(&lines->buf);
}

int pk_lines_next(struct pk_lines *lines, const char **line, size_t *len)
{
	if (lines->passed)
		return 0;
	for (bool fresh = false;;) {
		const char *start = pk_buf_str(&lines->buf) + lines->used;
		const char *end = memchr(start, '\n', lines->buf.len - lines->used);
		ssize_t n;

		if (end) {
			lines->used += (size_t)(end - start) + 1;
			if (PK_TAKE(lines->overlong, false))
				continue;
			*line = start;
			*len = (size_t)(end - start);
			return 1;
		}
		if (!PK_TAKE(fresh, true))
			forget_partial(lines);
		n = fill(lines);
		if (n <= 0)
			return (int)n;
	}
}
