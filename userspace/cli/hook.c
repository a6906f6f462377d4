#include "cli/cli.h"

const struct pk_command pk_command_hook = {
	.name = "hook",
	.options = (const struct pk_option[]){{}},
	.hidden = true,
};
