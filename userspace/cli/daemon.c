#include "daemon/daemon.h"
#include "base/units.h"
#include "cli/sinks.h"
#include "exporters/exporter.h"

#define PID_MAX_LIMIT (1 << 22)

static int daemon_main(const struct pk_args *args)
{
	struct pk_daemon_config config = {
		.state_dir = pk_args_value(args, "state-dir", PK_STATE_DIR),
		.policy = pk_args_value(args, "policy", "default"),
		.policy_dir = pk_args_value(args, "policy-dir", NULL),
		.journal_size = PK_JOURNAL_SIZE_DEFAULT,
	};
	__autofree const char **watches = pk_args_values(args, "watch", &config.watches.count);
	const char *size = pk_args_value(args, "journal-size", NULL);
	const char *count = pk_args_value(args, "max-processes", NULL);
	__cleanup(cJSON_Deletep) cJSON *export = NULL;
	uint64_t processes = PK_PROCESSES_DEFAULT;
	struct pk_error error;

	if (!config.watches.count)
		return pk_cli_misuse(args, "there is nothing to watch: give --watch DIR");
	if (size && (pk_units_parse_size(size, &config.journal_size) < 0 ||
		     config.journal_size < PK_JOURNAL_SIZE_MIN))
		return pk_cli_misuse(
			args, "--journal-size takes a size of at least 64KiB, not '%s'", size);
	if (count && (pk_units_parse_count(count, PID_MAX_LIMIT, &processes) < 0 || !processes))
		return pk_cli_misuse(args, "--max-processes takes a number from 1 to %d, not '%s'",
				     PID_MAX_LIMIT, count);
	if (pk_cli_export_settings(args, &export, &error) < 0)
		return pk_cli_misuse(args, "%s", error.text);
	if (export && pk_exporter_check(export, &error) < 0)
		return pk_cli_failed(&error);
	config.export = export;
	config.watches.items = watches;
	config.processes = (uint32_t)processes;

	return pk_daemon_run(&config, &error) < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

const struct pk_command pk_command_daemon = {
	.name = "daemon",
	.summary = "Watch a fleet of sandboxes",
	.details =
		"It stays in the foreground. When it stops, the network gate and the tripwires stay in\n"
		"force until another daemon takes over, or until 'picket detach'.",
	.options =
		(const struct pk_option[]){
			{"watch", 0, "DIR",
			 "each child cgroup of DIR, present or future, is a sandbox"},
			{"policy", 0, "P", "their policy: a file, or a name (default: default)"},
			{"policy-dir", 0, "DIR",
			 "where a policy's name is looked for first, as NAME.json"},
			PK_OPTION_STATE_DIR,
			{"journal-size", 0, "SIZE",
			 "the most that the journal may take (default: 256MiB)"},
			{"max-processes", 0, "N",
			 "the size of the kernel's table of processes (default: 262144)"},
			PK_OPTIONS_EXPORT,
			{},
		},
	.main = daemon_main,
};
