#include "api/control.h"
#include "cli/cli.h"

static int reload_main(const struct pk_args *args)
{
	__autobuf struct pk_buf moved = {};
	struct pk_error error;

	if (pk_control_ask(pk_args_state_dir(args), "reload", NULL, &moved, &error) < 0)
		return pk_cli_failed(&error);
	printf("Reloaded. Sandboxes whose policy changed: %s\n", pk_buf_str(&moved));
	return PK_EXIT_OK;
}

const struct pk_command pk_command_reload = {
	.name = "reload",
	.summary = "Have the daemon read its config and its policies again",
	.details = "If any of them is broken, nothing changes. SIGHUP does the same.",
	.options = (const struct pk_option[]){PK_OPTION_STATE_DIR, {}},
	.main = reload_main,
};
