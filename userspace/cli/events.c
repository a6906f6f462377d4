#include <inttypes.h>
#include <poll.h>

#include "api/socket.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "journal/format.h"
#include "journal/recent.h"

#define FOLLOW_INTERVAL_MS 100
#define LAST_MAX 1000000

struct view {
	struct pk_filter filter;
	bool json;
	bool color;
	bool follow;

	/* With --last, a ring of the lines that are held back until the end is reached. */
	bool holding;
	char **held;
	uint64_t last;
	uint64_t matched;
};

static void view_release(struct view *view)
{
	for (uint64_t i = 0; view->held && i < view->last; i++)
		free(view->held[i]);
	free(view->held);
	free(view->filter.sandboxes);
	free(view->filter.rules);
	free(view->filter.calls);
}

static int parse_when(const struct pk_args *args, const char *option, uint64_t *time,
		      struct pk_error *error)
{
	const char *text = pk_args_value(args, option, NULL);
	uint64_t now = pk_clock_read(CLOCK_REALTIME);
	__autofree char *span = NULL;
	uint64_t ago = 0;

	if (!text || pk_clock_parse(text, time) == 0)
		return 0;
	span = strndup(text + (*text == '-'), strlen(text));
	if (span && strstr(span, " ago"))
		*strstr(span, " ago") = '\0';
	if (!span || (!pk_streq(span, "now") && pk_units_parse_duration(span, &ago) < 0))
		return pk_fail(error, -EINVAL,
			       "--%s: '%s' is neither a time (2026-12-25 03:40) nor an age (10m)",
			       option, text);
	*time = now - MIN(ago, now - 1);
	return 0;
}

static int parse_view(const struct pk_args *args, struct view *view, struct pk_error *error)
{
	struct pk_filter *filter = &view->filter;
	const char *last = pk_args_value(args, "last", NULL);
	const char *no_color = getenv("NO_COLOR");
	size_t count;
	__autofree const char **types = pk_args_values(args, "type", &count);
	int r;

	view->json = pk_args_has(args, "json");
	view->follow = pk_args_has(args, "follow");
	view->color = isatty(STDOUT_FILENO) && !(no_color && *no_color);
	view->holding = last != NULL;
	if (last && pk_units_parse_count(last, LAST_MAX, &view->last) < 0)
		return pk_fail(error, -EINVAL, "--last: '%s' is not a number from 0 to %d", last,
			       LAST_MAX);

	view->held = calloc(view->last + 1, sizeof(*view->held));
	filter->sandboxes = pk_args_values(args, "sandbox", &count);
	filter->rules = pk_args_values(args, "rule", &count);
	filter->calls = pk_args_values(args, "call", &count);
	if (!types || !view->held || !filter->sandboxes || !filter->rules || !filter->calls)
		return pk_fail(error, -ENOMEM, "out of memory");

	r = pk_filter_set_severity(filter, pk_args_value(args, "severity", "info"), error);
	for (const char **type = types; r == 0 && *type; type++)
		r = pk_filter_add_types(filter, *type, error);
	if (r == 0)
		r = parse_when(args, "since", &filter->since, error);
	if (r == 0)
		r = parse_when(args, "until", &filter->until, error);
	return r;
}

static void format_text(const struct view *view, const struct pk_record *record, struct pk_buf *out)
{
	static const char *const colors[PK_SEVERITIES] = {"\033[2m", "\033[33m", "\033[31m",
							  "\033[1;31m"};
	const char *name = pk_get_text(record->json, "sandbox.name");
	const char *id = pk_get_text(record->json, "id");
	__autobuf struct pk_buf shown = {};

	pk_text_display(&shown, *name ? name : "-");
	pk_format_time(out, record->time);
	pk_buf_printf(out, "  %s%-6s%s  %-12s  ",
		      view->color ? colors[pk_record_severity(record)] : "",
		      pk_record_type_name(record->type), view->color ? "\033[0m" : "",
		      pk_buf_str(&shown));
	pk_format_record(out, record);
	if (*id && pk_record_is_verdict(record)) {
		pk_buf_puts(out, "  id ");
		pk_text_display(out, id);
	}
}

static int show(struct view *view, const struct pk_record *record)
{
	__autobuf struct pk_buf line = {};

	if (view->json)
		pk_buf_append(&line, record->line, record->len);
	else
		format_text(view, record, &line);
	if (line.failed)
		return -ENOMEM;

	if (!view->holding) {
		puts(line.data);
	} else if (view->last) {
		char **slot = &view->held[view->matched++ % view->last];

		free(*slot);
		*slot = TAKE_PTR(line.data);
	}
	return 0;
}

static void show_held(struct view *view)
{
	if (!PK_TAKE(view->holding, false))
		return;
	for (uint64_t i = view->matched - MIN(view->matched, view->last); i < view->matched; i++)
		puts(view->held[i % view->last]);
}

/* Waits a little. Returns false if nobody is left to read what would come. */
static bool linger(const struct view *view)
{
	struct pollfd out = {.fd = STDOUT_FILENO};

	if (view->filter.until && pk_clock_read(CLOCK_REALTIME) > view->filter.until + PK_SEC)
		return false;
	return poll(&out, 1, FOLLOW_INTERVAL_MS) <= 0;
}

static int list_lines(struct view *view, FILE *stream, uint64_t *seq)
{
	__autofree char *line = NULL;
	size_t size = 0;
	ssize_t len;
	int r = 0;

	while (r == 0 && (len = getline(&line, &size, stream)) > 0) {
		__cleanup(pk_record_release) struct pk_record record = {};

		if (pk_record_parse(line, (size_t)len - 1, &record) < 0)
			continue;
		*seq = record.seq;
		r = pk_filter_matches(&view->filter, &record) ? show(view, &record) : 0;
		if (view->follow && fflush(stdout) != 0)
			r = -EIO;
	}
	return r;
}

/* One who may not read the journal can still have the records of its own sandboxes. */
static int list_by_api(struct view *view, const char *state_dir, struct pk_error *error)
{
	uint64_t seq = 0;
	char path[80];
	int r = 0;

	for (int follows = false; r == 0 && follows <= view->follow; follows++) {
		__autoclose int connection = -1;
		FILE *stream;

		snprintf(path, sizeof(path), "/v1/records?after=%" PRIu64 "&follow=%d", seq,
			 follows);
		connection = pk_api_send(state_dir, &(struct pk_api_question){"GET", .rest = path},
					 error);
		r = connection < 0 ? connection : pk_api_receive(connection, NULL, error);
		stream = r < 0 ? NULL : fdopen(TAKE_FD(connection), "r");
		if (!stream)
			return r ?: pk_fail(error, -ENOMEM, "out of memory");
		r = list_lines(view, stream, &seq);
		fclose(stream);
		show_held(view);
	}
	return r < 0 ? pk_fail_errno(error, r, "cannot write the records") : 0;
}

static bool is_wanted(void *filter, const struct pk_archive_summary *summary)
{
	return pk_filter_may_match(filter, summary);
}

static int open_reader(struct view *view, int dir, struct pk_reader **reader)
{
	struct pk_cursor start;
	int r = view->holding ? pk_recent_find(dir, &view->filter, MAX(view->last, 1), &start) : 0;

	if (r >= 0)
		r = pk_reader_new(dir, r ? &start : NULL, reader);
	if (r == 0)
		pk_reader_choose(*reader, is_wanted, &view->filter);
	return r;
}

static int list(struct view *view, const char *state_dir, struct pk_error *error)
{
	__autoclose int dir = pk_reader_open_dir(state_dir, error);
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;
	int refusals = 0, r;

	if (dir == -EACCES && list_by_api(view, state_dir, &(struct pk_error){}) == 0)
		return 0;
	if (dir < 0)
		return dir;
	r = open_reader(view, dir, &reader);
	while (r >= 0) {
		r = pk_reader_next(reader, &record);
		if (r > 0 && pk_filter_matches(&view->filter, record) && show(view, record) < 0)
			r = -ENOMEM;
		if (r != 0)
			continue;

		show_held(view);
		if (fflush(stdout) != 0 || ferror(stdout))
			return pk_fail_errno(error, errno ? -errno : -EIO,
					     "cannot write the records");
		if (!view->follow || !linger(view))
			return 0;
		/* Once is a directory that is being made, and does not have its group yet. */
		refusals =
			pk_reader_reopen_dir(dir, state_dir, error) == -EACCES ? refusals + 1 : 0;
		if (refusals > 1)
			return -EACCES;
	}
	return pk_fail_errno(error, r, "cannot read the journal");
}

static int events_main(const struct pk_args *args)
{
	__cleanup(view_release) struct view view = {};
	struct pk_error error;

	if (parse_view(args, &view, &error) < 0)
		return pk_cli_misuse(args, "%s", error.text);
	return list(&view, pk_args_state_dir(args), &error) < 0 ? pk_cli_failed(&error)
								: PK_EXIT_OK;
}

const struct pk_command pk_command_events = {
	.name = "events",
	.summary = "Print the journal, oldest first",
	.details =
		"It needs no daemon. --sandbox, --rule, --call and --type may be repeated. WHEN is a\n"
		"time, local unless it has a zone (2026-12-25 03:40), or an age (10m).",
	.options =
		(const struct pk_option[]){
			{"follow", 'f', NULL, "keep printing records as they come"},
			{"last", 'n', "N", "begin with only the last N that match"},
			{"sandbox", 0, "NAME", "only this sandbox: a name, an id or a glob"},
			{"rule", 0, "ID", "only verdicts of this rule, or glob"},
			{"call", 0, "ID", "only what is of this tool call, or glob"},
			{"type", 0, "TYPE,...",
			 "start, end, event, alert, freeze, thaw, kill, gap, call, phase"},
			{"severity", 0, "LEVEL", "at least info, warning, error or critical"},
			{"since", 0, "WHEN", "nothing older than this"},
			{"until", 0, "WHEN", "nothing newer than this"},
			{"json", 0, NULL, "print the records as they are stored"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.main = events_main,
};
