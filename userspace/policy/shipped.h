/* The policies of rules/, built into the binary. */
#pragma once

struct pk_shipped {
	const char *name;
	const char *text;
	const char *scenarios;
};

/* Starts with "default", and ends with a zeroed row. */
extern const struct pk_shipped pk_shipped[];

extern const char pk_shipped_schema[];

const struct pk_shipped *pk_shipped_find(const char *name);
