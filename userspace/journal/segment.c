#include "journal/segment.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"

#define DIGITS 20

static bool parse_name(const char *name, struct pk_segment *segment)
{
	if (strspn(name, "0123456789") != DIGITS)
		return false;
	segment->first = strtoull(name, NULL, 10);
	segment->packed = pk_streq(name + DIGITS, PK_SEGMENT_PACKED);
	return segment->first > 0 && segment->first <= INT64_MAX &&
	       (segment->packed || pk_streq(name + DIGITS, PK_SEGMENT_PLAIN));
}

static int compare(const void *left, const void *right)
{
	const struct pk_segment *a = left;
	const struct pk_segment *b = right;

	if (a->first != b->first)
		return a->first < b->first ? -1 : 1;
	return a->packed - b->packed;
}

int pk_segments_list(int dir, struct pk_segments *segments)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(dir, ".");
	__autobuf struct pk_buf found = {};
	struct pk_segment segment;
	struct dirent *entry;

	if (!listing)
		return -errno;
	while ((entry = pk_fs_next(listing)))
		if (parse_name(entry->d_name, &segment))
			pk_buf_append(&found, &segment, sizeof(segment));
	if (found.failed)
		return -ENOMEM;

	segments->count = found.len / sizeof(segment);
	segments->items = (void *)TAKE_PTR(found.data);
	if (segments->count)
		qsort(segments->items, segments->count, sizeof(segment), compare);
	return 0;
}

void pk_segments_release(struct pk_segments *segments)
{
	free(segments->items);
	*segments = (struct pk_segments){};
}

const char *pk_segment_name(struct pk_segment segment, char name[PK_SEGMENT_NAME])
{
	snprintf(name, PK_SEGMENT_NAME, "%0*" PRIu64 "%s", DIGITS, segment.first,
		 segment.packed ? PK_SEGMENT_PACKED : PK_SEGMENT_PLAIN);
	return name;
}

int pk_segment_open(int dir, struct pk_segment *segment)
{
	char name[PK_SEGMENT_NAME];

	/* The packed form appears before the plain one goes, so this order cannot miss both. */
	for (int packed = 0; packed <= 1; packed++) {
		int fd;

		segment->packed = packed;
		fd = openat(dir, pk_segment_name(*segment, name),
			    O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd >= 0 || errno != ENOENT)
			return fd < 0 ? -errno : fd;
	}
	return -ENOENT;
}

int pk_segment_create(int dir, const char *name, int flags)
{
	int fd = openat(dir, name, flags | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);

	if (fd < 0)
		return -errno;
	/* Whatever the umask: it is the directory's mode and group that choose the readers. */
	(void)fchmod(fd, 0644);
	return fd;
}
