/* All the policies that a config offers. They are read together, so that a reload is atomic. */
#pragma once

#include "daemon/config.h"
#include "sandbox/binding.h"

/* The first is the config's `policy`. The others are there for containers to name. */
struct pk_policy_set {
	struct pk_binding *items; /* with no tables until they are bound */
	size_t count;
};

/* Needs no root, and touches nothing. */
int pk_policy_set_load(const struct pk_daemon_config *config, struct pk_policy_set *set,
		       struct pk_error *error);
void pk_policy_set_log_warnings(const struct pk_policy_set *set);
/* Installs in the kernel each that is not there already. It blocks. */
int pk_policy_set_bind(struct pk_policy_set *set, const struct pk_sandbox_env *env,
		       struct pk_error *error);
void pk_policy_set_release(struct pk_policy_set *set);

/* NULL if there is none of that name. No name at all stands for the first. */
const struct pk_binding *pk_policy_set_find(const struct pk_policy_set *set, const char *name);
