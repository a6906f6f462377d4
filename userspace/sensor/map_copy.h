/* Keeps a map up to date with one of another layout, while hooks are changing either. */
#pragma once

#include <bpf/libbpf.h>

#include "sensor/convert.h"

struct pk_map_copy {
	const struct bpf_map *to;
	int from;
	bool from_trie;
	struct pk_conversion key, value;
	bool (*wanted)(const void *value); /* if set, it picks the entries */
	/* If set, it hears of an entry that both sides have added (1) or deleted (-1). */
	void (*on_both)(void *context, const void *value, int change);
	void *context;
	struct pk_buf seen;  /* at the last pass: values and keys, by key */
	struct pk_buf added; /* keys, since the owner last emptied this */
};

/* Takes the descriptor `from` over. -EOPNOTSUPP: the entries of such a map cannot be listed. */
int pk_map_copy_open(struct pk_map_copy *copy, const struct btf *old, int from,
		     const struct btf *new, const struct bpf_map *to);
void pk_map_copy_close(struct pk_map_copy *copy);

/*
 * Repeats what has been added, changed and deleted since the last pass. A queue cannot be read
 * without being emptied, so it waits for the pass that is `last`.
 */
int pk_map_copy_pass(struct pk_map_copy *copy, bool last);
