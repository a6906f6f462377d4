/* The name whose lookup last gave each address. The one answered longest ago makes room. */
#pragma once

#include "base/addr.h"
#include "base/codec.h"

#define PK_NAMES_MAX 4096

/* A zeroed one is empty. */
struct pk_names {
	struct pk_name *by_addr;
};

void pk_names_release(struct pk_names *names);
/* Returns false if the address had that name already. */
bool pk_names_note(struct pk_names *names, const struct pk_addr *addr, const char *name);
const char *pk_names_find(const struct pk_names *names, const struct pk_addr *addr);
void pk_names_code(struct pk_names *names, struct pk_codec *codec);
