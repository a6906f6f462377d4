#include "policy/links.h"

#include <string.h>

const char *const pk_link_kind_names[PK_LINK_KINDS] = {
	[PK_LINK_PROGRAM] = "programs",
	[PK_LINK_SCRIPT] = "scripts",
	[PK_LINK_PATH] = "paths",
	[PK_LINK_HOST] = "hosts",
};

static int by_name(const void *name, const void *link)
{
	return strcmp(name, ((const struct pk_link *)link)->name);
}

const struct pk_link *pk_links_find(const struct pk_links *links, enum pk_link_kind kind,
				    const char *name)
{
	const struct pk_link_table *table = &links->of[kind];

	return table->count
		       ? bsearch(name, table->items, table->count, sizeof(*table->items), by_name)
		       : NULL;
}
