/* What follows a container's kill: a word for the kubelet, and a count of its returns. */
#pragma once

#include "engine/engine.h"
#include "journal/record.h"

/* The containers that were killed most recently. */
struct pk_obituaries {
	struct pk_obituary {
		uint64_t key;
		unsigned int revivals;
		bool dead;
	} items[4096];
	size_t count;
};

/* Names a container across its restarts, for which Kubernetes makes new ids. It is never 0. */
uint64_t pk_obituary_key(const cJSON *container);
void pk_obituary_note(struct pk_obituaries *list, uint64_t key);
/* If it was last seen killed: how many times it has come back, with this one. Else 0. */
unsigned int pk_obituary_revive(struct pk_obituaries *list, uint64_t key);

/* Opens the file whose text `kubectl describe` shows, by its path under the keeper's root; or -1.
 */
int pk_obituary_open_log(uint32_t keeper, const char *path);
void pk_obituary_write_log(int log, const struct pk_verdict *verdict);
