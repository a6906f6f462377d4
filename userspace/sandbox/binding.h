/* A policy, and its tables in the kernel. Each holder has a copy of its own. */
#pragma once

#include "sandbox/env.h"
#include "sensor/tables.h"

struct pk_binding {
	struct pk_policy *policy;
	struct pk_tables *tables;
};

/* Gives the policy its tables, shared with any equal one. It blocks, and suits a worker. */
int pk_binding_install(struct pk_binding *binding, const struct pk_sandbox_env *env,
		       struct pk_error *error);
/* Its two halves, so that a policy which no sandbox is under costs the host no hook. */
int pk_binding_offer(struct pk_binding *binding, const struct pk_sandbox_env *env,
		     struct pk_error *error);
int pk_binding_require_hooks(const struct pk_binding *binding, const struct pk_sandbox_env *env,
			     struct pk_error *error);
/* Both let go of what `binding` held, which may be nothing. */
void pk_binding_set(struct pk_binding *binding, const struct pk_binding *to);
void pk_binding_release(struct pk_binding *binding);
/* As their policies were written, whatever their names lead to. */
bool pk_binding_equal(const struct pk_binding *a, const struct pk_binding *b);
