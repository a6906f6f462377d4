#include "sandbox/links.h"

#include "base/fs.h"

void pk_linking_begin(struct pk_linking *linking, const struct pk_sandbox *sandbox,
		      struct pk_policy *policy)
{
	uint64_t since = PK_LOAD(pk_slot_whole(sandbox->slot)->since);

	*linking = (struct pk_linking){
		.policy = pk_policy_ref(policy),
		.known = pk_policy_ref(sandbox->binding.policy),
		.believed_until = (since ?: pk_clock_now()) + pk_clock_offset() - PK_TIMESTAMP_LAG,
		.known_is_final = sandbox->now.learnt.view != PK_VIEW_UNSEEN,
	};
}

int pk_linking_resolve(struct pk_linking *linking, int root)
{
	struct pk_resolution how = {root, linking->believed_until, NULL, &linking->known->links,
				    linking->known_is_final};
	__autobuf struct pk_buf json = {};
	struct pk_policy *resolved;
	struct pk_error error;
	int r;

	/* What was found in our view says nothing of another root. */
	if (!how.known_is_final && root >= 0 && !pk_fs_is_at(root, AT_FDCWD, "/"))
		how.known = NULL;
	r = pk_resolve(linking->policy, &how, &json);
	if (r >= 0)
		r = pk_policy_with_links(linking->policy, json.data, &resolved, &error);
	if (r < 0)
		return r;
	pk_policy_unref(PK_TAKE(linking->policy, resolved));
	linking->is_done = true;
	return 0;
}

int pk_linking_install(struct pk_linking *linking, const struct pk_sandbox_env *env,
		       struct pk_binding *binding)
{
	struct pk_binding made = {.policy = pk_policy_ref(linking->policy)};
	struct pk_error error;
	int r = pk_binding_install(&made, env, &error);

	if (r == 0)
		pk_binding_set(binding, &made);
	pk_binding_release(&made);
	return r;
}

void pk_linking_release(struct pk_linking *linking)
{
	pk_policy_unrefp(&linking->policy);
	pk_policy_unrefp(&linking->known);
}

int pk_links_restore(struct pk_sandbox *sandbox, const char *saved)
{
	__cleanup(pk_linking_release) struct pk_linking linking = {};
	struct pk_error error;
	int r = pk_policy_with_links(sandbox->binding.policy, saved, &linking.policy, &error);

	if (r < 0 || linking.policy == sandbox->binding.policy)
		return r;
	return pk_linking_install(&linking, sandbox->env, &sandbox->binding);
}
