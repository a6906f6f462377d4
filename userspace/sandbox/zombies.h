/* A sandbox's part in a census of zombies. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pk_sandbox;

void pk_sandbox_census_begin(struct pk_sandbox *sandbox);
/* Counts a zombie whose parent is of this incarnation. */
void pk_sandbox_census_add(struct pk_sandbox *sandbox, uint64_t incarnation);
/* Returns whether it wants another. */
bool pk_sandbox_census_end(struct pk_sandbox *sandbox, int result);
