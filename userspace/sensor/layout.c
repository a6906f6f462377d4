#include "sensor/layout.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "base/macro.h"
#include "base/text.h"

static const char *name_of(const struct btf *btf, uint32_t id)
{
	return btf__name_by_offset(btf, btf__type_by_id(btf, id)->name_off);
}

uint32_t pk_layout_struct(const struct btf *btf, const char *name)
{
	int id = btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT);

	return (uint32_t)MAX(id, 0);
}

/* libbpf describes a map as a struct of pointers. */
static uint32_t map_definition(const struct btf *btf, const char *map)
{
	int id = btf__find_by_name_kind(btf, map, BTF_KIND_VAR);

	return id < 0 ? 0 : (uint32_t)btf__resolve_type(btf, (uint32_t)id);
}

uint32_t pk_layout_map_part(const struct btf *btf, const char *map, const char *part)
{
	const struct btf_type *type = btf__type_by_id(btf, map_definition(btf, map));

	for (uint16_t i = 0; btf_is_struct(type) && i < btf_vlen(type); i++)
		if (pk_streq(pk_layout_field_name(btf, &btf_members(type)[i]), part))
			return btf__type_by_id(btf, btf_members(type)[i].type)->type;
	return 0;
}

const char *pk_layout_field_name(const struct btf *btf, const struct btf_member *member)
{
	static const char *const renamed[][2] = {{"stray", "migrated"}, {"strays", "migrations"}};
	const char *name = btf__name_by_offset(btf, member->name_off);

	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
		if (pk_streq(name, renamed[i][0]))
			return renamed[i][1];
	return name;
}

static uint64_t mix(uint64_t hash, const char *name, uint64_t number)
{
	return pk_hash_keyed((uint64_t[]){hash, number}, name, strlen(name));
}

uint64_t pk_layout_of_type(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	uint64_t hash;

	if (btf_is_mod(type) || btf_is_typedef(type) || btf_is_ptr(type))
		return pk_layout_of_type(btf, type->type) + btf_is_ptr(type);
	if (btf_is_array(type))
		return mix(pk_layout_of_type(btf, btf_array(type)->type), "[]",
			   btf_array(type)->nelems);

	hash = mix(btf_kind(type), "", type->size);
	if (btf_is_int(type))
		return mix(hash, "", btf_int_encoding(type));
	for (uint16_t i = 0; btf_is_enum(type) && i < btf_vlen(type); i++)
		hash = mix(hash, btf__name_by_offset(btf, btf_enum(type)[i].name_off),
			   (uint32_t)btf_enum(type)[i].val);
	for (uint16_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = pk_layout_field_name(btf, member);

		/* The offset has a bit-field's width in it. */
		if (!pk_streq(name, "max_entries"))
			hash = mix(hash ^ pk_layout_of_type(btf, member->type), name,
				   member->offset);
	}
	return hash;
}

/* A sum, since the order of the types means nothing. */
static uint64_t layout_of_all(const struct btf *btf, uint16_t kind, const char *pattern)
{
	uint64_t sum = 0;

	for (uint32_t id = 1; id < btf__type_cnt(btf); id++)
		if (btf_kind(btf__type_by_id(btf, id)) == kind &&
		    fnmatch(pattern, name_of(btf, id), 0) == 0)
			sum += mix(pk_layout_of_type(btf, id), name_of(btf, id), 0);
	return sum;
}

uint64_t pk_layout_of_map(const struct btf *btf, const char *map)
{
	const struct btf_type *kind = btf__type_by_id(btf, pk_layout_map_part(btf, map, "type"));

	if (!btf_is_array(kind))
		return 0;
	if (btf_array(kind)->nelems == BPF_MAP_TYPE_RINGBUF)
		return mix(layout_of_all(btf, BTF_KIND_STRUCT, "pk_*_record"), map, 0);
	return mix(pk_layout_of_type(btf, map_definition(btf, map)), map, 0);
}

uint64_t pk_layout_of_enums(const struct btf *btf)
{
	return layout_of_all(btf, BTF_KIND_ENUM, "?*");
}

static const char *renumbered_in(const struct btf *from, const struct btf_type *old,
				 const struct btf *to, const struct btf_type *new)
{
	for (uint16_t i = 0; i < btf_vlen(old); i++) {
		const char *name = btf__name_by_offset(from, btf_enum(old)[i].name_off);

		for (uint16_t j = 0; j < btf_vlen(new); j++)
			if (pk_streq(name, btf__name_by_offset(to, btf_enum(new)[j].name_off)) &&
			    btf_enum(old)[i].val != btf_enum(new)[j].val &&
			    (i + 1 < btf_vlen(old) || j + 1 < btf_vlen(new)))
				return name;
	}
	return NULL;
}

const char *pk_layout_renumbered(const struct btf *from, const struct btf *to)
{
	const char *name = NULL;

	for (uint32_t id = 1; !name && id < btf__type_cnt(from); id++) {
		const struct btf_type *old = btf__type_by_id(from, id);
		int same = btf_is_enum(old) && old->name_off
				   ? btf__find_by_name_kind(to, name_of(from, id), BTF_KIND_ENUM)
				   : -ENOENT;

		if (same > 0)
			name = renumbered_in(from, old, to, btf__type_by_id(to, (uint32_t)same));
	}
	return name;
}
