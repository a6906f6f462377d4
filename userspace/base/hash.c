#include "base/hash.h"

#include <stdlib.h>

static uint64_t rotate(uint64_t word, unsigned int bits)
{
	return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4])
{
	v[0] += v[1];
	v[2] += v[3];
	v[1] = rotate(v[1], 13) ^ v[0];
	v[3] = rotate(v[3], 16) ^ v[2];
	v[0] = rotate(v[0], 32) + v[3];
	v[2] += v[1];
	v[1] = rotate(v[1], 17) ^ v[2];
	v[3] = rotate(v[3], 21) ^ v[0];
	v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
	v[3] ^= word;
	mix(v);
	v[0] ^= word;
}

uint64_t pk_hash_keyed(const uint64_t key[2], const void *data, size_t len)
{
	uint64_t v[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
			 key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
	uint64_t last = (uint64_t)len << 56;
	const uint8_t *next = data;
	uint64_t word;

	for (; len >= sizeof(word); len -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		absorb(v, word);
	}
	for (size_t i = 0; i < len; i++)
		last |= (uint64_t)next[i] << (8 * i);
	absorb(v, last);

	v[2] ^= 0xff;
	for (int i = 0; i < 3; i++)
		mix(v);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* Written once, before main(). */
static uint64_t process_key[2];

__attribute__((constructor)) static void choose_key(void)
{
	arc4random_buf(process_key, sizeof(process_key));
}

uint64_t pk_hash(const void *data, size_t len)
{
	return pk_hash_keyed(process_key, data, len);
}
