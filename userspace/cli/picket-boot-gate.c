/* Puts a start gate in force with no daemon, for a node whose daemon is a pod and so comes late. */
#include "cli/cli.h"
#include "container/gate_dir.h"
#include "container/messages.h"
#include "daemon/gate_link.h"
#include "daemon/state.h"

#define PAUSE (20 * PK_MSEC)

static int await_gate(const char *state_dir, struct pk_error *error)
{
	for (uint64_t waited = 0; waited < 2 * PK_START_PATIENCE; waited += PAUSE) {
		__autobuf struct pk_buf runtimes = {};

		if (pk_gate_dir_read_runtimes(state_dir, &runtimes) == 0)
			return 0;
		usleep(PAUSE / PK_USEC);
	}
	return pk_fail(error, -ETIMEDOUT, "the start gate did not come into force");
}

static int hold_starts(const char *file, struct pk_error *error)
{
	__cleanup(pk_config_release) struct pk_daemon_config config = {.state_dir = PK_STATE_DIR};
	__cleanup(pk_state_dir_close) struct pk_state_dir state = PK_STATE_DIR_CLOSED;
	struct pk_gate_link *link = NULL;
	int r;

	pk_container_settings_init(&config.containers);
	r = pk_config_load(file, &config, error);
	if (r < 0)
		return r;
	if (!config.containers.enabled)
		return pk_fail(error, -EINVAL, "%s has no \"containers\"", file);
	r = pk_state_dir_open(config.state_dir, &state, error);
	/* A daemon is running, and has a gate of its own. */
	if (r == -EBUSY)
		return 0;
	r = r ?: pk_gate_link_open(&config, &link, error);
	if (r < 0)
		return r;
	pk_gate_link_commit(link, &config);
	r = await_gate(config.state_dir, error);
	pk_gate_link_close(link);
	return r;
}

int main(int argc, char **argv)
{
	struct pk_error error = {"usage: picket-boot-gate CONFIG"};

	if (argc == 2 && hold_starts(argv[1], &error) == 0)
		return EXIT_SUCCESS;
	pk_log("%s", error.text);
	return EXIT_FAILURE;
}
