/* The program that serves the API, and starts the calls of sandboxes on request. */
#include <sys/prctl.h>

#include "api/socket.h"
#include "base/fs.h"
#include "base/title.h"
#include "cli/cli.h"
#include "daemon/config.h"
#include "daemon/state.h"
#include "host/priority.h"
#include "launch/listener.h"

static int serve(const struct pk_args *args, struct pk_daemon_config *config,
		 struct pk_error *error)
{
	const char *file = pk_args_value(args, "config", NULL);
	bool is_supervised = pk_args_has(args, "supervised");
	__autofree char *state_dir = NULL;
	__autoclose int dir = -1;
	gid_t group;
	int r = file ? pk_config_load(file, config, error) : 0;

	if (r == 0)
		r = pk_api_find_group(pk_args_value(args, "group", config->group), &group, error);
	if (r != 0)
		return r;
	config->state_dir = pk_args_value(args, "state-dir", config->state_dir);
	dir = pk_state_dir_make(config->state_dir, error);
	r = dir < 0 ? dir : is_supervised ? PK_API_LISTENER_FD : pk_api_listen(dir, error);
	if (r < 0)
		return r;
	state_dir = realpath(config->state_dir, NULL);
	if (!state_dir)
		return pk_fail_errno(error, -errno, "cannot find %s", config->state_dir);
	pk_priority_step_down();
	prctl(PR_SET_NAME, PK_API_HELPER);
	return pk_listener_run(state_dir, group, r, is_supervised ? PK_API_LIFELINE_FD : -1, error);
}

static int api_main(const struct pk_args *args)
{
	__cleanup(pk_config_release) struct pk_daemon_config config = {.state_dir = PK_STATE_DIR};
	struct pk_error error;

	pk_container_settings_init(&config.containers);
	return serve(args, &config, &error) < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

int main(int argc, char **argv)
{
	const struct pk_command command = {
		.name = "api",
		.summary = "Serve the API of a daemon that was started with --no-api",
		.options =
			(const struct pk_option[]){
				{"config", 0, "FILE",
				 "the daemon's, for its group and its directory"},
				{"group", 0, "G", "members of this group may use it, besides root"},
				PK_OPTION_STATE_DIR,
				{"supervised", 0, NULL,
				 "the daemon has started it, with the socket"},
				{},
			},
		.main = api_main,
	};

	argv = pk_title_take_arguments(argc, argv);
	return argv ? pk_cli_dispatch(&command, argc, argv) : PK_EXIT_FAILED;
}
