#include "base/title.h"
#include "cli/terms.h"
#include "run/remote.h"

static int exec_main(const struct pk_args *args)
{
	const struct pk_remote_config config = {
		.state_dir = pk_args_state_dir(args),
		.name = args->operands[0],
		.id = pk_args_value(args, "call", NULL),
		.tool = pk_args_value(args, "tool", NULL),
		.timeout = pk_args_value(args, "timeout", NULL),
		.user = pk_args_value(args, "user", NULL),
		.report = pk_args_value(args, "report", NULL),
		.quiet = pk_args_has(args, "quiet"),
		.argv = args->operands + 1,
	};
	struct pk_error error;

	if (pk_cli_check_duration(args, "timeout", &error) < 0)
		return pk_cli_misuse(args, "%s", error.text);
	pk_title_set("picket exec");
	return pk_remote_run(&config, NULL);
}

const struct pk_command pk_command_exec = {
	.name = "exec",
	.operands = "NAME -- CMD [ARG]...",
	.summary = "Run one tool call in a sandbox that 'create' made",
	.details =
		"Exits as CMD does; with 124 at the timeout; with 137 if picket killed it or the sandbox;\n"
		"with 125 if picket itself failed; with 126 if CMD cannot be run, and 127 if it is not found.",
	.options =
		(const struct pk_option[]){
			{"call", 0, "ID",
			 "what records and reports call it (default: picket's choice)"},
			{"tool", 0, "TOOL", "put it in the scope of this tool of the policy"},
			{"timeout", 0, "D", "kill it, with all that it started, after so long"},
			{"user", 0, "USER[:GROUP]",
			 "for root: run CMD as this user (default: sudo's caller, else nobody)"},
			{"report", 0, "FILE", "write the call's outcome there, as JSON"},
			{"quiet", 'q', NULL, "print no denials and no alerts, but only a kill"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.min_operands = 2,
	.max_operands = -1,
	.wraps = true,
	.has_subject = true,
	.main = exec_main,
};
