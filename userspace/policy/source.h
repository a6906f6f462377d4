/* From a policy's name or file to one document, with all that it extends merged in. */
#pragma once

#include "policy/read.h"

#define PK_EXTENDS_MAX 16

/* A bare name may be a file in the working directory too, but only for root. */
int pk_source_open(struct pk_doc_reader *reader, const char *source,
		   const struct pk_policy_options *options, struct pk_node **document);
/* Lays `over`, which is used up, over `base`, with rules matched by their ids. */
int pk_source_merge(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *over);
/* Without `from_files`, the document may extend only a shipped policy. */
int pk_source_flatten(struct pk_doc_reader *reader, struct pk_node *document, bool from_files,
		      struct pk_node **merged);
