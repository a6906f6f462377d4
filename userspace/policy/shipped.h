/* The policies of rules/, built into the binary. */
#pragma once

struct pk_shipped {
	const char *name;
	const char *text;
};

/* Ends with a zeroed row. */
extern const struct pk_shipped pk_shipped[];

const struct pk_shipped *pk_shipped_find(const char *name);
