#include "sensor/map_copy.h"

#include <bpf/bpf.h>
#include <string.h>

#include "sensor/layout.h"

#define BATCH 512

static bool is_queue(const struct bpf_map *map)
{
	return !bpf_map__key_size(map);
}

int pk_map_copy_open(struct pk_map_copy *copy, const struct btf *old, int from,
		     const struct btf *new, const struct bpf_map *to)
{
	const char *name = bpf_map__name(to);
	struct bpf_map_info info = {};
	int r = bpf_obj_get_info_by_fd(from, &info, &(uint32_t){sizeof(info)});

	*copy = (struct pk_map_copy){
		.to = to, .from = from, .from_trie = info.type == BPF_MAP_TYPE_LPM_TRIE};
	if (r == 0 && (info.type == BPF_MAP_TYPE_SK_STORAGE || !info.key_size != is_queue(to)))
		return -EOPNOTSUPP;
	if (r == 0 && !is_queue(to))
		r = pk_conversion_plan(&copy->key, old, pk_layout_map_part(old, name, "key"), new,
				       pk_layout_map_part(new, name, "key"), "");
	return r
		       ?: pk_conversion_plan(&copy->value, old,
					     pk_layout_map_part(old, name, "value"), new,
					     pk_layout_map_part(new, name, "value"), "");
}

void pk_map_copy_close(struct pk_map_copy *copy)
{
	pk_closep(&copy->from);
	pk_conversion_release(&copy->key);
	pk_conversion_release(&copy->value);
	pk_buf_release(&copy->seen);
	pk_buf_release(&copy->added);
}

/* A row is a value and then its key, both converted and aligned. */
static size_t key_offset(const struct pk_map_copy *copy)
{
	return roundup(copy->value.to_size, sizeof(uint64_t));
}

static size_t row_size(const struct pk_map_copy *copy)
{
	return key_offset(copy) + roundup(copy->key.to_size, sizeof(uint64_t));
}

static int by_key(const void *a, const void *b, void *context)
{
	const struct pk_map_copy *copy = context;

	return memcmp((const char *)a + key_offset(copy), (const char *)b + key_offset(copy),
		      copy->key.to_size);
}

static void add_row(const struct pk_map_copy *copy, const char *key, const char *value,
		    struct pk_buf *rows)
{
	char *row = pk_buf_reserve(rows, row_size(copy));

	if (!row)
		return;
	pk_convert(&copy->value, value, row);
	pk_convert(&copy->key, key, row + key_offset(copy));
	/* A trie's key begins with how much of the rest must match. */
	if (bpf_map__type(copy->to) == BPF_MAP_TYPE_LPM_TRIE && !copy->from_trie)
		*(uint32_t *)(row + key_offset(copy)) =
			(uint32_t)(copy->key.to_size - sizeof(uint32_t)) * 8;
	if (!copy->wanted || copy->wanted(row))
		pk_buf_truncate(rows, rows->len + row_size(copy));
}

/* In batches, because a walk by keys starts again whenever its key is deleted. */
static int read_rows(struct pk_map_copy *copy, struct pk_buf *rows)
{
	__autofree char *keys = calloc(BATCH, copy->key.from_size);
	__autofree char *values = calloc(BATCH, copy->value.from_size);
	__autofree char *cursor = calloc(1, copy->key.from_size + sizeof(uint32_t));
	int r = keys && values && cursor ? 0 : -ENOMEM;

	for (char *from = NULL; r == 0; from = cursor) {
		uint32_t count = BATCH;

		r = bpf_map_lookup_batch(copy->from, from, cursor, keys, values, &count, NULL);
		for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++)
			add_row(copy, keys + i * copy->key.from_size,
				values + i * copy->value.from_size, rows);
	}
	if (r != -ENOENT || rows->failed)
		return rows->failed ? -ENOMEM : r;
	if (rows->len)
		qsort_r(rows->data, rows->len / row_size(copy), row_size(copy), by_key, copy);
	return 0;
}

/* Either row may be NULL. What the new hooks have added or deleted themselves stands. */
static int repeat(struct pk_map_copy *copy, const char *before, const char *after, char *live)
{
	const char *key = (before ?: after) + key_offset(copy);
	int map = bpf_map__fd(copy->to);
	int r = 0;

	if (!after) {
		r = bpf_map_delete_elem(map, key);
	} else if (!before) {
		/* Every entry of an array exists. */
		r = bpf_map_update_elem(
			map, key, after,
			bpf_map__type(copy->to) == BPF_MAP_TYPE_ARRAY ? BPF_ANY : BPF_NOEXIST);
		pk_buf_append(&copy->added, key, copy->key.to_size);
	} else if (memcmp(before, after, copy->value.to_size) != 0 &&
		   bpf_map_lookup_elem(map, key, live) == 0) {
		pk_conversion_merge(&copy->value, live, before, after);
		r = bpf_map_update_elem(map, key, live, BPF_EXIST);
	}
	if (copy->on_both && (r == -EEXIST || (r == -ENOENT && !after)))
		copy->on_both(copy->context, after ?: before, after ? 1 : -1);
	return r == -ENOENT || r == -EEXIST ? 0 : r;
}

static int move_queue(struct pk_map_copy *copy, char *value)
{
	__autofree char *old = malloc(copy->value.from_size);
	int r = old ? 0 : -ENOMEM;

	while (r == 0 && bpf_map_lookup_and_delete_elem(copy->from, NULL, old) == 0) {
		pk_convert(&copy->value, old, value);
		r = bpf_map_update_elem(bpf_map__fd(copy->to), NULL, value, BPF_ANY);
	}
	return r;
}

int pk_map_copy_pass(struct pk_map_copy *copy, bool last)
{
	__autofree char *value = malloc(copy->value.to_size);
	__autobuf struct pk_buf rows = {};
	size_t i = 0, j = 0;
	int r;

	if (!value)
		return -ENOMEM;
	if (is_queue(copy->to))
		return last ? move_queue(copy, value) : 0;
	r = read_rows(copy, &rows);
	if (r < 0)
		return r;

	while (i < copy->seen.len || j < rows.len) {
		const char *before = i < copy->seen.len ? copy->seen.data + i : NULL;
		const char *after = j < rows.len ? rows.data + j : NULL;
		int order = before && after ? by_key(before, after, copy) : before ? -1 : 1;

		r = repeat(copy, order <= 0 ? before : NULL, order >= 0 ? after : NULL, value) ?: r;
		i += order <= 0 ? row_size(copy) : 0;
		j += order >= 0 ? row_size(copy) : 0;
	}
	rows = PK_TAKE(copy->seen, rows);
	return r;
}
