/* `picket top`: its state, its keys and its screen. */
#pragma once

#include "tools/top/table.h"
#include "tools/top/tail.h"

struct pk_top {
	struct pk_table table;
	cJSON *status;
	struct pk_error trouble; /* why the daemon did not answer, or "" */
	int journal;		 /* may be -1 */
	struct pk_tail verdicts;

	char selected[64]; /* an id, so that the mark stays with its sandbox as the order changes */
	size_t position;
	size_t first; /* the first row on the screen */
	size_t page;  /* how many rows fit there */
	bool typing;  /* keys go to the filter */

	cJSON *opened; /* as it was last seen, or NULL for the list */
	struct pk_tail history;
};

/* Returns false for the key that quits. */
bool pk_top_press(struct pk_top *top, int key);
/* After the table has changed. */
void pk_top_settle(struct pk_top *top);
void pk_top_release(struct pk_top *top);

/* Takes over the terminal, until pk_screen_close(). */
int pk_screen_open(struct pk_error *error);
void pk_screen_close(void);
void pk_screen_draw(struct pk_top *top);
/* A key, or -1 if none came in time. */
int pk_screen_key(int milliseconds);
