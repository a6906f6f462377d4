/* Keeps a harness's files, such as its policies and reports, from all its sandboxes' calls. */
#pragma once

#include "launch/session.h"

/* Tells the daemon of the request's paths, and covers them in each that has its namespaces. */
int pk_hide_everywhere(struct pk_session *session, struct pk_error *error);
/* Covers, in the namespaces of one init, all that any sandbox of the same owner hides. */
int pk_hide_all_in(struct pk_session *session, int init, struct pk_error *error);
/* The same for a list of paths. */
int pk_hide_in(const struct pk_session *session, int init, const cJSON *paths,
	       struct pk_error *error);
