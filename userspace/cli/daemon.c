#include "daemon/daemon.h"
#include "api/socket.h"
#include "base/text.h"
#include "base/title.h"
#include "base/units.h"
#include "cli/export_options.h"
#include "daemon/export.h"
#include "daemon/gate_link.h"
#include "daemon/policies.h"
#include "monitor/config.h"

/* What read_config() returns for a fault of the command line, and not of a file. */
#define MISUSE (-EDOM)

static int read_count(const struct pk_args *args, const char *flag, uint64_t most, uint64_t *count,
		      struct pk_error *error)
{
	const char *text = pk_args_value(args, flag, NULL);

	if (text && (pk_units_parse_count(text, most, count) < 0 || !*count))
		return pk_fail(error, MISUSE, "--%s takes a number from 1 to %llu, not '%s'", flag,
			       (unsigned long long)most, text);
	return 0;
}

static int read_watches(const struct pk_args *args, struct pk_daemon_config *config,
			struct pk_error *error)
{
	struct pk_strings given = {
		PK_ARENA_NEW(&config->arena, const char *, args->given_count + 1), 0};

	if (!given.items)
		return pk_fail(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < args->given_count; i++)
		if (pk_streq(args->given[i].option->name, "watch"))
			given.items[given.count++] = args->given[i].value;
	if (given.count)
		config->watches = given;
	return 0;
}

static int read_flags(const struct pk_args *args, struct pk_daemon_config *config,
		      struct pk_error *error)
{
	const char *size = pk_args_value(args, "journal-size", NULL);
	const char *on_failure = pk_args_value(args, "on-failure", NULL);

	config->state_dir = pk_args_value(args, "state-dir", config->state_dir);
	config->pin_dir = pk_args_value(args, "pin-dir", config->pin_dir);
	config->policy = pk_args_value(args, "policy", config->policy);
	config->policy_dir = pk_args_value(args, "policy-dir", config->policy_dir);
	config->group = pk_args_value(args, "group", config->group);
	config->cgroup_parent = pk_args_value(args, "cgroup-parent", config->cgroup_parent);
	config->leaves_api = pk_args_has(args, "no-api");
	config->containers.enabled |= pk_args_has(args, "containers");
	config->standby = pk_args_has(args, "standby");

	if (on_failure && !pk_config_parse_on_failure(on_failure, &config->fail_open))
		return pk_fail(error, MISUSE, "--on-failure takes closed or open, not '%s'",
			       on_failure);
	if (size && (pk_units_parse_size(size, &config->journal_size) < 0 ||
		     config->journal_size < PK_JOURNAL_SIZE_MIN))
		return pk_fail(error, MISUSE,
			       "--journal-size takes a size of at least 64KiB, not '%s'", size);
	if (pk_args_hooks(args, &config->hooks, error) < 0 ||
	    pk_cli_export_settings(args, &config->export, error) < 0 ||
	    read_count(args, "max-sandboxes-per-user", PK_SANDBOXES_MAX,
		       &config->sandboxes_per_user, error) < 0 ||
	    read_count(args, "max-sandboxes", PK_SANDBOXES_MAX, &config->sandboxes, error) < 0 ||
	    read_count(args, "max-processes", PK_PID_MAX_LIMIT, &config->processes, error) < 0 ||
	    read_count(args, "max-kills-per-minute", PK_CAP_MAX, &config->kills_per_minute, error) <
		    0)
		return MISUSE;
	return read_watches(args, config, error);
}

static int read_config(const void *args, struct pk_daemon_config *config, struct pk_error *error)
{
	const char *file = pk_args_value(args, "config", NULL);
	int r;

	*config = (struct pk_daemon_config){.file = file,
					    .state_dir = PK_STATE_DIR,
					    .policy = "default",
					    .journal_size = PK_JOURNAL_SIZE_DEFAULT,
					    .sandboxes_per_user = PK_SANDBOXES_PER_USER,
					    .sandboxes = PK_SANDBOXES_MAX,
					    .processes = PK_PROCESSES_DEFAULT};
	pk_container_settings_init(&config->containers);
	r = file ? pk_config_load(file, config, error) : 0;
	return r ?: read_flags(args, config, error);
}

static int daemon_main(const struct pk_args *args)
{
	__cleanup(pk_policy_set_release) struct pk_policy_set policies = {};
	__cleanup(pk_config_release) struct pk_daemon_config config = {};
	const char *restart = pk_args_value(args, "hold-during", NULL);
	struct pk_error error;
	int r = read_config(args, &config, &error);

	pk_title_set("picket daemon");
	if (r == MISUSE)
		return pk_cli_misuse(args, "%s", error.text);
	r = r ?: pk_api_find_group(config.group, &(gid_t){0}, &error);
	if (r == 0 && config.export)
		r = pk_export_check(config.export, &error);
	if (r == 0 && pk_args_has(args, "check"))
		r = pk_policy_set_load(&config, &policies, &error);
	else if (r == 0 && restart)
		r = pk_policy_set_load(&config, &policies, &error)
			    ?: pk_gate_link_hold_during(&config, restart, &error);
	else if (r == 0)
		r = pk_daemon_run(&config, &(struct pk_config_source){read_config, args}, &error);
	pk_policy_set_log_warnings(&policies);
	return r < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

const struct pk_command pk_command_daemon = {
	.name = "daemon",
	.summary = "Watch a fleet of sandboxes, and make them on request",
	.details =
		"It stays in the foreground. When it stops, the network gate and the tripwires stay in\n"
		"force until another daemon takes over, or until 'picket detach'.",
	.options =
		(const struct pk_option[]){
			{"config", 0, "FILE", "settings in JSON, which flags override"},
			{"check", 0, NULL, "only check the config and its policies"},
			{"watch", 0, "DIR",
			 "each child cgroup of DIR, present or future, is a sandbox"},
			{"containers", 0, NULL,
			 "so is each container with the label picket.policy=NAME"},
			{"policy", 0, "P", "their policy: a file, or a name (default: default)"},
			{"policy-dir", 0, "DIR",
			 "where a policy's name is looked for first, as NAME.json"},
			{"group", 0, "G", "its members may make sandboxes, and use their own"},
			{"max-sandboxes-per-user", 0, "N",
			 "for each of those members (default: 1024)"},
			{"cgroup-parent", 0, "DIR",
			 "make them below this cgroup (default: beside our own)"},
			{"no-api", 0, NULL, "leave api.sock to a picket-api that runs by itself"},
			{"on-failure", 0, "closed|open",
			 "stop what cannot be watched, or let it run (default: closed)"},
			PK_OPTIONS_HOOKS,
			PK_OPTION_STATE_DIR,
			{"standby", 0, NULL,
			 "if a daemon is running, wait and take over when it stops"},
			{"hold-during", 0, "CMD",
			 "only hold containers' starts while CMD restarts the daemon"},
			{"pin-dir", 0, "DIR", "pin the programs in this directory of a bpffs"},
			{"max-kills-per-minute", 0, "N",
			 "past this many, freeze offenders instead"},
			{"journal-size", 0, "SIZE",
			 "the most that the journal may take (default: 256MiB)"},
			{"max-sandboxes", 0, "N", "the most that it takes (default: 32768)"},
			{"max-processes", 0, "N",
			 "the size of the kernel's table of processes (default: 131072)"},
			PK_OPTIONS_EXPORT,
			{},
		},
	.main = daemon_main,
};
