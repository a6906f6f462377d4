#include <string.h>

#include "api/socket.h"
#include "cli/cli.h"
#include "run/remote.h"

static int remove_one(const struct pk_args *args, const char *name, struct pk_error *error)
{
	__cleanup(pk_output_close) struct pk_output report = PK_OUTPUT_CLOSED;
	__cleanup(pk_output_close) struct pk_output record = PK_OUTPUT_CLOSED;
	const char *report_path = pk_args_value(args, "report", NULL);
	const char *record_path = pk_args_value(args, "record", NULL);
	const char *state_dir = pk_args_state_dir(args);
	__autobuf struct pk_buf text = {};
	int r = report_path ? pk_output_open(report_path, &report, error) : 0;

	if (r == 0 && record_path)
		r = pk_output_open(record_path, &record, error)
			    ?: pk_remote_save_recording(state_dir, name, &record, error);
	r = r
		    ?: pk_api_ask(state_dir, &(struct pk_api_question){"DELETE", name, .rest = ""},
				  &text, error);
	if (r < 0 || !report_path)
		return r;
	pk_buf_putc(&text, '\n');
	r = pk_output_replace(&report, text.data, text.len);
	return r < 0 ? pk_fail_errno(error, r, "cannot write the report to %s", report_path) : 0;
}

static int rm_main(const struct pk_args *args)
{
	int status = PK_EXIT_OK;
	struct pk_error error;

	if (args->operand_count > 1 && (pk_args_has(args, "report") || pk_args_has(args, "record")))
		return pk_cli_misuse(args, "--report and --record go with one NAME");
	for (char **name = args->operands; *name; name++)
		if (remove_one(args, *name, &error) < 0)
			status = pk_cli_failed(&error);
	return status;
}

const struct pk_command pk_command_rm = {
	.name = "rm",
	.operands = "NAME...",
	.summary = "Kill what is left of sandboxes that 'create' made, and remove them",
	.details = "'picket report' still has their reports afterwards.",
	.options =
		(const struct pk_option[]){
			{"report", 0, "FILE", "write its last report there"},
			{"record", 0, "FILE",
			 "write its recording there, if it was created with --record"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.min_operands = 1,
	.max_operands = -1,
	.main = rm_main,
};
