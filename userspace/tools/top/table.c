#include "tools/top/table.h"

#include "base/clock.h"
#include "base/text.h"

void pk_resource_label(const char *key, struct pk_buf *out)
{
	__autofree char *name = strndup(key, strcspn(key, "_"));

	pk_text_display(out, name ? name : "");
}

static void text(const struct pk_row *row, const char *path, struct pk_buf *out)
{
	pk_text_display(out, pk_get_text(row->json, path));
}

/* In at most four characters. */
static void scaled(double value, double step, const char *suffixes, struct pk_buf *out)
{
	const char *suffix = NULL;

	while (value >= 999.5 && *suffixes) {
		suffix = suffixes++;
		value /= step;
	}
	if (suffix)
		pk_buf_printf(out, "%.*f%c", value < 9.95, value, *suffix);
	else
		pk_buf_printf(out, "%.0f", value);
}

static void count(const struct pk_row *row, const char *path, struct pk_buf *out)
{
	scaled(pk_get_number(row->json, path), 1000, "kMG", out);
}

static void size(const struct pk_row *row, const char *path, struct pk_buf *out)
{
	scaled(pk_get_number(row->json, path), 1024, "KMGTP", out);
}

static void cpu(const struct pk_row *row, const char *path __maybe_unused, struct pk_buf *out)
{
	if (row->cores >= 0)
		pk_buf_printf(out, "%.0f", row->cores * 100);
}

static void limit(const struct pk_row *row, const char *path __maybe_unused, struct pk_buf *out)
{
	if (!row->nearest)
		return;
	pk_buf_printf(out, "%3.0f%% ", MIN(row->fullness * 100, 999));
	if (pk_streq(row->nearest, "processes"))
		pk_buf_puts(out, "procs");
	else
		pk_resource_label(row->nearest, out);
}

static void verdict(const struct pk_row *row, const char *path, struct pk_buf *out)
{
	if (pk_verdict_is_on_call(pk_get(row->json, "last_verdict")))
		pk_buf_puts(out, "call: ");
	text(row, path, out);
}

const struct pk_column pk_columns[] = {
	{"SANDBOX", "name", 0, true, text, "name"},
	{"STATE", "state", 9, true, text, "state"},
	{"SCORE", "score", 5, false, count, "score"},
	{"CPU%", "cpu", 4, false, cpu, NULL},
	{"MEM", "memory", 4, false, size, "usage.memory_bytes"},
	{"PROC", "processes", 4, false, count, "usage.processes"},
	{"DISK", "disk", 4, false, size, "usage.disk_bytes"},
	{" USE OF", "limit", 12, true, limit, NULL},
	{"LAST VERDICT", "verdict", 0, true, verdict, "last_verdict.rule"},
	{},
};

static int by_id(const void *left, const void *right)
{
	return strcmp(((const struct pk_row *)left)->word, ((const struct pk_row *)right)->word);
}

const struct pk_row *pk_table_find(const struct pk_table *table, const char *id)
{
	if (!table->total)
		return NULL;
	return bsearch(&(struct pk_row){.word = id}, table->all, table->total, sizeof(*table->all),
		       by_id);
}

static struct pk_row make_row(const struct pk_table *before, const cJSON *json, uint64_t now)
{
	struct pk_row row = {json, -1, -1, .word = pk_get_text(json, "id")};
	const struct pk_row *old = pk_table_find(before, row.word);
	const cJSON *limits = pk_row_lacks_room(json) ? NULL : pk_get(json, "limits");
	const cJSON *usage = pk_get(json, "usage");
	const cJSON *item;

	if (old && now > before->time) {
		double used = pk_get_number(usage, "cpu_seconds") -
			      pk_get_number(old->json, "usage.cpu_seconds");

		row.cores = MAX(used, 0) * PK_SEC / (double)(now - before->time);
	}
	cJSON_ArrayForEach(item, limits) {
		double fullness = pk_get_number(usage, item->string) / item->valuedouble;

		if (item->valuedouble > 0 && fullness > row.fullness) {
			row.fullness = fullness;
			row.nearest = item->string;
		}
	}
	return row;
}

void pk_table_update(struct pk_table *table, cJSON *sandboxes, uint64_t now)
{
	size_t room = (size_t)cJSON_GetArraySize(sandboxes) + 1;
	struct pk_row *all = calloc(2 * room, sizeof(*all));
	size_t total = 0;

	for (const cJSON *json = all && sandboxes ? sandboxes->child : NULL; json;
	     json = json->next)
		all[total++] = make_row(table, json, now);
	if (total)
		qsort(all, total, sizeof(*all), by_id);

	pk_table_release(table);
	table->sandboxes = sandboxes;
	table->time = now;
	table->all = all;
	table->total = total;
	table->rows = all ? all + room : NULL;
	pk_table_arrange(table);
}

/* Great numbers first, and words from A on, but before none at all. */
static int by_keys(const void *left, const void *right)
{
	const struct pk_row *a = left;
	const struct pk_row *b = right;
	int order = (a->rank < b->rank) - (a->rank > b->rank) ?: strverscmp(a->word, b->word);

	return order * a->direction
		       ?: strverscmp(pk_get_text(a->json, "name"), pk_get_text(b->json, "name"));
}

static bool passes(const struct pk_row *row, const char *filter)
{
	static const char *const paths[] = {"name", "policy", "phase", "state",
					    "last_verdict.rule"};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (strcasestr(pk_get_text(row->json, paths[i]), filter))
			return true;
	return false;
}

void pk_table_arrange(struct pk_table *table)
{
	const struct pk_column *sort = table->sort;

	table->count = 0;
	for (size_t i = 0; i < table->total; i++) {
		struct pk_row row = table->all[i];

		row.direction = table->reversed ? -1 : 1;
		row.word = sort->path ? pk_get_text(row.json, sort->path) : "";
		if (!sort->path)
			row.rank = sort->write == cpu ? row.cores : row.fullness;
		else
			row.rank = sort->is_text ? *row.word != '\0'
						 : pk_get_number(row.json, sort->path);
		if (passes(&row, table->filter))
			table->rows[table->count++] = row;
	}
	if (table->count)
		qsort(table->rows, table->count, sizeof(*table->rows), by_keys);
}

void pk_table_release(struct pk_table *table)
{
	cJSON_Delete(TAKE_PTR(table->sandboxes));
	free(TAKE_PTR(table->all));
	table->total = table->count = 0;
}
