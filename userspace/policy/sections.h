/* The readers of a policy's sections. Each is a row of the table in load.c. */
#pragma once

#include "policy/read.h"

pk_read_fn pk_read_links;	 /* struct pk_links */
pk_read_fn pk_read_files;	 /* struct pk_files */
pk_read_fn pk_read_expectations; /* struct pk_expectations */
pk_read_fn pk_read_limits;	 /* struct pk_limits */
pk_read_fn pk_read_dest;	 /* struct pk_dest */
pk_read_fn pk_read_dests;	 /* struct pk_dests */
pk_read_fn pk_read_allowed;	 /* struct pk_dests, with a warning for each that is too broad */
pk_read_fn pk_read_program;	 /* const char * */
pk_read_fn pk_read_kinds;	 /* uint32_t, with a bit for each kind of event */
pk_read_fn pk_read_stream;	 /* struct pk_stream_policy */

/* These take the policy itself. */
pk_read_fn pk_read_network;
pk_read_fn pk_read_exec;
pk_read_fn pk_read_tools;
pk_read_fn pk_read_rules;
pk_read_fn pk_read_score;

void pk_limits_lift(struct pk_limits *limits);
/* After the tools, and before the hosts. */
int pk_budgets_read(struct pk_doc_reader *reader, const struct pk_node *document);
/* Puts the clouds' own addresses before those of network.metadata. */
int pk_network_add_metadata(struct pk_doc_reader *reader);
/* Adds to each list the addresses of its names that need no DNS. */
int pk_network_add_hosts(struct pk_doc_reader *reader);
/* Notes that the policy names a program or a path, and finds what that leads to, or NULL. */
int pk_read_ask_link(struct pk_doc_reader *reader, enum pk_link_kind kind, const char *name,
		     bool only_denies, const struct pk_link **link);
