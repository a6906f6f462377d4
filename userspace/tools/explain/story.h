/* All that the journal has to say of one verdict, put in order for a person to read. */
#pragma once

#include "base/error.h"
#include "journal/record.h"

/* Of a longer story, a list shows the start and this many of the last steps. */
#define PK_STEPS_SHOWN 24

/* Something that happened: a record, or an item of the verdict's evidence. */
struct pk_story_step {
	uint64_t time;
	enum pk_record_type type;
	const cJSON *json;
};

struct pk_branch {
	const cJSON *process;
	size_t depth;
	bool offender;
	size_t twins; /* siblings that ran the same command, and are not listed */
};

struct pk_story {
	cJSON *verdict;
	uint64_t seq;
	uint64_t time;
	enum pk_record_type type;

	/* The sandbox's other records. Of a long life, the start and the latest part. */
	cJSON *records;
	uint64_t omitted;

	struct pk_story_step *steps; /* oldest first */
	size_t step_count;
	struct pk_branch *tree; /* each process before its children */
	size_t branch_count;
};

/*
 * `id` is a verdict's, or the start of one; or a sandbox's name or id, which stands for its latest
 * kill, or failing that its latest verdict. `story` starts zeroed, and is released in any case.
 */
int pk_story_find(int journal, const char *id, struct pk_story *story, struct pk_error *error);
void pk_story_release(struct pk_story *story);

/* Fills in `tree` from the verdict and the steps. */
int pk_story_grow_tree(struct pk_story *story);

/* These append one line that is inert in a terminal, or nothing if there is nothing to say. */
void pk_story_headline(const struct pk_story *story, struct pk_buf *out);
void pk_story_branch(const struct pk_branch *branch, struct pk_buf *out);
void pk_story_offset(const struct pk_story *story, uint64_t time, struct pk_buf *out);

struct pk_story_fact {
	const char *label;
	void (*write)(const struct pk_story *story, const char *path, struct pk_buf *out);
	const char *path;
};

/* Ends with a zeroed row. */
extern const struct pk_story_fact pk_story_facts[];

void pk_story_write_text(const struct pk_story *story, struct pk_buf *out);
void pk_story_write_json(const struct pk_story *story, struct pk_buf *out);
void pk_story_write_page(const struct pk_story *story, struct pk_buf *out);

/* A run of like steps, which a list shows as one. */
struct pk_passage {
	const struct pk_story_step *first;
	const struct pk_story_step *last;
	size_t skipped; /* steps left out before it */
};

/* Moves `passage`, which starts zeroed, to the next one. */
bool pk_story_next(const struct pk_story *story, struct pk_passage *passage);
/* What the passage says, with its repeats, its points and the score after it. */
void pk_story_passage(const struct pk_passage *passage, struct pk_buf *out);
