#include "run/run.h"
#include "base/json.h"
#include "base/title.h"
#include "cli/terms.h"
#include "run/child.h"
#include "run/remote.h"

static int run_by_daemon(const struct pk_args *args, const struct pk_run_config *run)
{
	const struct pk_remote_config config = {.state_dir = pk_args_state_dir(args),
						.user = run->user,
						.report = run->report,
						.record = run->record,
						.quiet = run->quiet,
						.argv = run->argv};
	__autobuf struct pk_buf terms = {};
	struct pk_error error;

	if (pk_args_has(args, "tier") || pk_args_has(args, "syscall-hooks"))
		return pk_cli_misuse(args, "with --daemon, the hooks are the daemon's to choose");
	pk_json_string(&terms, "name", pk_args_value(args, "name", NULL));
	if (pk_cli_write_terms(args, &terms, &error) < 0) {
		pk_log("%s", error.text);
		return PK_EXIT_PICKET_FAILED;
	}
	return pk_remote_run(&config, terms.data);
}

static int run_main(const struct pk_args *args)
{
	struct pk_run_config config = {
		.policy = pk_args_value(args, "policy", "default"),
		.phase = pk_args_value(args, "phase", NULL),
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
	if (pk_args_has(args, "daemon"))
		return run_by_daemon(args, &config);
	if (pk_args_has(args, "name") || pk_args_has(args, "label") || pk_args_has(args, "hide") ||
	    pk_args_has(args, "state-dir"))
		return pk_cli_misuse(args,
				     "--name, --label, --hide and --state-dir go with --daemon");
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
			PK_OPTION_PHASE,
			{"user", 0, "USER[:GROUP]",
			 "run CMD as this user (default: sudo's caller, else nobody)"},
			{"report", 0, "FILE", "write the outcome there, as JSON"},
			{"record", 0, "FILE", "record the run there, for replay and learn"},
			{"quiet", 'q', NULL, "print no denials and no alerts, but only a kill"},
			PK_OPTIONS_HOOKS,
			{"daemon", 0, NULL, "have the daemon watch it: create, exec and rm in one"},
			{"name", 0, "NAME", "with --daemon: the sandbox's name"},
			PK_OPTION_LABEL,
			PK_OPTION_HIDE,
			PK_OPTION_STATE_DIR,
			{},
		},
	.min_operands = 1,
	.max_operands = -1,
	.wraps = true,
	.main = run_main,
};
