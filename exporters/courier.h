/* Carries the journal to one sink, in a thread of its own: in order, and at least once. */
#pragma once

#include "exporters/worker.h"
#include "journal/reader.h"

struct pk_courier {
	struct pk_worker worker;
	struct pk_sink *sink;
	bool once; /* finish at the end of the journal, or at the first failure */

	struct pk_reader *reader;
	int cursor_file;

	/* The batch in hand: its pieces, and a struct pk_parcel for each. */
	struct pk_buf pieces;
	struct pk_buf parcels;
	size_t window; /* the most records to send at once, after a collector took fewer */
};

/* A courier that is zeroed but for `sink`, which it then owns, may be opened or released. */
int pk_courier_open(struct pk_courier *courier, int journal, int cursors, struct pk_error *error);
void pk_courier_release(struct pk_courier *courier);

/* Opens a file of the cursors' directory, and makes sure that no other exporter uses it. */
int pk_cursor_file_open(int cursors, const char *name, struct pk_error *error);
