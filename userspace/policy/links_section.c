/* Reads the `resolved` section, and answers the other sections from it. */
#include <string.h>

#include "policy/sections.h"

static int read_link(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_link *link = target;
	struct pk_strings row;
	int r = pk_read_strings(reader, node, &row);

	if (r == 0 && !row.count)
		return pk_read_mismatch(reader, node, "a name, followed by what it leads to");
	if (r == 0)
		*link = (struct pk_link){row.items[0], {row.items + 1, row.count - 1}};
	return r;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct pk_link *)a)->name, ((const struct pk_link *)b)->name);
}

static int read_table(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_link_table *table = target;
	int r = pk_read_list(reader, node, read_link, sizeof(*table->items), &table->items,
			     &table->count);

	if (r == 0 && table->count)
		qsort(table->items, table->count, sizeof(*table->items), by_name);
	return r;
}

int pk_read_links(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_key keys[PK_LINK_KINDS + 1] = {};
	__autobuf struct pk_buf json = {};
	struct pk_links *links = target;

	for (size_t i = 0; i < PK_LINK_KINDS; i++)
		keys[i] =
			(struct pk_key){pk_link_kind_names[i], read_table, i * sizeof(*links->of)};
	pk_node_write(node, &json);
	links->json = pk_arena_strdup(reader->arena, pk_buf_str(&json));
	if (json.failed || !links->json)
		return pk_read_no_memory(reader);
	return pk_read_object(reader, node, keys, links->of);
}

int pk_read_ask_link(struct pk_doc_reader *reader, enum pk_link_kind kind, const char *name,
		     bool only_denies, const struct pk_link **link)
{
	struct pk_link_request *request = PK_ARENA_NEW(reader->arena, struct pk_link_request, 1);
	struct pk_links *links = &reader->policy->links;

	if (!request)
		return pk_read_no_memory(reader);
	*request = (struct pk_link_request){links->requests, kind, name, only_denies};
	links->requests = request;
	*link = pk_links_find(links, kind, name);
	if (!*link && kind == PK_LINK_PROGRAM)
		*link = pk_links_find(links, PK_LINK_SCRIPT, name);
	return 0;
}
