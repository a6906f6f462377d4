#include "api/control.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "journal/name.h"
#include "journal/reader.h"

#define JOURNAL_PATIENCE (2 * PK_SEC)
#define FIRST_LOOK 4096

/* An `end` record is the report, behind the members that every record has. */
static void unwrap(const struct pk_record *record, struct pk_buf *report)
{
	__cleanup(cJSON_Deletep) cJSON *json = cJSON_Duplicate(record->json, true);
	__autofree char *text = NULL;

	while (json && json->child && !pk_streq(json->child->string, "outcome"))
		cJSON_DeleteItemFromArray(json, 0);
	text = cJSON_PrintUnformatted(json);
	pk_buf_reset(report);
	pk_buf_puts(report, text ?: "");
}

static void find_last_end(int dir, uint64_t after, const char *name, struct pk_buf *report)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;

	if (pk_reader_new(dir, &(struct pk_cursor){.seq = after}, &reader) < 0)
		return;
	pk_reader_narrow(reader, "\"type\":\"end\"");
	while (pk_reader_next(reader, &record) > 0)
		if (record->type == PK_RECORD_END &&
		    pk_name_matches(pk_get(record->json, "sandbox"), name))
			unwrap(record, report);
}

/* A harness mostly asks about one that has just ended, so look at the newest records first. */
static int search_journal(const char *state_dir, const char *name, struct pk_buf *report,
			  struct pk_error *error)
{
	__autoclose int dir = pk_reader_open_dir(state_dir, error);
	struct pk_cursor end = {};

	if (dir < 0)
		return dir;
	pk_reader_find_end(dir, &end);
	for (uint64_t back = FIRST_LOOK;; back *= 16) {
		find_last_end(dir, end.seq - MIN(back, end.seq), name, report);
		if (report->len)
			return 0;
		if (back >= end.seq)
			return pk_fail(error, -ESRCH,
				       "no sandbox is called '%s', now or in the journal", name);
	}
}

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
	return search_journal(state_dir, name, report, error);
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
