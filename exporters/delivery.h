/* Carries the journal to one sink, in a thread of its own: in order, and at least once. */
#pragma once

#include "exporters/lib/worker.h"
#include "journal/reader.h"

struct pk_delivery {
	struct pk_worker worker;
	struct pk_sink *sink;
	bool once; /* finish at the end of the journal, or at the first failure */

	struct pk_reader *reader;
	int cursor_file;

	/* The batch: its pieces, and a struct batch_entry for each. */
	struct pk_buf pieces;
	struct pk_buf entries;
	size_t window; /* the most records to send at once, after a collector took fewer */
};

/* A delivery that is zeroed but for `sink`, which it then owns, may be opened or released. */
int pk_delivery_open(struct pk_delivery *delivery, int journal, int cursors,
		     struct pk_error *error);
void pk_delivery_release(struct pk_delivery *delivery);
