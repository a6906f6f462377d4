/* Turns the messages of one gVisor sandbox into notes. The daemon never runs this itself. */
#pragma once

#include "gvisor/note.h"

/* gVisor cannot send more than its socket's buffer holds, which is a little less by default. */
#define PK_TRACE_MESSAGE_MAX (256 << 10)

struct pk_trace_reader;

typedef void pk_trace_note_fn(void *context, const struct pk_trace_note *note);

/* NULL if memory ran out. */
struct pk_trace_reader *pk_trace_reader_new(pk_trace_note_fn *tell, void *context);
void pk_trace_reader_free(struct pk_trace_reader *reader);
PK_DEFINE_CLEANUP(struct pk_trace_reader *, pk_trace_reader_free)

/* Appends the answer to a stream's first message, or fails with -EPROTO. */
int pk_trace_greet(const uint8_t *message, size_t len, struct pk_buf *answer);
/* Takes any bytes. A message that cannot be read is a loss, and one of a new kind is nothing. */
void pk_trace_read(struct pk_trace_reader *reader, const uint8_t *message, size_t len);
