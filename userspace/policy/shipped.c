#include "policy/shipped.h"

#include "base/text.h"

/* Each is rules/NAME.json, and is proved by rules/scenarios/NAME.json. */
#define SHIPPED(X) X(default) X(agent) X(strict) X(build) X(eval)

#define EMBED(symbol, path)                          \
	__asm__(".pushsection .rodata\n"             \
		".globl " #symbol "\n" #symbol ":\n" \
		".incbin \"" path "\"\n"             \
		".byte 0\n"                          \
		".popsection");
#define EMBED_POLICY(name)                                           \
	EMBED(pk_shipped_##name, "rules/" #name ".json")             \
	EMBED(pk_scenarios_##name, "rules/scenarios/" #name ".json") \
	extern const char pk_shipped_##name[], pk_scenarios_##name[];
#define ROW(name) {#name, pk_shipped_##name, pk_scenarios_##name},

SHIPPED(EMBED_POLICY)
EMBED(pk_shipped_schema, "rules/schema/policy.json")

const struct pk_shipped pk_shipped[] = {SHIPPED(ROW){}};

const struct pk_shipped *pk_shipped_find(const char *name)
{
	for (const struct pk_shipped *shipped = pk_shipped; shipped->name; shipped++)
		if (pk_streq(shipped->name, name))
			return shipped;
	return NULL;
}
