/* The phases of a merged document, each of which is laid over the rest of it. */
#pragma once

#include "policy/read.h"

/*
 * Checks `phases` and `phase` as far as merging relies on it, and lists the names in the policy.
 * Of a policy's `keys`, a phase may have those from `of_a_phase` on.
 */
int pk_phases_read(struct pk_doc_reader *reader, const struct pk_node *source,
		   const struct pk_key *keys, const struct pk_key *of_a_phase);
/* Sets the document's `phase` to one that pk_phases_read() found, or to none. */
int pk_phases_choose(struct pk_doc_reader *reader, struct pk_node *source, const char *phase);
/* What holds in that phase, or in none. It may share its values with `source`, which is kept. */
int pk_phases_apply(struct pk_doc_reader *reader, const struct pk_node *source, const char *phase,
		    const struct pk_node **document);
/* Adds to network.allow, and to each phase's that replaces it, the entries that it lacks. */
int pk_phases_allow(struct pk_doc_reader *reader, struct pk_node *source,
		    const struct pk_strings *allow);
