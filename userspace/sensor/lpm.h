/* The parts of tables.c. A trie gives only its longest match, so each value sums up the shorter. */
#pragma once

#include <string.h>

#include "policy/policy.h"
#include "sensor/internal.h"

int pk_lpm_install_network(struct pk_sensor *sensor, uint32_t number,
			   const struct pk_policy *policy);
int pk_lpm_install_built_in(struct pk_sensor *sensor);
int pk_lpm_install_programs(struct pk_sensor *sensor, uint32_t number,
			    const struct pk_policy *policy);

/* A key for `len` bytes of `text`: with the NUL it matches that text, and without, any longer one.
 */
static inline struct pk_text_key pk_text_key(uint32_t number, const char *text, size_t len)
{
	struct pk_text_key key = {.policy = (uint16_t)number};

	len = MIN(len, sizeof(key.text));
	memcpy(key.text, text, len);
	key.bits = (uint32_t)(sizeof(key.policy) + len) * 8;
	return key;
}

static inline bool pk_text_key_covers(const struct pk_text_key *wide,
				      const struct pk_text_key *narrow)
{
	return wide->bits <= narrow->bits &&
	       memcmp(wide->text, narrow->text, wide->bits / 8 - sizeof(wide->policy)) == 0;
}
