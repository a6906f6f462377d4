#include "daemon/reload.h"

#include <utlist.h>

#include "base/text.h"
#include "daemon/containers.h"
#include "daemon/gate_link.h"
#include "monitor/rebind.h"

/* All that can go wrong does so here, before anything is in force. */
static int prepare(struct pk_daemon *daemon, struct pk_daemon_config *config,
		   struct pk_policy_set *set, struct pk_error *error)
{
	int r = daemon->source->read(daemon->source->context, config, error);
	const char *fixed = r < 0 ? NULL : pk_config_needs_restart(daemon->config, config);

	if (fixed)
		return pk_fail(error, -EINVAL, "a change of \"%s\" takes a restart", fixed);
	if (r == 0)
		r = pk_policy_set_load(config, set, error);
	return r < 0 ? r : pk_policy_set_bind(set, daemon->monitor, error);
}

static int move_sandboxes(struct pk_daemon *daemon)
{
	struct pk_binding *binding = pk_policy_set_find(&daemon->policies, NULL);
	struct pk_sandbox *sandbox;
	int moved = 0;

	pk_rebind_watches(daemon->monitor, binding);
	DL_FOREACH(daemon->monitor->sandboxes, sandbox) {
		binding = pk_containers_binding(daemon, sandbox);
		if (binding)
			moved += pk_rebind(sandbox, binding);
		else
			pk_log("the policy that %s names is not there, so it keeps the one it has",
			       sandbox->name);
	}
	return moved;
}

int pk_reload(struct pk_daemon *daemon, struct pk_error *error)
{
	__cleanup(pk_config_release) struct pk_daemon_config config = {};
	__cleanup(pk_policy_set_release) struct pk_policy_set set = {};
	struct pk_error cause;
	int r = prepare(daemon, &config, &set, &cause);

	if (r < 0) {
		pk_fail(error, r, "nothing was reloaded: %s", cause.text);
		pk_log("%s", error->text);
	} else {
		config = PK_TAKE(*daemon->config, config);
		set = PK_TAKE(daemon->policies, set);
		pk_cap_set(daemon->monitor, (uint32_t)daemon->config->kills_per_minute);
		r = move_sandboxes(daemon);
		if (daemon->start_gate)
			pk_gate_link_commit(daemon->start_gate, daemon->config);
		pk_log("reloaded; sandboxes whose policy changed: %d", r);
	}
	pk_policy_set_prune(&daemon->policies, daemon->monitor);
	if (r >= 0 && pk_daemon_own_files(daemon, &cause) < 0)
		pk_log("warning: %s", cause.text);
	return r;
}
