#include "cli/cli.h"

const struct pk_command pk_command_why = {
	.name = "why",
	.options = (const struct pk_option[]){{}},
	.hidden = true,
};
