#include "api/socket.h"
#include "cli/terms.h"
#include "journal/record.h"

static void warn_of_outdated(const char *text)
{
	__cleanup(cJSON_Deletep) cJSON *row = cJSON_Parse(text);
	size_t count = pk_get_count(row, "outdated_calls");

	if (count)
		pk_log("warning: %zu running call%s Landlock's old rules; only new calls get the "
		       "new lists of files",
		       count, count > 1 ? "s keep" : " keeps");
}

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
	if (r < 0)
		return pk_cli_failed(&error);
	warn_of_outdated(pk_buf_str(&row));
	return PK_EXIT_OK;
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
