/* Events as the members of journal records. Each of these appends to an open JSON object. */
#pragma once

#include "base/buf.h"
#include "model/field.h"

/* How many bytes of a path or of arguments are shown for the process, and for those around it. */
#define PK_ARGV_FULL 4096
#define PK_ARGV_BRIEF 256

void pk_number_write(const char *key, enum pk_type type, uint64_t number, struct pk_buf *out);
/* As an object: cpu_seconds, memory_bytes, processes and the rest. */
void pk_usage_write(const struct pk_usage *usage, const char *key, struct pk_buf *out);
/* The event's kind and fields, with its process. */
void pk_event_write(struct pk_view *view, size_t argv_max, struct pk_buf *out);
/* The event's process, with its ancestors. */
void pk_process_write(const struct pk_view *view, struct pk_buf *out);
/* The member "call", unless `id` is NULL. `members` are its others, as JSON, or NULL. */
void pk_call_write(const char *id, const char *members, struct pk_buf *out);
