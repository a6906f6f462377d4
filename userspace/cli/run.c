#include "run/run.h"
#include "base/title.h"
#include "cli/cli.h"

static int run_main(const struct pk_args *args)
{
	struct pk_run_config config = {
		.policy = pk_args_value(args, "policy", "default"),
		.user = pk_args_value(args, "user", NULL),
		.report = pk_args_value(args, "report", NULL),
		.record = pk_args_value(args, "record", NULL),
		.quiet = pk_args_has(args, "quiet"),
		.argv = args->operands,
	};
	__autofree const char **allow = pk_args_values(args, "allow", &config.allow.count);
	struct pk_error error;

	if (!allow)
		return pk_cli_misuse(args, "out of memory");
	config.allow.items = allow;
	if (pk_args_hooks(args, &config.hooks, &error) < 0)
		return pk_cli_misuse(args, "%s", error.text);
	pk_title_set("picket run");
	return pk_run(&config);
}

const struct pk_command pk_command_run = {
	.name = "run",
	.operands = "-- CMD [ARG]...",
	.summary = "Run one command in a fresh sandbox",
	.details =
		"Exits as CMD does; with 137 if picket killed it; with 125 if picket itself failed;\n"
		"with 126 if CMD cannot be run, and with 127 if it is not found.",
	.options =
		(const struct pk_option[]){
			{"policy", 0, "P",
			 "a policy file, or a shipped policy's name (default: default)"},
			{"allow", 0, "DEST",
			 "also allow this name, address or CIDR, with or without :PORT"},
			{"user", 0, "USER[:GROUP]",
			 "run CMD as this user (default: sudo's caller, else nobody)"},
			{"report", 0, "FILE", "write the outcome there, as JSON"},
			{"record", 0, "FILE", "record the run there, for replay and learn"},
			{"quiet", 'q', NULL, "print no denials and no alerts, but only a kill"},
			PK_OPTIONS_HOOKS,
			{},
		},
	.min_operands = 1,
	.max_operands = -1,
	.wraps = true,
	.main = run_main,
};
