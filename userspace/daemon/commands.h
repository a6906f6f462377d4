/* An operator's requests about one sandbox, which each has a "name" for. */
#pragma once

#include "daemon/requested.h"

#define PK_OPERATOR_RULE "operator"

/* The sandbox that a request names, if it is that user's to use. */
int pk_commands_find(struct pk_daemon *daemon, const cJSON *request, struct pk_sandbox **sandbox,
		     struct pk_error *error);
/* As pk_requested_find(), with better words for a sandbox that is not on request. */
int pk_commands_find_requested(struct pk_daemon *daemon, const cJSON *request,
			       struct pk_requested **requested, struct pk_error *error);
/* The one sandbox that goes by this name or id, or NULL. */
struct pk_sandbox *pk_commands_lookup(struct pk_daemon *daemon, const char *name);
/* Whether some sandbox has just this name. */
bool pk_commands_is_taken(struct pk_daemon *daemon, const char *name);

/* Answers with its row. With "settled", not while it is being killed. */
pk_request_fn pk_request_renew;
/* These take a "reason" too, and give the sandbox's row of `ps`. */
pk_request_fn pk_request_kill, pk_request_freeze, pk_request_thaw;
/* Gives the report. If the sandbox is gone: null, or false while the journal has yet to say so. */
pk_request_fn pk_request_report;
