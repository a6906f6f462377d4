/* Denials as entries of the report's `denied`, with those that are alike folded into one. */
#pragma once

#include "feed/scan.h"

/* The spans are borrowed from the line. */
struct pk_summary_entry {
	struct pk_span line;
	uint64_t key;
	uint64_t count;
};

/* A zeroed one is empty. The oldest entry comes first. */
struct pk_summary {
	struct pk_buf entries;
};

void pk_summary_add(struct pk_summary *summary, struct pk_span line);
void pk_summary_release(struct pk_summary *summary);

static inline size_t pk_summary_count(const struct pk_summary *summary)
{
	return summary->entries.len / sizeof(struct pk_summary_entry);
}

static inline struct pk_summary_entry *pk_summary_at(const struct pk_summary *summary, size_t index)
{
	return (struct pk_summary_entry *)summary->entries.data + index;
}

/* One line for a terminal, such as "connect 192.0.2.7:443 by curl, 3 times: ...", with no newline.
 */
void pk_summary_describe(const struct pk_summary_entry *entry, struct pk_buf *out);
/* A JSON object. A string of more than `text_max` bytes loses its middle. */
void pk_summary_write(const struct pk_summary_entry *entry, size_t text_max, struct pk_buf *out);
