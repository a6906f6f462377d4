/* What picket-gvisor tells the daemon: one event in each message, and nothing of whose it is. */
#pragma once

#include "base/buf.h"
#include "model/event.h"
#include "policy/policy.h"

#define PK_NOTE_PATH_MAX 1024 /* a longer path loses its tail */
#define PK_NOTE_ARGV_MAX 4096
#define PK_NOTE_ENV_MAX 16384

/* The members are as in struct pk_event. It is sent as far as `text` is used. */
struct pk_trace_note {
	uint64_t image;
	uint64_t args[PK_ARGUMENTS];
	uint64_t result;
	uint64_t pipes[2]; /* input and output */
	uint32_t kind;
	uint32_t flags;
	uint32_t lost; /* LOSS: how many */
	uint32_t error;
	uint32_t pid;
	uint32_t ppid;
	uint32_t uid;
	uint32_t status;
	uint32_t target;
	uint32_t namespaces;
	uint32_t call; /* a syscall's number */
	struct pk_endpoint dest;
	uint16_t path_len; /* these three count their NULs */
	uint16_t argv_len;
	uint16_t env_len;
	uint8_t protocol;
	uint8_t operation;
	uint8_t door;
	uint8_t gain;
	uint8_t also_reads;   /* FILE: it is opened for both */
	uint8_t from_outside; /* EXEC: the engine started it, and gVisor does not name its file */
	char program[PK_PROGRAM_MAX];
	char command[PK_PROGRAM_MAX];
	char script[PK_PROGRAM_MAX];
	char text[PK_NOTE_PATH_MAX + PK_NOTE_ARGV_MAX + PK_NOTE_ENV_MAX];
};

static inline size_t pk_trace_note_size(const struct pk_trace_note *note)
{
	return offsetof(struct pk_trace_note, text) + note->path_len + note->argv_len +
	       note->env_len;
}

/*
 * Takes any bytes. Returns false unless they are an event that a trace can give. The event borrows
 * from the note, has no time, and has no `env`.
 */
bool pk_trace_note_decode(const struct pk_trace_note *note, size_t size, struct pk_event *event);
/* Of a decoded exec: appends a masked line for each variable that begins as one of `wanted`. */
void pk_trace_note_variables(const struct pk_trace_note *note,
			     const struct pk_wanted_signals *wanted, struct pk_buf *lines);
