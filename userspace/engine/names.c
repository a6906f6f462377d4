#include "engine/names.h"

#include "base/hash.h"
#include "base/text.h"
#include "policy/policy.h"

struct pk_name {
	UT_hash_handle hh;
	struct pk_addr addr;
	char text[];
};

void pk_names_release(struct pk_names *names)
{
	PK_HASH_DESTROY(hh, names->by_addr, free);
}

static struct pk_name *find(const struct pk_names *names, const struct pk_addr *addr)
{
	struct pk_name *entry;

	HASH_FIND(hh, names->by_addr, addr, sizeof(*addr), entry);
	return entry;
}

void pk_names_note(struct pk_names *names, const struct pk_addr *addr, const char *name)
{
	size_t size = strnlen(name, PK_NAME_MAX - 1) + 1;
	struct pk_name *entry = find(names, addr);

	if (entry && !entry->hh.next && pk_streq(entry->text, name))
		return;
	if (!entry && HASH_COUNT(names->by_addr) == PK_NAMES_MAX)
		entry = names->by_addr;
	if (entry)
		HASH_DEL(names->by_addr, entry);
	if (!entry || strlen(entry->text) + 1 < size) {
		free(entry);
		entry = malloc(sizeof(*entry) + size);
		if (!entry)
			return;
	}
	entry->addr = *addr;
	pk_text_copy(entry->text, size, name);
	HASH_ADD(hh, names->by_addr, addr, sizeof(entry->addr), entry);
	if (!PK_HASH_ADDED(entry->hh))
		free(entry);
}

const char *pk_names_find(const struct pk_names *names, const struct pk_addr *addr)
{
	const struct pk_name *entry = find(names, addr);

	return entry ? entry->text : NULL;
}
