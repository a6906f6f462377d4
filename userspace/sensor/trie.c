#include "sensor/trie.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/macro.h"

/* The kernel allows none longer. */
struct key {
	uint32_t bits;
	uint8_t data[256];
};

/*
 * The kernel lists a trie from the left, children first, and only from a key that is there. So we
 * put in the leftmost key that the prefix can have, and all the others follow it.
 */
int pk_trie_erase(int map, const void *prefix, __u16 stamp)
{
	__autofree struct pk_path_rule *value = NULL;
	struct bpf_map_info info = {};
	size_t len = *(const uint32_t *)prefix / 8;
	struct key key = {}, next = {};
	bool more = true;
	int r = bpf_obj_get_info_by_fd(map, &info, &(uint32_t){sizeof(info)});

	if (r < 0)
		return r;
	value = calloc(1, MAX(info.value_size, sizeof(*value)));
	if (!value)
		return -ENOMEM;
	key.bits = (info.key_size - (uint32_t)sizeof(key.bits)) * 8;
	memcpy(key.data, (const char *)prefix + sizeof(key.bits), len);

	for (r = bpf_map_update_elem(map, &key, value, BPF_ANY); r == 0 && more; key = next) {
		r = bpf_map_get_next_key(map, &key, &next);
		if (r < 0 && r != -ENOENT)
			return r;
		more = r == 0 && memcmp(next.data, key.data, len) == 0;
		r = stamp ? bpf_map_lookup_elem(map, &key, value) : 0;
		if (r == 0 && (!stamp || value->first != stamp))
			r = bpf_map_delete_elem(map, &key);
	}
	return r;
}
