/* Events in words. All that comes out is one line of valid UTF-8, with secrets masked. */
#pragma once

#include "base/buf.h"
#include "model/field.h"

#define PK_PLACEHOLDER_MAX 32

/* If `text` starts with "{name}", copies the name and returns the placeholder's length; else 0. */
size_t pk_template_placeholder(const char *text, char name[PK_PLACEHOLDER_MAX]);

/* Fills in {count}, {summary} and the event's fields. */
void pk_describe(const char *template, struct pk_view *view, uint64_t count, struct pk_buf *out);
void pk_describe_number(enum pk_type type, uint64_t number, struct pk_buf *out);
/* "ADDR:PORT"; or "NAME:PORT", by choice or for want of an address. */
void pk_describe_dest(const struct pk_endpoint *endpoint, const char *name, bool by_name,
		      struct pk_buf *out);
