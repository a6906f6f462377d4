#include "base/helper.h"
#include "cli/cli.h"
#include "container/messages.h"

static int scout_main(const struct pk_args *args)
{
	const char *argv[] = {PK_START_GATE, pk_args_state_dir(args), "closed", args->operands[0],
			      NULL};
	struct pk_error error;
	__autoclose int helper = pk_helper_open(PK_START_GATE, &error);

	if (helper >= 0 && fexecve(helper, (char **)argv, environ) < 0)
		pk_fail_errno(&error, -errno, "cannot run " PK_START_GATE);
	return pk_cli_failed(&error);
}

const struct pk_command pk_command_scout = {
	.name = "scout",
	.operands = "SETTINGS",
	.summary = "An older name of " PK_START_GATE ", which the daemon starts itself",
	.options = (const struct pk_option[]){PK_OPTION_STATE_DIR, {}},
	.min_operands = 1,
	.max_operands = 1,
	.hidden = true,
	.main = scout_main,
};
