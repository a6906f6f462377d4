#include "journal/archive.h"

#include <stdio.h>

#include "base/fs.h"

static int begin(struct pk_packer *packer, int dir, uint64_t active)
{
	__cleanup(pk_segments_release) struct pk_segments list = {};
	__autoclose int in = -1;
	__autoclose int out = -1;
	char name[PK_SEGMENT_NAME];
	size_t i = 0;
	int r = pk_segments_list(dir, &list);

	if (r < 0)
		return r;
	while (i < list.count && list.items[i].packed)
		i++;
	if (i == list.count || list.items[i].first >= active)
		return 0;

	in = openat(dir, pk_segment_name(list.items[i], name), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (in < 0)
		return -errno;
	out = pk_segment_create(dir, PK_SEGMENT_SCRATCH, O_WRONLY | O_TRUNC);
	if (out < 0)
		return out;
	packer->out = gzdopen(out, "wb3");
	if (!packer->out)
		return -ENOMEM;
	packer->in = TAKE_FD(in);
	packer->out_fd = TAKE_FD(out);
	packer->first = list.items[i].first;
	return 1;
}

/* The plain form goes only once the packed one is safe on the disk. */
static int finish(struct pk_packer *packer, int dir)
{
	char packed[PK_SEGMENT_NAME];
	char plain[PK_SEGMENT_NAME];

	pk_segment_name((struct pk_segment){packer->first, true}, packed);
	pk_segment_name((struct pk_segment){packer->first, false}, plain);

	/* Retention may have taken the segment meanwhile. */
	if (faccessat(dir, plain, F_OK, 0) < 0)
		return 0;
	if (gzflush(packer->out, Z_FINISH) != Z_OK)
		return -EIO;
	if (fdatasync(packer->out_fd) < 0 || renameat(dir, PK_SEGMENT_SCRATCH, dir, packed) < 0 ||
	    fsync(dir) < 0 || unlinkat(dir, plain, 0) < 0)
		return -errno;
	return 0;
}

/* Returns how many bytes it packed, or 0 once the segment is done. */
static ssize_t pack_chunk(struct pk_packer *packer, int dir)
{
	char chunk[32768];
	ssize_t n = read(packer->in, chunk, sizeof(chunk));

	if (n <= 0)
		return n ? -errno : finish(packer, dir);
	return gzwrite(packer->out, chunk, (unsigned int)n) == n ? n : -EIO;
}

int pk_packer_step(struct pk_packer *packer, int dir, uint64_t active, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t n = packer->out ? 1 : begin(packer, dir, active);

		if (n <= 0)
			return (int)n;
		n = pack_chunk(packer, dir);
		if (n <= 0)
			pk_packer_abort(packer, dir);
		if (n < 0)
			return (int)n;
		done += (size_t)n;
	}
	return 1;
}

void pk_packer_abort(struct pk_packer *packer, int dir)
{
	if (packer->out) {
		gzclose(TAKE_PTR(packer->out));
		pk_closep(&packer->in);
	}
	unlinkat(dir, PK_SEGMENT_SCRATCH, 0);
}

int pk_archive_trim(int dir, uint64_t active, uint64_t bytes)
{
	__cleanup(pk_segments_release) struct pk_segments list = {};
	char name[PK_SEGMENT_NAME];
	uint64_t total = 0;
	size_t doomed;
	int r = pk_segments_list(dir, &list);

	if (r < 0)
		return r;
	for (doomed = list.count; doomed > 0; doomed--) {
		struct pk_segment segment = list.items[doomed - 1];
		struct stat status;

		if (segment.first < active &&
		    fstatat(dir, pk_segment_name(segment, name), &status, 0) == 0)
			total += (uint64_t)status.st_size;
		if (total > bytes)
			break;
	}

	/* From the old end, so that what is left has no hole, wherever we are stopped. */
	for (size_t i = 0; i < doomed; i++)
		if (unlinkat(dir, pk_segment_name(list.items[i], name), 0) < 0 && errno != ENOENT)
			return -errno;
	return 0;
}
