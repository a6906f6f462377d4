/* What a reader remembers of its sandbox, for the files of this folder only. */
#pragma once

#include "base/hash.h"
#include "gvisor/note.h"
#include "points.pb-c.h"

#define PK_READER_PROCESSES_MAX 65536
/* In these tables a new entry takes the place of whichever was there. */
#define PK_READER_SLOTS 4096

struct pk_traced_process {
	UT_hash_handle hh;
	uint32_t pid;
	uint32_t ppid;
	/* A fork inherits all of this. */
	struct pk_traced_life {
		uint64_t image; /* 0 until it is known what it runs */
		uint64_t pipes[2];
		bool on_socket[2];
		bool has_own_users; /* it is in a user namespace that the sandbox made */
		uint32_t uid;
		char program[PK_PROGRAM_MAX];
	} life;
	bool has_peeked;
	bool exec_asked; /* execve() has begun, by the name of `command` */
	bool exec_told;
	bool exec_lost;
	char command[PK_PROGRAM_MAX];
};

struct pk_traced_fd {
	uint64_t image;
	uint32_t pid; /* 0 in a free slot */
	uint32_t fd;
	uint64_t path; /* a file: the hash of what it was opened as */
	uint32_t flags;
	uint8_t protocol; /* an IP socket */
	struct pk_endpoint bound;
};

struct pk_trace_reader {
	void (*tell)(void *context, const struct pk_trace_note *note);
	void *context;
	struct pk_trace_note note;
	uint32_t dropped; /* as gVisor last counted */
	uint64_t images;
	bool tells_exec_first; /* this gVisor tells of an exec before execve() returns */
	struct pk_traced_process *processes;
	struct pk_traced_fd fds[PK_READER_SLOTS];
	uint64_t opened[PK_READER_SLOTS]; /* hashes of paths */
	uint64_t written[PK_READER_SLOTS];
};

/* One message, with the process that it is about. */
struct pk_point {
	struct pk_trace_reader *reader;
	struct pk_traced_process *process;
	const Pk__Point__Context *context;
};

/* Takes the message of points.proto that it is named for. */
typedef void pk_point_fn(const struct pk_point *point, void *message);

/* Makes it if need be. NULL if there is no room. */
struct pk_traced_process *pk_reader_process(struct pk_trace_reader *reader, uint32_t pid);
struct pk_traced_process *pk_reader_find(const struct pk_trace_reader *reader, uint32_t pid);

/* An empty entry for a new descriptor. */
struct pk_traced_fd *pk_point_add_fd(const struct pk_point *point, int64_t fd);
/* Either gives NULL if it was not seen to be made. The second also looks at the parent's. */
struct pk_traced_fd *pk_point_own_fd(const struct pk_point *point, int64_t fd);
struct pk_traced_fd *pk_point_socket(const struct pk_point *point, int64_t fd);

/* Begins the reader's one note, which the second sends. */
struct pk_trace_note *pk_point_begin(const struct pk_point *point, enum pk_event_kind kind);
void pk_point_tell(const struct pk_point *point);
void pk_reader_tell_loss(struct pk_trace_reader *reader, uint32_t count);

/* Returns whether gVisor had marked it as that of a file with no name left. */
bool pk_path_strip_deleted(char *path);
/* Makes it absolute and plain. It comes before the note's other text. */
void pk_note_set_path(struct pk_trace_note *note, const char *directory, const char *path);
static inline uint64_t pk_note_path_hash(const struct pk_trace_note *note)
{
	return pk_hash(note->text, note->path_len);
}

/* `result` may be NULL. */
static inline uint32_t pk_result_error(const Pk__Point__Result *result)
{
	return result && result->error ? (uint32_t)MIN((uint64_t)result->error, 4095) : 0;
}
