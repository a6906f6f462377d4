/* kill, freeze and thaw: each is one request to the daemon. */
#include "api/control.h"
#include "api/socket.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "host/cgroup.h"

/* For a member of the daemon's group. */
static int request_by_api(const struct pk_args *args, const char *name, const char *members,
			  struct pk_error *error)
{
	__autobuf struct pk_buf row = {};
	char rest[16];

	snprintf(rest, sizeof(rest), "/%s", args->command->name);
	return pk_api_ask(pk_args_state_dir(args),
			  &(struct pk_api_question){"POST", name, rest, .members = members}, &row,
			  error);
}

static int request(const struct pk_args *args, const char *name, struct pk_error *error)
{
	const char *command = args->command->name;
	__cleanup(cJSON_Deletep) cJSON *row = NULL;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf result = {};
	size_t without_name;
	int r;

	pk_json_string(&members, "reason", pk_args_value(args, "reason", NULL));
	without_name = members.len;
	pk_json_string(&members, "name", name);
	r = pk_control_ask(pk_args_state_dir(args), command, pk_buf_str(&members), &result, error);
	if (r == -EACCES) {
		pk_buf_truncate(&members, without_name);
		return request_by_api(args, name, pk_buf_str(&members), error);
	}
	if (r < 0 || pk_streq(command, "thaw"))
		return r;
	/* The kernel takes a moment, and a script wants to go on only when it is so. */
	row = cJSON_Parse(pk_buf_str(&result));
	if (!pk_cgroup_await(pk_get_text(row, "cgroup"), pk_streq(command, "kill")))
		return pk_fail(error, -ETIMEDOUT,
			       "the request stands, but a task of %s is stuck in the kernel",
			       pk_get_text(row, "name"));
	return 0;
}

static int action_main(const struct pk_args *args)
{
	int status = PK_EXIT_OK;
	struct pk_error error;

	for (char **name = args->operands; *name; name++)
		if (request(args, *name, &error) < 0)
			status = pk_cli_failed(&error);
	return status;
}

static const struct pk_option action_options[] = {
	{"reason", 0, "TEXT", "why, for the journal and the report"},
	PK_OPTION_STATE_DIR,
	{},
};

#define ACTION(verb, ...)                                                       \
	const struct pk_command pk_command_##verb = {.name = #verb,             \
						     .operands = "NAME...",     \
						     .options = action_options, \
						     .min_operands = 1,         \
						     .max_operands = -1,        \
						     .main = action_main,       \
						     __VA_ARGS__}

ACTION(kill, .summary = "Kill sandboxes now",
       .details = "It returns once they are empty.\n" PK_HELP_NAME);
ACTION(freeze, .summary = "Stop every process of sandboxes, until 'picket thaw'",
       .details = "It returns once they stand still.\n" PK_HELP_NAME);
ACTION(thaw, .summary = "Let frozen sandboxes run on", .details = PK_HELP_NAME);
