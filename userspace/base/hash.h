/*
 * uthash, keyed so that a sandbox cannot choose names that collide, and made to survive a failed
 * allocation: after HASH_ADD, PK_HASH_ADDED() says whether the item went in.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* SipHash-1-3 under the given key, and under one that is random for each process. */
uint64_t pk_hash_keyed(const uint64_t key[2], const void *data, size_t len);
uint64_t pk_hash(const void *data, size_t len);

#define HASH_FUNCTION(key, len, hash) ((hash) = (unsigned int)pk_hash(key, len))
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define PK_HASH_ADDED(handle) ((handle).tbl != NULL)

/* Empties a table, and hands each item to `destructor`. */
#define PK_HASH_DESTROY(handle, head, destructor)                    \
	do {                                                         \
		__typeof__(head) item_ = (head);                     \
		HASH_CLEAR(handle, head);                            \
		while (item_) {                                      \
			__typeof__(head) next_ = item_->handle.next; \
			destructor(item_);                           \
			item_ = next_;                               \
		}                                                    \
	} while (0)
