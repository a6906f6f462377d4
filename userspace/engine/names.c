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

bool pk_names_note(struct pk_names *names, const struct pk_addr *addr, const char *name)
{
	size_t size = strnlen(name, PK_NAME_MAX - 1) + 1;
	struct pk_name *entry = find(names, addr);
	bool known = entry && pk_streq(entry->text, name);

	if (known && !entry->hh.next)
		return false;
	if (!entry && HASH_COUNT(names->by_addr) == PK_NAMES_MAX)
		entry = names->by_addr;
	if (entry)
		HASH_DEL(names->by_addr, entry);
	if (!entry || strlen(entry->text) + 1 < size) {
		free(entry);
		entry = malloc(sizeof(*entry) + size);
		if (!entry)
			return true;
	}
	entry->addr = *addr;
	pk_text_copy(entry->text, size, name);
	HASH_ADD(hh, names->by_addr, addr, sizeof(entry->addr), entry);
	if (!PK_HASH_ADDED(entry->hh))
		free(entry);
	return !known;
}

const char *pk_names_find(const struct pk_names *names, const struct pk_addr *addr)
{
	const struct pk_name *entry = find(names, addr);

	return entry ? entry->text : NULL;
}

static void code_name(struct pk_names *names, struct pk_codec *codec, struct pk_addr addr,
		      const char *text)
{
	pk_codec_begin(codec);
	pk_codec_fixed(codec, &addr, sizeof(addr));
	pk_codec_text(codec, &text);
	pk_codec_end(codec);
	if (pk_codec_check(codec, text))
		pk_names_note(names, &addr, text);
}

void pk_names_code(struct pk_names *names, struct pk_codec *codec)
{
	pk_codec_begin(codec);
	for (const struct pk_name *entry = names->by_addr; codec->out && entry;
	     entry = entry->hh.next)
		code_name(names, codec, entry->addr, entry->text);
	while (pk_codec_more(codec))
		code_name(names, codec, (struct pk_addr){}, NULL);
	pk_codec_end(codec);
}
