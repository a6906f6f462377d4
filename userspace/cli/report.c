#include "api/control.h"
#include "api/ended.h"
#include "api/socket.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"

#define JOURNAL_PATIENCE (2 * PK_SEC)

static int fetch(const char *state_dir, const char *name, struct pk_buf *report,
		 struct pk_error *error)
{
	uint64_t deadline = pk_clock_now() + JOURNAL_PATIENCE;
	__autobuf struct pk_buf members = {};
	int r;

	pk_json_string(&members, "name", name);
	do {
		if (report->len)
			usleep(5000);
		pk_buf_reset(report);
		r = pk_control_ask(state_dir, "report", pk_buf_str(&members), report, error);
	} while (r == 0 && pk_streq(report->data, "false") && pk_clock_now() < deadline);

	if (r == 0 ? report->data[0] == '{' : r != -ECONNREFUSED && r != -EACCES)
		return r;
	pk_buf_reset(report);
	if (r != -EACCES)
		return pk_ended_report(state_dir, name, 0, report, error);
	/* One who is not root may own the sandbox, or have leave to read the journal. */
	r = pk_api_ask(state_dir, &(struct pk_api_question){"GET", name, .rest = ""}, report,
		       error);
	return r == 0 || pk_ended_report(state_dir, name, 0, report, &(struct pk_error){}) == 0 ? 0
												: r;
}

static int report_main(const struct pk_args *args)
{
	__autobuf struct pk_buf report = {};
	struct pk_error error;

	if (fetch(pk_args_state_dir(args), args->operands[0], &report, &error) < 0)
		return pk_cli_failed(&error);
	puts(pk_buf_str(&report));
	return PK_EXIT_OK;
}

const struct pk_command pk_command_report = {
	.name = "report",
	.operands = "NAME",
	.summary = "Print a sandbox's report, as 'picket run --report' writes it",
	.details =
		"If the sandbox is gone, the journal gives the last of that name.\n" PK_HELP_NAME,
	.options = (const struct pk_option[]){PK_OPTION_STATE_DIR, {}},
	.min_operands = 1,
	.max_operands = 1,
	.main = report_main,
};
