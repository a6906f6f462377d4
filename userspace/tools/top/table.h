/* What `picket top` knows of the live sandboxes, and the order in which it lists them. */
#pragma once

#include "journal/record.h"

struct pk_row {
	const cJSON *json;
	double cores;	     /* CPU used since the last look; negative at the first */
	double fullness;     /* of the limit that it is nearest to; negative if it has none */
	const char *nearest; /* that limit's key */

	double rank; /* the sort's keys, in this order */
	const char *word;
	int direction;
};

struct pk_column {
	const char *title;
	const char *name; /* for --sort */
	int width;	  /* 0 for a share of what the others leave */
	bool is_text;
	void (*write)(const struct pk_row *row, const char *path, struct pk_buf *out);
	const char *path;
};

/* Ends with a zeroed row. */
extern const struct pk_column pk_columns[];

/* A zeroed one is empty. */
struct pk_table {
	cJSON *sandboxes;
	uint64_t time;
	struct pk_row *all; /* by id */
	size_t total;

	const struct pk_column *sort;
	bool reversed;
	char filter[64];
	struct pk_row *rows; /* those that pass the filter, in order */
	size_t count;
};

/* Takes over the daemon's answer to `ps`, which may be NULL. */
void pk_table_update(struct pk_table *table, cJSON *sandboxes, uint64_t now);
/* After a change of the sort or of the filter. */
void pk_table_arrange(struct pk_table *table);
const struct pk_row *pk_table_find(const struct pk_table *table, const char *id);
void pk_table_release(struct pk_table *table);

/* A key of `usage`, without its unit. */
void pk_resource_label(const char *key, struct pk_buf *out);
