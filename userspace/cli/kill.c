/* kill, freeze and thaw: each is one request to the daemon. */
#include "api/control.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "host/cgroup.h"

#define PATIENCE (10 * PK_SEC)

static bool has_settled(int cgroup, const char *key, uint64_t wanted)
{
	uint64_t value = wanted;

	pk_cgroup_read_key(cgroup, "cgroup.events", key, &value);
	return value == wanted;
}

/* The kernel takes a moment, and a script wants to go on only when it is so. */
static int await(const cJSON *row, const char *key, uint64_t wanted, struct pk_error *error)
{
	uint64_t deadline = pk_clock_now() + PATIENCE;
	__autobuf struct pk_buf path = {};
	char mount[PATH_MAX] = "";
	__autoclose int cgroup = -1;

	pk_cgroup_mount_point(mount);
	pk_buf_printf(&path, "%s%s", mount, pk_get_text(row, "cgroup"));
	cgroup = pk_cgroup_open(AT_FDCWD, pk_buf_str(&path));
	while (!has_settled(cgroup, key, wanted)) {
		if (pk_clock_now() > deadline)
			return pk_fail(
				error, -ETIMEDOUT,
				"the request stands, but a task of %s is stuck in the kernel",
				pk_get_text(row, "name"));
		usleep(1000);
	}
	return 0;
}

static int request(const struct pk_args *args, const char *name, struct pk_error *error)
{
	const char *command = args->command->name;
	__cleanup(cJSON_Deletep) cJSON *row = NULL;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf result = {};
	int r;

	pk_json_string(&members, "name", name);
	pk_json_string(&members, "reason", pk_args_value(args, "reason", NULL));
	r = pk_control_ask(pk_args_state_dir(args), command, pk_buf_str(&members), &result, error);
	if (r < 0 || pk_streq(command, "thaw"))
		return r;
	row = cJSON_Parse(pk_buf_str(&result));
	return pk_streq(command, "kill") ? await(row, "populated", 0, error)
					 : await(row, "frozen", 1, error);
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
