#include <poll.h>

#include "api/control.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "tools/top/top.h"

static cJSON *ask(const char *state_dir, const char *command, struct pk_error *error)
{
	__autobuf struct pk_buf result = {};

	if (pk_control_ask(state_dir, command, NULL, &result, error) < 0)
		return NULL;
	return cJSON_Parse(pk_buf_str(&result));
}

/* The daemon may be restarting, so no answer empties the table and ends nothing. */
static void look(struct pk_top *top, const char *state_dir)
{
	cJSON *sandboxes;

	*top->trouble.text = '\0';
	sandboxes = ask(state_dir, "ps", &top->trouble);
	pk_table_update(&top->table, sandboxes, pk_clock_now());
	cJSON_Delete(top->status);
	top->status = sandboxes ? ask(state_dir, "status", &top->trouble) : NULL;
	if (top->journal >= 0)
		pk_reader_reopen_dir(top->journal, state_dir, &(struct pk_error){});
	pk_tail_follow(&top->verdicts);
	pk_tail_follow(&top->history);
	pk_top_settle(top);
}

static bool has_hung_up(void)
{
	return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0;
}

static void watch(struct pk_top *top, const char *state_dir, uint64_t interval)
{
	for (;;) {
		uint64_t due = top->table.time + interval;
		uint64_t now = pk_clock_now();
		int key;

		if (now >= due) {
			look(top, state_dir);
			continue;
		}
		pk_screen_draw(top);
		key = pk_screen_key((int)((due - now) / PK_MSEC) + 1);
		if (key < 0 ? has_hung_up() : !pk_top_press(top, key))
			return;
	}
}

static int choose_sort(const struct pk_args *args, struct pk_table *table)
{
	const char *name = pk_args_value(args, "sort", "score");
	__autobuf struct pk_buf known = {};

	for (table->sort = pk_columns; table->sort->title; table->sort++) {
		if (pk_streq(table->sort->name, name))
			return PK_EXIT_OK;
		pk_buf_printf(&known, "%s%s", known.len ? ", " : "", table->sort->name);
	}
	return pk_cli_misuse(args, "--sort takes one of %s", pk_buf_str(&known));
}

static int top_main(const struct pk_args *args)
{
	const char *state_dir = pk_args_state_dir(args);
	__cleanup(pk_top_release) struct pk_top top = {.journal = -1};
	struct pk_error error;
	uint64_t interval;

	if (choose_sort(args, &top.table) != PK_EXIT_OK)
		return PK_EXIT_USAGE;
	if (pk_units_parse_duration(pk_args_value(args, "interval", "1s"), &interval) < 0 ||
	    interval < 100 * PK_MSEC || interval > 3600 * PK_SEC)
		return pk_cli_misuse(args, "--interval takes a duration from 100ms to 1h");
	pk_text_copy(top.table.filter, sizeof(top.table.filter), pk_args_value(args, "filter", ""));

	look(&top, state_dir);
	if (*top.trouble.text)
		return pk_cli_failed(&top.trouble);
	if (pk_screen_open(&error) < 0)
		return pk_cli_failed(&error);
	top.journal = pk_reader_open_dir(state_dir, &error);
	pk_tail_open(&top.verdicts, top.journal, NULL);
	watch(&top, state_dir, interval);
	pk_screen_close();
	return PK_EXIT_OK;
}

const struct pk_command pk_command_top = {
	.name = "top",
	.summary = "Watch a daemon's sandboxes live",
	.details = "The keys are listed on its last line. It honours NO_COLOR.",
	.options =
		(const struct pk_option[]){
			{"sort", 0, "COLUMN",
			 "name, score (the default), cpu, memory, limit and so on"},
			{"filter", 0, "TEXT",
			 "only where the name, policy, phase, state or rule has this"},
			{"interval", 0, "TIME", "between two looks (default: 1s)"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.main = top_main,
};
