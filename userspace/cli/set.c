#include "api/socket.h"
#include "cli/terms.h"

static int set_main(const struct pk_args *args)
{
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf row = {};
	struct pk_error error;
	int r;

	if (!pk_args_has(args, "phase") && !pk_args_has(args, "policy") &&
	    !pk_args_has(args, "hide"))
		return pk_cli_misuse(args, "there is nothing to change: give --phase or --policy");
	r = pk_cli_write_terms(args, &members, &error)
		    ?: pk_api_ask(pk_args_state_dir(args),
				  &(struct pk_api_question){"PATCH", args->operands[0],
							    .members = members.data},
				  &row, &error);
	return r < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

const struct pk_command pk_command_set = {
	.name = "set",
	.operands = "NAME",
	.summary = "Change the phase or the policy of a sandbox that 'create' made",
	.details =
		"It returns once the change is in force, and the connections that it forbids are cut.",
	.options =
		(const struct pk_option[]){
			PK_OPTION_PHASE,
			{"policy", 0, "P", "a policy file, or a name"},
			PK_OPTION_HIDE,
			PK_OPTION_STATE_DIR,
			{},
		},
	.min_operands = 1,
	.max_operands = 1,
	.main = set_main,
};
