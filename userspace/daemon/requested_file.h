/* The terms of a sandbox on request, and what is made from them. Each of these can block. */
#pragma once

#include "daemon/context.h"

/* For its recording, after the name of its file. */
#define PK_SPOOL_SUFFIX ".recording"

uint64_t pk_terms_cgroup_id(const cJSON *terms);
/* Puts `value` in the place of any member of that name. False if memory ran out. */
bool pk_terms_set(cJSON *terms, const char *key, cJSON *value);
/* The same, but both leave the terms alone if they are given NULL. */
bool pk_terms_copy(cJSON *terms, const char *key, const cJSON *value);
bool pk_terms_set_text(cJSON *terms, const char *key, const char *text);

/*
 * Compiles a policy for its owner, and installs it. It is `text`; or if that is NULL, the one
 * called terms.policy_name, which is the daemon's own where that is missing too.
 */
int pk_terms_bind(const struct pk_daemon *daemon, cJSON *terms, const char *text, const char *phase,
		  struct pk_binding *binding, struct pk_error *error);

int pk_terms_write(const struct pk_daemon *daemon, const cJSON *terms,
		   const struct pk_policy *policy, struct pk_error *error);
/* -ESTALE: it is from before the last boot. */
int pk_terms_read(const struct pk_daemon *daemon, const char *name, cJSON **terms,
		  struct pk_binding *binding, struct pk_error *error);
/* Removes its files, and the cgroups that were made for it, with the init of its namespaces. */
void pk_terms_remove(const struct pk_daemon *daemon, const cJSON *terms);

/* What a request had no room for: the JSON object in the file that its `details` names. */
int pk_request_details(const cJSON *request, cJSON **details, struct pk_error *error);
