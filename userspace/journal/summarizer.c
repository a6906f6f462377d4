#include "journal/summarizer.h"

#include <stdio.h>
#include <sys/sendfile.h>

#include "base/fs.h"

/* The most archives to look at in one step, as records wait meanwhile. */
#define LOOKS_MAX 256

void pk_summarizer_abort(struct pk_summarizer *summarizer)
{
	if (PK_TAKE(summarizer->busy, false))
		pk_lines_close(&summarizer->lines);
	pk_archive_summary_release(&summarizer->summary);
}

static int begin(struct pk_summarizer *summarizer, int dir)
{
	__cleanup(pk_segments_release) struct pk_segments list = {};
	int r = pk_segments_list(dir, &list);

	for (size_t i = 0, looks = 0; r == 0 && i < list.count; i++) {
		uint64_t first = list.items[i].first;

		if (first <= summarizer->done)
			continue;
		if (!list.items[i].packed)
			break;
		if (looks++ == LOOKS_MAX)
			return PK_SUMMARIZER_BUSY;
		summarizer->lines = (struct pk_lines){.fd = -1};
		summarizer->summary = (struct pk_archive_summary){.first = first};
		summarizer->busy = pk_lines_open(&summarizer->lines, dir, first) == 0;
		if (summarizer->busy && summarizer->lines.packed &&
		    pk_archive_summary_read(summarizer->lines.fd, first, &summarizer->summary) < 0)
			return PK_SUMMARIZER_BUSY;
		pk_summarizer_abort(summarizer);
		summarizer->done = first;
	}
	return r;
}

static int copy_with_summary(int archive, struct pk_archive_summary *summary, int out)
{
	__autobuf struct pk_buf member = {};
	off_t size = 0;
	ssize_t n;
	int r;

	while ((n = sendfile(out, archive, &size, INT_MAX)) > 0)
		;
	if (n < 0)
		return -errno;
	pk_archive_summary_write(summary, (uint64_t)size, &member);
	r = member.failed ? -ENOMEM : pk_fs_write_all(out, member.data, member.len);
	return r == 0 && fdatasync(out) < 0 ? -errno : r;
}

/* A copy takes the archive's place, so that a crash leaves it either as it was or complete. */
static int replace(struct pk_summarizer *summarizer, int dir)
{
	__autoclose int out = pk_segment_create(dir, PK_SEGMENT_SCRATCH, O_WRONLY | O_TRUNC);
	int archive = summarizer->lines.fd;
	char name[PK_SEGMENT_NAME];
	int r = out < 0 ? out : copy_with_summary(archive, &summarizer->summary, out);

	pk_segment_name((struct pk_segment){summarizer->summary.first, true}, name);
	/* Retention may have taken it meanwhile. */
	if (r == 0 && pk_fs_is_at(archive, dir, name) &&
	    renameat(dir, PK_SEGMENT_SCRATCH, dir, name) < 0)
		r = -errno;
	unlinkat(dir, PK_SEGMENT_SCRATCH, 0);
	return r;
}

/* A damaged archive stays as it is: what followed it would be read as more of its data. */
static int finish(struct pk_summarizer *summarizer, int dir)
{
	gzFile packed = summarizer->lines.packed;
	int status;
	int r;

	gzerror(packed, &status);
	r = status == Z_OK && !gzdirect(packed) ? replace(summarizer, dir) : 0;
	if (r == 0)
		summarizer->done = summarizer->summary.first;
	return r ?: PK_SUMMARIZER_WROTE;
}

int pk_summarizer_step(struct pk_summarizer *summarizer, int dir, size_t bytes)
{
	if (!summarizer->busy)
		return begin(summarizer, dir);

	for (size_t done = 0, len = 0; done < bytes; done += len + 1) {
		__cleanup(pk_record_release) struct pk_record record = {};
		const char *line;
		int r = pk_lines_next(&summarizer->lines, &line, &len);

		if (r > 0)
			r = pk_record_parse(line, len, &record);
		else if (r == 0)
			r = finish(summarizer, dir);
		if (r == 0) {
			pk_archive_summary_add(&summarizer->summary, &record);
		} else if (r != -EBADMSG) {
			pk_summarizer_abort(summarizer);
			return r;
		}
	}
	return PK_SUMMARIZER_BUSY;
}
