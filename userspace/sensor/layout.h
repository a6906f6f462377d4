/*
 * What a build of the hooks keeps in its maps, read from its BTF. Two layouts are equal if their
 * hashes are: of each field's name, place, size and type, and of each constant's name and value.
 */
#pragma once

#include <bpf/btf.h>
#include <linux/bpf.h>
#include <stdint.h>

/* A struct's id, or 0. */
uint32_t pk_layout_struct(const struct btf *btf, const char *name);
/* The type of a map's "key" or "value", or 0. */
uint32_t pk_layout_map_part(const struct btf *btf, const char *map, const char *part);
/* A field's name in this build, if it had another in a release. */
const char *pk_layout_field_name(const struct btf *btf, const struct btf_member *member);

uint64_t pk_layout_of_type(const struct btf *btf, uint32_t id);
/* All but its capacity; 0 if there is no such map. A ring's is that of each struct pk_*_record. */
uint64_t pk_layout_of_map(const struct btf *btf, const char *map);
uint64_t pk_layout_of_enums(const struct btf *btf);

/*
 * The name of a constant that has another value in `to`, or NULL. The last of an enum may rise, as
 * it is a count. A build cannot take over numbers that now mean something else.
 */
const char *pk_layout_renumbered(const struct btf *from, const struct btf *to);
