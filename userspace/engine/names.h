/* The name whose lookup last gave each address. The one answered longest ago makes room. */
#pragma once

#include "base/addr.h"

#define PK_NAMES_MAX 4096

/* A zeroed one is empty. */
struct pk_names {
	struct pk_name *by_addr;
};

void pk_names_release(struct pk_names *names);
void pk_names_note(struct pk_names *names, const struct pk_addr *addr, const char *name);
const char *pk_names_find(const struct pk_names *names, const struct pk_addr *addr);
