/* The "containers" section of the daemon's config: which containers to take, and where to look. */
#pragma once

#include "policy/read.h"

struct pk_label_patterns {
	const char *key;
	struct pk_strings values;
};

struct pk_selector_labels {
	struct pk_label_patterns *items;
	size_t count;
};

/* It matches if each list that is given has a pattern that does. */
struct pk_selector {
	struct pk_strings image;
	struct pk_strings name;
	struct pk_strings namespace;
	struct pk_selector_labels labels;
	const char *policy; /* or NULL, to leave that to the container's label */
};

struct pk_selectors {
	struct pk_selector *items;
	size_t count;
};

struct pk_container_settings {
	bool enabled;
	struct pk_selectors select;
	struct pk_strings labels;   /* patterns of those that records carry */
	struct pk_strings runtimes; /* patterns of the programs that start containers */
	const char *host_root;	    /* what those start from */
	const char *cgroup;	    /* where to look; NULL for the whole tree */
	uint64_t start_timeout;
	const char *json; /* the section as it was written, which reads to equal settings */
};

void pk_container_settings_init(struct pk_container_settings *settings);
/* Reads true, false or an object, over what pk_container_settings_init() set. */
pk_read_fn pk_container_settings_read;
/* Both steps, from the text of `json`. */
int pk_container_settings_parse(struct pk_arena *arena, const char *json,
				struct pk_container_settings *settings, struct pk_error *error);
