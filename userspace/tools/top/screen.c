#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <locale.h>
#include <wchar.h>

#include "base/text.h"
#include "journal/format.h"
#include "tools/top/top.h"

#define VERDICT_LINES 5
#define BAR_WIDTH 24
#define NEAR_LIMIT 0.8

int pk_screen_open(struct pk_error *error)
{
	const char *no_color = getenv("NO_COLOR");

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return pk_fail(error, -ENOTTY, "top needs a terminal: use 'picket ps' instead");
	(void)setlocale(LC_CTYPE, "");
	if (!newterm(NULL, stdout, stdin))
		return pk_fail(error, -ENOTTY,
			       "unknown terminal '%s': set TERM, or use 'picket ps'",
			       getenv("TERM") ?: "");
	cbreak();
	noecho();
	keypad(stdscr, TRUE);
	set_escdelay(50);
	curs_set(0);
	if (has_colors() && !(no_color && *no_color)) {
		start_color();
		use_default_colors();
		init_pair(PK_SEVERITY_WARNING, COLOR_YELLOW, -1);
		init_pair(PK_SEVERITY_ERROR, COLOR_RED, -1);
		init_pair(PK_SEVERITY_CRITICAL, COLOR_RED, -1);
	}
	return 0;
}

void pk_screen_close(void)
{
	endwin();
}

int pk_screen_key(int milliseconds)
{
	timeout(milliseconds);
	return getch();
}

static attr_t style_of(enum pk_severity severity)
{
	return (COLORS > 0 ? COLOR_PAIR(severity) : 0) |
	       (severity == PK_SEVERITY_CRITICAL ? A_BOLD : 0);
}

/* Fills exactly `width` cells. What the locale cannot show becomes "?", and a cut ends in "~". */
static void put(int y, int x, int width, attr_t style, const char *text)
{
	const char *end = text + strlen(text);
	int edge = MIN(x + width, COLS);

	if (y < 0 || y >= LINES || x >= edge)
		return;
	mvhline(y, x, ' ' | style, edge - x);
	attrset((int)style);
	while (text < end) {
		uint32_t c = '?';
		size_t n = pk_utf8_decode(text, (size_t)(end - text), &c);
		int cells = wcwidth((wchar_t)c);
		wchar_t wide = cells > 0 ? (wchar_t)c : L'?';

		cells = MAX(cells, 1);
		text += MAX(n, 1);
		if (x + cells + (text < end) > edge) {
			mvaddch(y, x, '~');
			break;
		}
		mvaddnwstr(y, x, &wide, 1);
		x += cells;
	}
	attrset(A_NORMAL);
}

/* A whole line, after which `text` is empty. */
static void put_line(int y, attr_t style, struct pk_buf *text)
{
	put(y, 0, COLS, style, pk_buf_str(text));
	pk_buf_reset(text);
}

static void draw_title(const struct pk_top *top)
{
	const struct pk_table *table = &top->table;
	__autobuf struct pk_buf text = {};
	size_t no_room = 0;

	if (*top->trouble.text) {
		pk_text_display(&text, top->trouble.text);
		put_line(0, style_of(PK_SEVERITY_CRITICAL), &text);
		return;
	}
	pk_buf_printf(&text, "picket  %zu sandbox%s, ", table->total,
		      table->total == 1 ? "" : "es");
	for (size_t i = 0; i < table->total; i++)
		no_room += pk_row_lacks_room(table->all[i].json);
	if (no_room)
		pk_buf_printf(&text, "no room for %zu, ", no_room);
	pk_text_display(&text, pk_get_text(top->status, "tier"));
	pk_buf_printf(&text, " tier, %.0f events lost", pk_get_number(top->status, "lost_events"));
	if (!top->opened)
		pk_buf_printf(&text, "  by %s%s", table->sort->name,
			      table->reversed ? ", reversed" : "");
	if (!top->opened && *table->filter) {
		pk_buf_printf(&text, "  %zu with ", table->count);
		pk_text_display(&text, table->filter);
	}
	put_line(0, A_BOLD, &text);
}

/* The name and the verdict share what the other columns leave. */
static int width_of(const struct pk_column *column)
{
	int spare = COLS + 1;
	int name;

	for (const struct pk_column *other = pk_columns; other->title; other++)
		spare -= other->width + 1;
	name = MIN(MAX(spare * 4 / 9, 10), 48);
	return column->width ?: column == pk_columns ? name : spare - name;
}

static enum pk_severity severity_of(const struct pk_row *row)
{
	const cJSON *verdict = pk_get(row->json, "last_verdict");
	enum pk_severity severity = pk_record_severity(&(struct pk_record){
		.type = pk_record_type_of(pk_get_text(verdict, "type")), .json = (cJSON *)verdict});

	if (pk_row_lacks_room(row->json))
		return MAX(severity, PK_SEVERITY_ERROR);
	return row->fullness >= NEAR_LIMIT ? MAX(severity, PK_SEVERITY_WARNING) : severity;
}

/* With no row, the headings. */
static void draw_row(const struct pk_top *top, int y, const struct pk_row *row, attr_t style)
{
	int x = 0;

	put(y, 0, COLS, style, "");
	for (const struct pk_column *column = pk_columns; column->title; column++) {
		__autobuf struct pk_buf text = {};
		int width = width_of(column);
		int indent;

		if (row && !column->is_text && pk_row_lacks_room(row->json))
			pk_buf_putc(&text, '-');
		else if (row)
			column->write(row, column->path, &text);
		else
			pk_buf_puts(&text, column->title);
		indent = column->is_text ? 0 : MAX(width - (int)text.len, 0);
		put(y, x + indent, width - indent,
		    style | (!row && column == top->table.sort ? A_UNDERLINE : 0),
		    pk_buf_str(&text));
		x += width + 1;
	}
}

/* Down to the line above the keys, with the newest last. */
static void draw_tail(const struct pk_tail *tail, int y, const char *title)
{
	int count = MIN(LINES - 2 - y, (int)MIN(tail->added, PK_TAIL_LINES));

	if (count > 0)
		put(y, 0, COLS, A_BOLD, title);
	for (int age = 0; age < count; age++) {
		const struct pk_tail_line *line = pk_tail_at(tail, (size_t)age);

		put(y + count - age, 0, COLS, style_of(line->severity), pk_buf_str(&line->text));
	}
}

static void draw_list(struct pk_top *top)
{
	const struct pk_table *table = &top->table;
	int verdicts = LINES < 16 ? 0 : (int)MIN(top->verdicts.added, VERDICT_LINES);
	int floor = LINES - 1 - (verdicts ? verdicts + 2 : 0);

	top->page = (size_t)MAX(floor - 2, 1);
	top->first =
		MIN(MIN(top->first, top->position), table->count - MIN(table->count, top->page));
	if (top->position >= top->first + top->page)
		top->first = top->position - top->page + 1;

	draw_row(top, 1, NULL, A_BOLD);
	for (size_t i = top->first; i < MIN(table->count, top->first + top->page); i++)
		draw_row(top, 2 + (int)(i - top->first), &table->rows[i],
			 style_of(severity_of(&table->rows[i])) |
				 (i == top->position ? A_REVERSE : 0));
	if (!table->count && !*top->trouble.text)
		put(2, 0, COLS, A_DIM, table->total ? "none matches" : "no sandbox is running");
	if (verdicts)
		draw_tail(&top->verdicts, floor + 1, "LATEST");
}

static void draw_use(int y, const cJSON *use, double limit)
{
	double fullness = limit > 0 ? use->valuedouble / limit : 0;
	attr_t style = style_of(fullness >= NEAR_LIMIT ? PK_SEVERITY_WARNING : PK_SEVERITY_INFO);
	__autobuf struct pk_buf text = {};

	pk_resource_label(use->string, &text);
	put_line(y, style, &text);
	pk_format_value(&text, use);
	put(y, 11, 12, style, pk_buf_str(&text));
	if (limit <= 0)
		return;

	pk_buf_reset(&text);
	pk_buf_putc(&text, '[');
	for (int i = 0; i < BAR_WIDTH; i++)
		pk_buf_putc(&text, i + 0.5 < fullness * BAR_WIDTH ? '#' : '.');
	pk_buf_printf(&text, "] %3.0f%% of ", fullness * 100);
	pk_format_amount(&text, use->string, limit);
	put(y, 24, COLS, style, pk_buf_str(&text));
}

static void draw_sandbox(const struct pk_top *top)
{
	const cJSON *json = top->opened;
	const cJSON *usage = pk_row_lacks_room(json) ? NULL : pk_get(json, "usage");
	bool live = pk_table_find(&top->table, pk_get_text(json, "id"));
	__autobuf struct pk_buf text = {};
	const cJSON *use;
	int y = 5;

	pk_text_display(&text, pk_get_text(json, "name"));
	put_line(1, A_REVERSE, &text);
	pk_text_display(&text, live ? pk_get_text(json, "state") : "gone");
	pk_buf_printf(&text, ", score %.0f, %.0f denied, policy ", pk_get_number(json, "score"),
		      pk_get_number(json, "denials"));
	pk_text_display(&text, pk_get_text(json, "policy"));
	if (*pk_get_text(json, "phase"))
		pk_buf_puts(&text, ", phase ");
	pk_text_display(&text, pk_get_text(json, "phase"));
	put_line(2, A_NORMAL, &text);
	pk_text_display(&text, pk_get_text(json, "cgroup"));
	put_line(3, A_DIM, &text);

	cJSON_ArrayForEach(use, usage)
		draw_use(y++, use, pk_get_number(pk_get(json, "limits"), use->string));
	draw_tail(&top->history, y + 1, "RECORDS");
}

void pk_screen_draw(struct pk_top *top)
{
	__autobuf struct pk_buf keys = {};

	erase();
	draw_title(top);
	if (top->opened) {
		draw_sandbox(top);
		pk_buf_puts(&keys, "Esc back  q quit");
	} else {
		draw_list(top);
		pk_buf_puts(&keys,
			    top->typing ? "Filter: "
					: "Up/Down move  Enter open  Left/Right sort  r reverse  "
					  "/ filter  q quit");
		pk_text_display(&keys, top->typing ? top->table.filter : "");
	}
	put_line(LINES - 1, top->typing ? A_BOLD : A_DIM, &keys);
	refresh();
}
