/* kill, freeze, thaw and reload: each is one request to the daemon. */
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
			return pk_fail(error, -ETIMEDOUT,
				       "the order stands, but a task of %s is stuck in the kernel",
				       pk_get_text(row, "name"));
		usleep(1000);
	}
	return 0;
}

static int give_order(const struct pk_args *args, const char *name, struct pk_error *error)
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

static int order_main(const struct pk_args *args)
{
	int status = PK_EXIT_OK;
	struct pk_error error;

	for (char **name = args->operands; *name; name++)
		if (give_order(args, *name, &error) < 0)
			status = pk_cli_failed(&error);
	return status;
}

static int reload_main(const struct pk_args *args)
{
	__autobuf struct pk_buf moved = {};
	struct pk_error error;

	if (pk_control_ask(pk_args_state_dir(args), "reload", NULL, &moved, &error) < 0)
		return pk_cli_failed(&error);
	printf("Reloaded. Sandboxes whose policy changed: %s\n", pk_buf_str(&moved));
	return PK_EXIT_OK;
}

static const struct pk_option order_options[] = {
	{"reason", 0, "TEXT", "why, for the journal and the report"},
	PK_OPTION_STATE_DIR,
	{},
};

#define ORDER(verb, ...)                                                       \
	const struct pk_command pk_command_##verb = {.name = #verb,            \
						     .operands = "NAME...",    \
						     .options = order_options, \
						     .min_operands = 1,        \
						     .max_operands = -1,       \
						     .main = order_main,       \
						     __VA_ARGS__}

ORDER(kill, .summary = "Kill sandboxes now",
      .details = "It returns once they are empty.\n" PK_HELP_NAME);
ORDER(freeze, .summary = "Stop every process of sandboxes, until 'picket thaw'",
      .details = "It returns once they stand still.\n" PK_HELP_NAME);
ORDER(thaw, .summary = "Let frozen sandboxes run on", .details = PK_HELP_NAME);

const struct pk_command pk_command_reload = {
	.name = "reload",
	.summary = "Have the daemon read its config and its policies again",
	.details = "If any of them is broken, nothing changes. SIGHUP does the same.",
	.options = (const struct pk_option[]){PK_OPTION_STATE_DIR, {}},
	.main = reload_main,
};
