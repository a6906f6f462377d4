/* The policies and packs of rules/, built into the binary. */
#pragma once

#include <stdbool.h>

#define PK_SHIPPED_MAX 16 /* of either kind */

struct pk_shipped {
	const char *name;
	const char *file; /* what the places in it give as their file */
	const char *text;
	const char *scenarios;
};

/* Starts with "default", and ends with a zeroed row. */
extern const struct pk_shipped pk_shipped[];
/* Ends with a zeroed row. */
extern const struct pk_shipped pk_shipped_packs[];

extern const char pk_shipped_schema[];

const struct pk_shipped *pk_shipped_find(const char *name);
const struct pk_shipped *pk_shipped_find_pack(const char *name);
/* Whether a place's file, which may be NULL, is a shipped policy or pack. */
bool pk_shipped_has_file(const char *file);
