#include <curses.h>

#include "base/text.h"
#include "tools/top/top.h"

#define ESCAPE 27
#define DELETE 127

/* At the top, the mark belongs to no sandbox, so the list stays put as the order changes. */
static void mark(struct pk_top *top, size_t position)
{
	const struct pk_table *table = &top->table;

	top->position = MIN(position, table->count - !!table->count);
	pk_text_copy(top->selected, sizeof(top->selected),
		     top->position ? pk_get_text(table->rows[top->position].json, "id") : "");
}

void pk_top_settle(struct pk_top *top)
{
	const struct pk_table *table = &top->table;
	const struct pk_row *row = pk_table_find(table, pk_get_text(top->opened, "id"));

	if (top->opened && row) {
		cJSON_Delete(top->opened);
		top->opened = cJSON_Duplicate(row->json, true);
	}
	for (size_t i = 0; i < table->count; i++)
		if (pk_streq(pk_get_text(table->rows[i].json, "id"), top->selected))
			top->position = i;
	mark(top, top->position);
}

static void rearrange(struct pk_top *top)
{
	pk_table_arrange(&top->table);
	mark(top, 0);
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void type(struct pk_top *top, int key)
{
	char *filter = top->table.filter;
	size_t len = strlen(filter);

	if (key == ESCAPE) {
		len = 0;
	} else if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
		while (len && (filter[--len] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && key <= UCHAR_MAX && len + 1 < sizeof(top->table.filter)) {
		filter[len++] = (char)key;
	}
	filter[len] = '\0';
	top->typing = key != ESCAPE && !is_enter(key);
	rearrange(top);
}

static void shift_sort(struct pk_top *top, bool forward)
{
	size_t at = (size_t)(top->table.sort - pk_columns);
	size_t count = at + 1;

	while (pk_columns[count].title)
		count++;
	top->table.sort = &pk_columns[(at + (forward ? 1 : count - 1)) % count];
	rearrange(top);
}

static void press_in_list(struct pk_top *top, int key)
{
	size_t at = top->position;

	if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE) {
		mark(top, at + (key == KEY_NPAGE ? top->page : 1));
	} else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE) {
		mark(top, at - MIN(at, key == KEY_PPAGE ? top->page : 1));
	} else if (key == KEY_HOME || key == KEY_END) {
		mark(top, key == KEY_END ? SIZE_MAX : 0);
	} else if (key == KEY_RIGHT || key == 's' || key == KEY_LEFT) {
		shift_sort(top, key != KEY_LEFT);
	} else if (key == 'r') {
		top->table.reversed = !top->table.reversed;
		rearrange(top);
	} else if (key == '/') {
		top->typing = true;
	} else if (key == ESCAPE) {
		type(top, key);
	} else if (is_enter(key) && top->table.count) {
		top->opened = cJSON_Duplicate(top->table.rows[at].json, true);
		pk_tail_open(&top->history, top->journal, pk_get_text(top->opened, "id"));
	}
}

bool pk_top_press(struct pk_top *top, int key)
{
	if (key == KEY_RESIZE)
		return true;
	if (top->typing) {
		type(top, key);
	} else if (key == 'q') {
		return false;
	} else if (!top->opened) {
		press_in_list(top, key);
	} else if (key == ESCAPE || key == KEY_LEFT || is_enter(key)) {
		cJSON_Delete(TAKE_PTR(top->opened));
		pk_tail_release(&top->history);
	}
	return true;
}

void pk_top_release(struct pk_top *top)
{
	pk_table_release(&top->table);
	pk_tail_release(&top->verdicts);
	pk_tail_release(&top->history);
	cJSON_Delete(top->status);
	cJSON_Delete(top->opened);
	pk_closep(&top->journal);
}
