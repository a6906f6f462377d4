#include "feed/told.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/hash.h"
#include "feed/layout.h"

#define LOCK_TRIES 200
#define LOCK_PAUSE_USEC 5000

uint64_t pk_told_hash(const char *id)
{
	return id ? pk_hash_keyed((const uint64_t[2]){}, id, strlen(id)) | 1 : 0;
}

static const struct pk_told_start *start_of(const struct pk_told *told, uint64_t tool_use)
{
	for (uint64_t age = 1; tool_use && age <= PK_TOLD_KEPT; age++) {
		const struct pk_told_start *start =
			&told->starts[(told->start_count - age) % PK_TOLD_KEPT];

		if (start->tool_use == tool_use)
			return start;
	}
	return NULL;
}

void pk_told_begin(struct pk_told *told, struct pk_told_start start)
{
	told->starts[told->start_count++ % PK_TOLD_KEPT] = start;
}

struct pk_told_range pk_told_range_of(const struct pk_told *told, struct pk_told_start end)
{
	const struct pk_told_start *start = start_of(told, end.tool_use);
	struct pk_told_range range = {.to = end.line};

	/* An agent that lives in one call has no part in what the others are denied. */
	if (start)
		return (struct pk_told_range){start->line, end.line,
					      start->call == end.call ? end.call : 0};
	for (size_t i = 0; i < PK_TOLD_KEPT; i++)
		range.from = MAX(range.from, told->ranges[i].to);
	return range;
}

bool pk_told_range_has(const struct pk_told_range *range, uint64_t line, uint64_t call)
{
	return line >= range->from && line < range->to &&
	       (!range->call || !call || range->call == call);
}

bool pk_told_has(const struct pk_told *told, uint64_t line, uint64_t call)
{
	for (size_t i = 0; i < PK_TOLD_KEPT; i++)
		if (pk_told_range_has(&told->ranges[i], line, call))
			return true;
	return false;
}

void pk_told_add(struct pk_told *told, struct pk_told_range range)
{
	if (range.from < range.to)
		told->ranges[told->range_count++ % PK_TOLD_KEPT] = range;
}

/* No list of files forbids what a sandbox makes in /dev/shm and opens to read and write. */
int pk_told_load(const char *feed_id, struct pk_told *told)
{
	__autobuf struct pk_buf path = {};
	__autoclose int fd = -1;
	struct stat info;

	pk_buf_printf(&path, PK_FEED_TOLD_PREFIX "%s", feed_id);
	fd = open(pk_buf_str(&path), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (fd < 0 || fstat(fd, &info) < 0)
		return -errno;
	if (!S_ISREG(info.st_mode) || info.st_uid != geteuid() || info.st_nlink != 1)
		return -EPERM;
	for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
			return -errno;
		usleep(LOCK_PAUSE_USEC);
	}
	if (read(fd, told, sizeof(*told)) != sizeof(*told))
		*told = (struct pk_told){};
	return TAKE_FD(fd);
}

int pk_told_save(int fd, const struct pk_told *told)
{
	ssize_t written = pwrite(fd, told, sizeof(*told), 0);

	if (written < 0)
		return -errno;
	return written == sizeof(*told) ? 0 : -ENOSPC;
}
