#include "api/control.h"
#include "api/socket.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"

#define NAME_WIDTH_MAX 40

/* Appends sandbox text, padded to `width`, and returns its own width. */
static int put_text(struct pk_buf *out, const char *text, int width)
{
	size_t start = out->len;
	int used = 0;

	pk_text_display(out, text);
	for (size_t i = start; i < out->len; i++)
		used += (out->data[i] & 0xc0) != 0x80;
	pk_buf_printf(out, "%*s", MAX(width - used, 0), "");
	return used;
}

static int column_width(const cJSON *rows, const char *key)
{
	__autobuf struct pk_buf scratch = {};
	int width = (int)strlen(key);
	const cJSON *row;

	cJSON_ArrayForEach(row, rows) {
		int used = put_text(&scratch, pk_get_text(row, key), 0);

		width = MAX(width, used);
	}
	return MIN(width, NAME_WIDTH_MAX);
}

static void put_figures(const cJSON *row, struct pk_buf *out)
{
	char memory[PK_UNITS_TEXT], disk[PK_UNITS_TEXT];

	if (pk_row_lacks_room(row))
		pk_buf_printf(out, " %5s %5s %9s %10s %10s  ", "-", "-", "-", "-", "-");
	else
		pk_buf_printf(out, " %5.0f %5.0f %7.1f s %10s %10s  ", pk_get_number(row, "score"),
			      pk_get_number(row, "usage.processes"),
			      pk_get_number(row, "usage.cpu_seconds"),
			      pk_units_size(pk_get_count(row, "usage.memory_bytes"), memory),
			      pk_units_size(pk_get_count(row, "usage.disk_bytes"), disk));
}

static void put_table(const cJSON *rows, struct pk_buf *out)
{
	int name_width = column_width(rows, "name");
	int policy_width = column_width(rows, "policy");
	int state_width = MAX(column_width(rows, "state"), (int)strlen("running"));
	bool blocked = false;
	const cJSON *row;

	pk_buf_printf(out, "%-*s  %-*s  %-*s %5s %5s %9s %10s %10s  %s\n", name_width, "NAME",
		      policy_width, "POLICY", state_width, "STATE", "SCORE", "PROCS", "CPU",
		      "MEMORY", "DISK", "LAST VERDICT");
	cJSON_ArrayForEach(row, rows) {
		put_text(out, pk_get_text(row, "name"), name_width);
		pk_buf_puts(out, "  ");
		put_text(out, pk_get_text(row, "policy"), policy_width);
		pk_buf_printf(out, "  %-*s", state_width, pk_get_text(row, "state"));
		put_figures(row, out);
		put_text(out, pk_get_text(row, "last_verdict.rule"), 0);
		pk_buf_putc(out, '\n');
		blocked |= pk_streq(pk_get_text(row, "state"), "blocked");
	}
	if (blocked)
		pk_buf_puts(
			out,
			"picket has no room to watch a blocked sandbox, so denies it all egress.\n");
	cJSON_ArrayForEach(row, rows) {
		if (!pk_get(row, "unseen"))
			continue;
		put_text(out, pk_get_text(row, "name"), 0);
		pk_buf_printf(out, " has a kernel of its own. Unseen: %s.\n",
			      pk_get_text(row, "unseen"));
	}
}

static int ps_main(const struct pk_args *args)
{
	__cleanup(cJSON_Deletep) cJSON *rows = NULL;
	__autobuf struct pk_buf result = {};
	__autobuf struct pk_buf table = {};
	struct pk_error error;
	int r;

	r = pk_control_ask(pk_args_state_dir(args), "ps", NULL, &result, &error);
	if (r == -EACCES)
		r = pk_api_ask(pk_args_state_dir(args),
			       &(struct pk_api_question){"GET", .rest = "/v1/sandboxes"}, &result,
			       &error);
	if (r < 0)
		return pk_cli_failed(&error);
	if (pk_args_has(args, "json")) {
		puts(pk_buf_str(&result));
	} else {
		rows = cJSON_Parse(pk_buf_str(&result));
		put_table(rows, &table);
		fputs(pk_buf_str(&table), stdout);
	}
	return PK_EXIT_OK;
}

const struct pk_command pk_command_ps = {
	.name = "ps",
	.summary = "List a daemon's sandboxes",
	.details = "It succeeds only once the daemon is enforcing.",
	.options =
		(const struct pk_option[]){
			{"json", 0, NULL, "print one JSON array"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.main = ps_main,
};
