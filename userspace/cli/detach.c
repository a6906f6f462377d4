#include "cli/cli.h"
#include "container/gate_dir.h"
#include "daemon/state.h"
#include "sensor/pins.h"

static int detach_main(const struct pk_args *args)
{
	__cleanup(pk_state_dir_close) struct pk_state_dir state = PK_STATE_DIR_CLOSED;
	const char *path = pk_args_state_dir(args);
	struct pk_error error;

	if (geteuid() != 0) {
		pk_log("detaching needs root: run picket with sudo");
		return PK_EXIT_FAILED;
	}
	if (access(path, F_OK) < 0 && errno == ENOENT)
		return PK_EXIT_OK;
	if (pk_state_dir_open(path, &state, &error) < 0 || pk_gate_dir_end(path, &error) < 0 ||
	    pk_pins_detach(state.pins.data, &error) < 0)
		return pk_cli_failed(&error);
	return PK_EXIT_OK;
}

const struct pk_command pk_command_detach = {
	.name = "detach",
	.summary = "Remove the programs and the start gate that a stopped daemon left",
	.details = "Its sandboxes run on, and containers start, unwatched. The journal stays.",
	.options = (const struct pk_option[]){PK_OPTION_STATE_DIR, {}},
	.main = detach_main,
};
