/* All that the journal has to say of one verdict, put in order for a person to read. */
#pragma once

#include "base/error.h"
#include "journal/record.h"

/* Of a longer section, a list shows the start and this many of the last steps. */
#define PK_STEPS_SHOWN 24

/* Something that happened: a record, or an item of the verdict's evidence. */
struct pk_timeline_step {
	uint64_t time;
	enum pk_record_type type;
	const cJSON *json;
};

/* The steps of one call, or those that were in none. */
struct pk_step_section {
	const cJSON *call; /* or NULL */
	const struct pk_timeline_step *steps;
	size_t count;
};

struct pk_tree_node {
	const cJSON *process;
	size_t depth;
	bool offender;
	size_t twins; /* siblings that ran the same command, and are not listed */
};

struct pk_explanation {
	cJSON *verdict;
	uint64_t seq;
	uint64_t time;
	enum pk_record_type type;

	/* The sandbox's other records. Of a long run, the start and the latest part. */
	cJSON *records;
	uint64_t omitted;

	struct pk_timeline_step *steps; /* oldest first */
	size_t step_count;
	struct pk_timeline_step *listed;  /* the same steps, with each section's together */
	struct pk_step_section *sections; /* as they began, but the verdict's is last */
	size_t section_count;
	size_t calls_omitted;	   /* earlier ones, in which no rule fired */
	struct pk_tree_node *tree; /* each process before its children */
	size_t node_count;
};

/*
 * `id` is a verdict's, or the start of one; or a sandbox's name or id, which stands for its latest
 * kill, or failing that its latest verdict. With a `call`, only verdicts in that call count.
 * `explanation` starts zeroed, and is released in any case.
 */
int pk_explain_find(int journal, const char *id, const char *call,
		    struct pk_explanation *explanation, struct pk_error *error);
void pk_explanation_release(struct pk_explanation *explanation);

/* Fills in `listed` and `sections` from the steps. */
int pk_explain_build_sections(struct pk_explanation *explanation);
/* Fills in `tree` from the verdict and the steps. */
int pk_explain_build_tree(struct pk_explanation *explanation);

/* These append one line that is inert in a terminal, or nothing if there is nothing to say. */
void pk_explain_headline(const struct pk_explanation *explanation, struct pk_buf *out);
void pk_explain_heading(const struct pk_explanation *explanation,
			const struct pk_step_section *section, struct pk_buf *out);
void pk_explain_node(const struct pk_tree_node *node, struct pk_buf *out);
void pk_explain_offset(const struct pk_explanation *explanation, uint64_t time, struct pk_buf *out);

struct pk_explain_fact {
	const char *label;
	void (*write)(const struct pk_explanation *explanation, const char *path,
		      struct pk_buf *out);
	const char *path;
};

/* Ends with a zeroed row. */
extern const struct pk_explain_fact pk_explain_facts[];

void pk_explain_write_text(const struct pk_explanation *explanation, struct pk_buf *out);
void pk_explain_write_json(const struct pk_explanation *explanation, struct pk_buf *out);
void pk_explain_write_page(const struct pk_explanation *explanation, struct pk_buf *out);

/* A run of like steps, which a list shows as one. */
struct pk_step_group {
	const struct pk_timeline_step *first;
	const struct pk_timeline_step *last;
	size_t skipped; /* steps left out before it */
};

/* Moves `group`, which starts zeroed, to the next one. */
bool pk_explain_next(const struct pk_step_section *section, struct pk_step_group *group);
/* What the group says, with its repeats, its points and the score after it. */
void pk_explain_group(const struct pk_step_group *group, struct pk_buf *out);
