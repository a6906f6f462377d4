#include "base/helper.h"
#include "cli/export_options.h"

/* The helper takes the same options, so it is handed them as they came. */
static int export_main(const struct pk_args *args)
{
	char path[PATH_MAX];
	struct pk_error error;

	if (pk_helper_find(PK_HELPER_EXPORT, path, &error) == 0) {
		args->argv[0] = path;
		execv(path, args->argv);
		pk_fail_errno(&error, -errno, "cannot run %s", path);
	}
	return pk_cli_failed(&error);
}

const struct pk_command pk_command_export = {
	.name = "export",
	.summary = "Deliver the journal to collectors",
	.details =
		"'picket daemon' runs this by itself when it is given a sink. Run alone, it needs no\n"
		"daemon, and gives up root if it has it. A URL may be @FILE, to read it from there.",
	.options =
		(const struct pk_option[]){
			PK_OPTIONS_EXPORT,
			{"once", 0, NULL, "deliver what there is, and exit 1 if a sink fails"},
			{"check", 0, NULL, "only check the settings and the files that they name"},
			{"cursor-dir", 0, "DIR",
			 "where to keep cursors (default: STATE-DIR/cursors)"},
			{"supervised", 0, NULL, "for the daemon's own use"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.main = export_main,
};
