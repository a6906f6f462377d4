#include "policy/shipped.h"

#include "base/text.h"

/* Each is rules/NAME.json or rules/packs/NAME.json, and is proved by rules/scenarios/NAME.json. */
#define POLICIES(X) X(default) X(agent) X(strict) X(build) X(eval)
/* clang-format off */
#define PACKS(X)                            \
	X(secrets, "secrets")               \
	X(supply_chain, "supply-chain")     \
	X(persistence, "persistence")       \
	X(reward_hacking, "reward-hacking") \
	X(resource_abuse, "resource-abuse") \
	X(anomalies, "anomalies")
/* clang-format on */

#define EMBED(symbol, path)                          \
	__asm__(".pushsection .rodata\n"             \
		".globl " #symbol "\n" #symbol ":\n" \
		".incbin \"" path "\"\n"             \
		".byte 0\n"                          \
		".popsection");
#define EMBED_BOTH(symbol, folder, name)                              \
	EMBED(pk_shipped_##symbol, folder name ".json")               \
	EMBED(pk_scenarios_##symbol, "rules/scenarios/" name ".json") \
	extern const char pk_shipped_##symbol[], pk_scenarios_##symbol[];
#define EMBED_POLICY(name) EMBED_BOTH(name, "rules/", #name)
#define EMBED_PACK(symbol, name) EMBED_BOTH(symbol, "rules/packs/", name)
#define POLICY_ROW(name) {#name, #name, pk_shipped_##name, pk_scenarios_##name},
#define PACK_ROW(symbol, name) {name, "pack " name, pk_shipped_##symbol, pk_scenarios_##symbol},

POLICIES(EMBED_POLICY)
PACKS(EMBED_PACK)
EMBED(pk_shipped_schema, "rules/schema/policy.json")

const struct pk_shipped pk_shipped[] = {POLICIES(POLICY_ROW){}};
const struct pk_shipped pk_shipped_packs[] = {PACKS(PACK_ROW){}};

_Static_assert(ARRAY_SIZE(pk_shipped) <= PK_SHIPPED_MAX, "too many policies");
_Static_assert(ARRAY_SIZE(pk_shipped_packs) <= PK_SHIPPED_MAX, "too many packs");

static const struct pk_shipped *find(const struct pk_shipped *shipped, const char *name)
{
	for (; shipped->name; shipped++)
		if (pk_streq(shipped->name, name))
			return shipped;
	return NULL;
}

const struct pk_shipped *pk_shipped_find(const char *name)
{
	return find(pk_shipped, name);
}

const struct pk_shipped *pk_shipped_find_pack(const char *name)
{
	return find(pk_shipped_packs, name);
}

bool pk_shipped_has_file(const char *file)
{
	for (const struct pk_shipped *pack = pk_shipped_packs; file && pack->name; pack++)
		if (pk_streq(pack->file, file))
			return true;
	return file && pk_shipped_find(file);
}
