/* The slots, as memory. The kernel has them in pages, which are added as they are needed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/wire.h"

/* Of this build's hooks, or of an earlier one's. */
struct pk_slot_pages {
	uint32_t per_page;
	uint32_t count;
	size_t stride;
	char *data[PK_SLOT_PAGES];
};

/* Maps the array `first`, and the pages after it in `rest`, which may be negative. */
int pk_slot_pages_map(struct pk_slot_pages *pages, int first, int rest);
int pk_slot_pages_add(struct pk_slot_pages *pages, int fd);
void pk_slot_pages_unmap(struct pk_slot_pages *pages);

/* How many slots they have. Another thread may be adding a page. */
uint32_t pk_slot_pages_room(const struct pk_slot_pages *pages);
/* NULL past the last. */
void *pk_slot_pages_at(const struct pk_slot_pages *pages, uint32_t index);
