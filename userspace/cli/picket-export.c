/* The program behind `picket export`, which alone links libcurl and libcrypto. */
#include <sys/prctl.h>

#include "base/helper.h"
#include "cli/export_options.h"
#include "exporters/exporter.h"
#include "exporters/metrics/feed.h"
#include "host/priority.h"

static int export_main(const struct pk_args *args)
{
	__cleanup(cJSON_Deletep) cJSON *settings = NULL;
	struct pk_export_options options = {
		.state_dir = pk_args_state_dir(args),
		.cursor_dir = pk_args_value(args, "cursor-dir", NULL),
		.once = pk_args_has(args, "once"),
		.feed = pk_args_has(args, "supervised") ? PK_FEED_FD : -1,
	};
	struct pk_error error;

	if (pk_cli_export_settings(args, &settings, &error) < 0)
		return pk_cli_misuse(args, "%s", error.text);
	if (!settings)
		return pk_cli_misuse(args, "give a sink, such as --webhook URL, or --metrics");
	options.settings = settings;

	if (pk_args_has(args, "check"))
		return pk_exporter_check(settings, &error) < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
	if (options.feed >= 0) {
		pk_priority_step_down();
		close(PK_SETTINGS_FD);
	}
	prctl(PR_SET_NAME, PK_HELPER_EXPORT);
	return pk_exporter_run(&options, &error) < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

int main(int argc, char **argv)
{
	struct pk_command command = pk_command_export;

	command.main = export_main;
	return pk_cli_dispatch(&command, argc, argv);
}
