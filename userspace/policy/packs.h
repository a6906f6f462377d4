/* Packs: shipped rules and watched sets, each named "PACK.SOMETHING", that a policy adds by name.
 */
#pragma once

#include "policy/read.h"

/*
 * Gives `base` the packs that `document` names and that it has not had, and leaves in `document`
 * only the record of all that are merged: "packs": {"merged": [...]}. That record takes nothing
 * when it is loaded, so a merged policy means the same to a picket with other packs.
 */
int pk_packs_take(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *document);
/* Whether pk_packs_take() could add anything. */
bool pk_packs_wanted(const struct pk_node *document);
/* Takes the rules and sets of the packs in `names` out of a merged document. */
void pk_packs_drop(struct pk_node *document, const struct pk_node *names);
/* Turns a null `files` in `over` into one that takes away all of `base`'s but its packs' sets. */
int pk_packs_keep_sets(struct pk_doc_reader *reader, const struct pk_node *base,
		       struct pk_node *over);

/* The list of the names of those that are merged into the document, or NULL. */
struct pk_node *pk_packs_merged(const struct pk_node *document);
/* Whether the name of a rule or a set is that of one of these packs'. `names` may be NULL. */
bool pk_packs_own(const struct pk_node *names, const char *name);
