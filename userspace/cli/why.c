#include <inttypes.h>

#include "base/json.h"
#include "cli/cli.h"
#include "feed/reader.h"
#include "feed/summary.h"

static void write_json(const struct pk_summary *denials, struct pk_buf *out)
{
	pk_json_array(out, NULL);
	for (size_t i = 0; i < pk_summary_count(denials); i++)
		pk_summary_write(pk_summary_at(denials, i), SIZE_MAX, out);
	pk_json_array_end(out);
	pk_buf_putc(out, '\n');
}

static void write_text(const struct pk_summary *denials, struct pk_buf *out)
{
	for (size_t i = 0; i < pk_summary_count(denials); i++) {
		const struct pk_summary_entry *entry = pk_summary_at(denials, i);
		bool happened = pk_scan_is(pk_scan_member(entry->line, "prevented"), "false");

		pk_buf_puts(out, happened ? "denied, but not prevented: " : "denied: ");
		pk_summary_describe(entry, out);
		pk_buf_putc(out, '\n');
	}
}

static int why_main(const struct pk_args *args)
{
	__cleanup(pk_feed_copy_release) struct pk_feed_copy feed = {};
	__cleanup(pk_summary_release) struct pk_summary denials = {};
	__autobuf struct pk_buf path = {};
	__autobuf struct pk_buf out = {};
	struct pk_feed_cursor cursor = {};
	struct pk_error error;

	pk_feed_find(pk_args_value(args, "state-dir", NULL), &path);
	if (pk_feed_read(pk_buf_str(&path), &feed, &error) < 0)
		return pk_cli_failed(&error);
	while (pk_feed_next(&feed, &cursor))
		pk_summary_add(&denials, cursor.line);

	if (pk_args_has(args, "json"))
		write_json(&denials, &out);
	else if (pk_summary_count(&denials) || feed.is_behind)
		write_text(&denials, &out);
	else
		pk_buf_puts(&out, "nothing has been denied\n");
	if (out.failed || denials.entries.failed)
		return pk_cli_failed(&(struct pk_error){"out of memory"});
	fputs(pk_buf_str(&out), stdout);
	fflush(stdout);

	if (pk_feed_omitted(&feed))
		pk_log("the feed no longer has its first %" PRIu64 " denials",
		       pk_feed_omitted(&feed));
	if (!feed.is_behind)
		return PK_EXIT_OK;
	pk_log("the monitor has not caught up within %" PRIu64 " s, so the latest denials may be "
	       "missing",
	       PK_FEED_PATIENCE / PK_SEC);
	return PK_EXIT_FAILED;
}

const struct pk_command pk_command_why = {
	.name = "why",
	.summary = "Inside a sandbox: say what it has been denied, and why",
	.details = "Reads $" PK_FEED_VARIABLE ", or else the feed in " PK_GUEST_PATH
		   ", once that has caught up.\n"
		   "Exits with 1 if there is no feed, or if it does not catch up in time.",
	.options =
		(const struct pk_option[]){
			{"json", 0, NULL, "print an array, like the report's \"denied\""},
			{"state-dir", 0, "DIR",
			 "without $" PK_FEED_VARIABLE ", look in this instance"},
			{},
		},
	.main = why_main,
};
