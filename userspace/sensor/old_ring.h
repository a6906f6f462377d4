/* The records that an earlier build's hooks left in their ring, in this build's layout. */
#pragma once

#include <bpf/libbpf.h>

struct pk_old_ring;

/* Takes the descriptor `map` over. */
int pk_old_ring_open(const struct btf *old, int map, const struct btf *new,
		     ring_buffer_sample_fn take, void *context, struct pk_old_ring **result);
void pk_old_ring_close(struct pk_old_ring *ring);

/* As ring_buffer__consume(). */
int pk_old_ring_consume(struct pk_old_ring *ring);
