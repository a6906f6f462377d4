#include "sensor/convert.h"

#include "base/text.h"
#include "sensor/layout.h"

/* Offsets and sizes are in bits. */
struct place {
	const struct btf *btf;
	uint32_t type;
	uint32_t offset;
	uint32_t size;
};

struct field {
	struct {
		uint32_t offset;
		uint32_t size;
	} from, to;
	enum {
		UNSIGNED,
		SIGNED,
		BYTES,
	} kind;
};

#define for_each_field(field, conversion)                                                         \
	for (const struct field *field = (const void *)(conversion)->fields.data;                 \
	     field && (const char *)field < (conversion)->fields.data + (conversion)->fields.len; \
	     field++)

static struct place place_of(const struct btf *btf, uint32_t type, uint32_t offset, uint32_t size)
{
	return (struct place){btf, (uint32_t)btf__resolve_type(btf, type), offset,
			      size ?: (uint32_t)btf__resolve_size(btf, type) * 8};
}

static const struct btf_type *type_of(struct place place)
{
	return btf__type_by_id(place.btf, place.type);
}

static struct place member_of(struct place whole, uint16_t i)
{
	const struct btf_type *type = type_of(whole);

	return place_of(whole.btf, btf_members(type)[i].type,
			whole.offset + btf_member_bit_offset(type, i),
			btf_member_bitfield_size(type, i));
}

static struct place element_of(struct place array, uint32_t i)
{
	struct place element =
		place_of(array.btf, btf_array(type_of(array))->type, array.offset, 0);

	element.offset += i * element.size;
	return element;
}

static const char *member_name(struct place whole, uint16_t i)
{
	return pk_layout_field_name(whole.btf, &btf_members(type_of(whole))[i]);
}

/* As in C, the members of one that has no name count as the whole's. */
static bool find_member(struct place whole, const char *name, struct place *member)
{
	for (uint16_t i = 0; btf_is_composite(type_of(whole)) && i < btf_vlen(type_of(whole));
	     i++) {
		*member = member_of(whole, i);
		if (*member_name(whole, i) ? pk_streq(member_name(whole, i), name)
					   : find_member(*member, name, member))
			return true;
	}
	return false;
}

static bool is_number(struct place place)
{
	return (btf_is_int(type_of(place)) || btf_is_any_enum(type_of(place))) && place.size <= 64;
}

static void plan(struct pk_buf *fields, struct place from, struct place to, const char *arm)
{
	struct field field = {{from.offset, from.size}, {to.offset, to.size}, BYTES};
	const struct btf_type *old = type_of(from), *new = type_of(to);

	if (is_number(from) && is_number(to)) {
		field.kind = btf_is_int(old) && btf_int_encoding(old) & BTF_INT_SIGNED ? SIGNED
										       : UNSIGNED;
		pk_buf_append(fields, &field, sizeof(field));
	} else if (btf_is_array(old) && btf_is_array(new)) {
		if (element_of(from, 0).size == 8 && element_of(to, 0).size == 8)
			pk_buf_append(fields, &field, sizeof(field));
		else
			for (uint32_t i = 0;
			     i < MIN(btf_array(old)->nelems, btf_array(new)->nelems); i++)
				plan(fields, element_of(from, i), element_of(to, i), arm);
	}
	for (uint16_t i = 0; btf_is_composite(new) && i < btf_vlen(new); i++) {
		struct place source = from, member = member_of(to, i);
		const char *name = member_name(to, i);

		if (*name && btf_is_union(new) && btf_is_struct(type_of(member)) &&
		    !pk_streq(name, arm))
			continue;
		if (!*name || find_member(from, name, &source))
			plan(fields, source, member, arm);
	}
}

int pk_conversion_plan(struct pk_conversion *conversion, const struct btf *from, uint32_t from_id,
		       const struct btf *to, uint32_t to_id, const char *arm)
{
	if (!from_id || !to_id)
		return -ENOENT;
	conversion->from_size = (size_t)btf__resolve_size(from, from_id);
	conversion->to_size = (size_t)btf__resolve_size(to, to_id);
	plan(&conversion->fields, place_of(from, from_id, 0, 0), place_of(to, to_id, 0, 0), arm);
	return conversion->fields.failed ? -ENOMEM : 0;
}

void pk_conversion_release(struct pk_conversion *conversion)
{
	pk_buf_release(&conversion->fields);
}

/* These two are for a little-endian machine, where no bit-field spans more than a word. */
static uint64_t get_bits(const void *value, uint32_t offset, uint32_t size, bool is_signed)
{
	uint64_t word = 0;

	memcpy(&word, (const char *)value + offset / 8, (offset % 8 + size + 7) / 8);
	word <<= 64 - size - offset % 8;
	return is_signed ? (uint64_t)((int64_t)word >> (64 - size)) : word >> (64 - size);
}

static void set_bits(void *value, uint32_t offset, uint32_t size, uint64_t bits)
{
	uint64_t mask = UINT64_MAX >> (64 - size) << offset % 8;
	size_t len = (offset % 8 + size + 7) / 8;
	uint64_t word = 0;

	memcpy(&word, (char *)value + offset / 8, len);
	word = (word & ~mask) | (bits << offset % 8 & mask);
	memcpy((char *)value + offset / 8, &word, len);
}

void pk_convert(const struct pk_conversion *conversion, const void *from, void *to)
{
	memset(to, 0, conversion->to_size);
	for_each_field(field, conversion)
	{
		/* A text that is cut keeps its NUL. */
		uint32_t len = (field->from.size > field->to.size ? field->to.size - 8
								  : field->from.size) /
			       8;

		if (field->kind == BYTES)
			memcpy((char *)to + field->to.offset / 8,
			       (const char *)from + field->from.offset / 8, len);
		else
			set_bits(to, field->to.offset, field->to.size,
				 get_bits(from, field->from.offset, field->from.size,
					  field->kind == SIGNED));
	}
}

int pk_conversion_source(const struct pk_conversion *conversion, size_t offset)
{
	for_each_field(field, conversion) if (field->to.offset ==
					      offset * 8) return (int)field->from.offset /
		8;
	return -ENOENT;
}

void pk_conversion_merge(const struct pk_conversion *conversion, void *live, const void *before,
			 const void *after)
{
	for_each_field(field, conversion)
	{
		uint32_t offset = field->to.offset, size = field->to.size;
		void *at = (char *)live + offset / 8;
		uint64_t was, is;

		if (field->kind == BYTES) {
			if (memcmp(at, (const char *)before + offset / 8, size / 8) == 0)
				memcpy(at, (const char *)after + offset / 8, size / 8);
			continue;
		}
		was = get_bits(before, offset, size, false);
		is = get_bits(after, offset, size, false);
		if (was == is)
			continue;
		if (size == 64)
			__sync_val_compare_and_swap((uint64_t *)at, was, is);
		else if (size == 32)
			__sync_val_compare_and_swap((uint32_t *)at, (uint32_t)was, (uint32_t)is);
		else if (get_bits(live, offset, size, false) == was)
			set_bits(live, offset, size, is);
	}
}
