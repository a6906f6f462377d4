/* Reads a recording. The file may be damaged, cut off, or made up. */
#pragma once

#include "recording/recorder.h"

struct pk_recording;

enum pk_entry_kind {
	PK_ENTRY_EVENT,
	PK_ENTRY_VERDICT,     /* one that was reached elsewhere; `event` has at most its call */
	PK_ENTRY_CALL_KILLED, /* the engine's own kill of the call of `event` */
	PK_ENTRY_CALL,	      /* the call of `event` has `call_members` */
	PK_ENTRY_POLICY,      /* another policy, or another phase, has taken force */
};

/* What it points to holds until the next is read. */
struct pk_entry {
	enum pk_entry_kind kind;
	struct pk_event event;
	struct pk_verdict verdict;
	const char *call_members;
	struct pk_policy *policy;
};

/* What is known once the last entry has been read. */
struct pk_recording_facts {
	uint64_t events;
	uint64_t unknown; /* events of kinds that this build does not know */
	bool masked;
	bool has_writes; /* the allowed ones, under each policy that it was under */
	bool complete;
	bool so_far;  /* it is complete, but was copied while its sandbox lived */
	bool damaged; /* it is not complete, and that is not for want of bytes */
	const char *killed_for;
};

/* Takes over `fd`. `name` is for messages. */
int pk_recording_from_fd(int fd, const char *name, struct pk_recording **recording,
			 struct pk_error *error);
int pk_recording_open(const char *path, struct pk_recording **recording, struct pk_error *error);
void pk_recording_free(struct pk_recording *recording);
PK_DEFINE_CLEANUP(struct pk_recording *, pk_recording_free)

const struct pk_recorded_run *pk_recording_run(const struct pk_recording *recording);
/* NULL at the end, or at the first frame that is cut or damaged. */
struct pk_entry *pk_recording_next(struct pk_recording *recording);
const struct pk_recording_facts *pk_recording_facts(const struct pk_recording *recording);
/* From 0 to 1; 0 where the size is not known. */
double pk_recording_progress(const struct pk_recording *recording);
