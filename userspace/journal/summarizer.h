/* Gives each archive its summary, be it new or left by an earlier release. */
#pragma once

#include "journal/lines.h"
#include "journal/summary.h"

/* A zeroed one is idle, and has yet to look at every archive. */
struct pk_summarizer {
	uint64_t done; /* this archive and the older ones need nothing more */
	bool busy;
	struct pk_lines lines;
	struct pk_archive_summary summary;
};

enum {
	PK_SUMMARIZER_IDLE,
	PK_SUMMARIZER_BUSY,
	PK_SUMMARIZER_WROTE, /* an archive has grown, and there may be more to do */
};

/* Reads about `bytes` more. It uses the packer's scratch file, so the packer must be idle. */
int pk_summarizer_step(struct pk_summarizer *summarizer, int dir, size_t bytes);
/* Gives up the work in hand. */
void pk_summarizer_abort(struct pk_summarizer *summarizer);
