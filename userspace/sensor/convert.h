/* Turns a value of one build's type into another's, field by field, by the fields' names. */
#pragma once

#include <bpf/btf.h>

#include "base/buf.h"

struct pk_conversion {
	size_t from_size;
	size_t to_size;
	struct pk_buf fields;
};

/*
 * A field that is new, or has become another kind of thing, will be 0. Of the structs in a union,
 * only the one named `arm` is converted. -ENOENT: a type is missing.
 */
int pk_conversion_plan(struct pk_conversion *conversion, const struct btf *from, uint32_t from_id,
		       const struct btf *to, uint32_t to_id, const char *arm);
void pk_conversion_release(struct pk_conversion *conversion);

void pk_convert(const struct pk_conversion *conversion, const void *from, void *to);
/* Where the field at this offset of the new type is in the old, or -ENOENT. */
int pk_conversion_source(const struct pk_conversion *conversion, size_t offset);
/*
 * All three are of the new type. Gives `live` each field that changed from `before` to `after`,
 * unless it has changed in `live` too. Words change atomically, as hooks may be using them.
 */
void pk_conversion_merge(const struct pk_conversion *conversion, void *live, const void *before,
			 const void *after);
