#include "daemon/own_files.h"

#include <fcntl.h>

#include "sensor/own.h"

/* Not the state directory as a whole, which may hold what is none of ours. */
int pk_daemon_own_files(const struct pk_daemon *daemon, struct pk_error *error)
{
	static const char *const state[] = {"journal",	  "cursors",	"lock",
					    PK_SAVED_DIR, "start-gate", PK_CONTROL_SOCKET};
	struct pk_sensor *sensor = daemon->env->sensor;
	const char *const others[] = {daemon->state.pins.data, daemon->config->policy_dir,
				      daemon->config->file};
	int r = 0;

	pk_own_anew(sensor);
	for (size_t i = 0; r == 0 && i < daemon->policies.count; i++)
		r = pk_own_policy(sensor, daemon->policies.items[i].policy);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(others); i++)
		r = others[i] ? pk_own_file(sensor, AT_FDCWD, others[i]) : 0;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(state); i++)
		r = pk_own_file(sensor, daemon->state.dir, state[i]);
	r = r ?: pk_own_no_others(sensor);
	return r < 0 ? pk_fail_errno(error, r, "cannot guard our own files") : 0;
}
