/* All the policies that a config offers. They are read together, so that a reload is atomic. */
#pragma once

#include "daemon/config.h"
#include "monitor/monitor.h"

/* During a reload the kernel holds two sets. */
#define PK_POLICY_SET_MAX (PK_POLICIES_MAX / 2 - 8)

/* The first is the config's `policy`. The others are there for containers to name. */
struct pk_policy_set {
	struct pk_policy *policies[PK_POLICY_SET_MAX];
	struct pk_binding *bindings[PK_POLICY_SET_MAX];
	size_t count;
};

/* Needs no root, and touches nothing. */
int pk_policy_set_load(const struct pk_daemon_config *config, struct pk_policy_set *set,
		       struct pk_error *error);
/* Installs in the kernel each that is not there already, unchanged. */
int pk_policy_set_bind(struct pk_policy_set *set, struct pk_monitor *monitor,
		       struct pk_error *error);
/* Unbinds whatever is neither in the set nor some sandbox's. */
void pk_policy_set_prune(const struct pk_policy_set *set, struct pk_monitor *monitor);
void pk_policy_set_release(struct pk_policy_set *set);

/* NULL if there is none of that name. No name at all stands for the first. */
struct pk_binding *pk_policy_set_find(const struct pk_policy_set *set, const char *name);
