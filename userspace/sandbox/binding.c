#include "sandbox/binding.h"

#include "base/text.h"

int pk_binding_offer(struct pk_binding *binding, const struct pk_sandbox_env *env,
		     struct pk_error *error)
{
	int r = pk_tables_get(env->sensor, binding->policy, &env->resolv, &binding->tables);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot install the policy %s in the kernel",
				     binding->policy->name);
	return 0;
}

int pk_binding_require_hooks(const struct pk_binding *binding, const struct pk_sandbox_env *env,
			     struct pk_error *error)
{
	int r = pk_tables_require_hooks(env->sensor, binding->tables);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot hook the calls that the policy %s names",
				     binding->policy->name);
	return 0;
}

int pk_binding_install(struct pk_binding *binding, const struct pk_sandbox_env *env,
		       struct pk_error *error)
{
	return pk_binding_offer(binding, env, error)
		       ?: pk_binding_require_hooks(binding, env, error);
}

void pk_binding_set(struct pk_binding *binding, const struct pk_binding *to)
{
	struct pk_binding copy = {pk_policy_ref(to->policy), pk_tables_ref(to->tables)};

	pk_binding_release(binding);
	*binding = copy;
}

void pk_binding_release(struct pk_binding *binding)
{
	pk_policy_unrefp(&binding->policy);
	pk_tables_unref(binding->tables);
	*binding = (struct pk_binding){};
}

bool pk_binding_equal(const struct pk_binding *a, const struct pk_binding *b)
{
	return pk_streq(pk_policy_as_written(a->policy)->json,
			pk_policy_as_written(b->policy)->json) &&
	       pk_streq(a->policy->name, b->policy->name);
}
