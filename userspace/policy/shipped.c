#include "policy/shipped.h"

#include "base/text.h"

/* Each is rules/NAME.json. */
#define SHIPPED(X) X(default)

#define EMBED(name)                                  \
	__asm__(".pushsection .rodata\n"             \
		"pk_shipped_" #name ":\n"            \
		".incbin \"rules/" #name ".json\"\n" \
		".byte 0\n"                          \
		".popsection");                      \
	extern const char pk_shipped_##name[];
#define ROW(name) {#name, pk_shipped_##name},

SHIPPED(EMBED)

const struct pk_shipped pk_shipped[] = {SHIPPED(ROW){}};

const struct pk_shipped *pk_shipped_find(const char *name)
{
	for (const struct pk_shipped *shipped = pk_shipped; shipped->name; shipped++)
		if (pk_streq(shipped->name, name))
			return shipped;
	return NULL;
}
