/* One item of a scenario's "events". */
#pragma once

#include "model/event.h"
#include "policy/read.h"

#define PK_KNOWN_PROCESSES_MAX 256
#define PK_STEP_CALL_MAX 128

/* What is remembered of a scenario's processes, so that an event need not repeat it. */
struct pk_known_processes {
	size_t count;
	uint64_t images;
	struct pk_known_process {
		uint32_t pid;
		uint32_t ppid;
		uint32_t uid;
		uint64_t image;
		char program[PK_PROGRAM_MAX];
		char call[PK_STEP_CALL_MAX + 1];
	} processes[PK_KNOWN_PROCESSES_MAX];
};

struct pk_step {
	struct pk_event event;
	uint32_t stated; /* the flags that the scenario gives, and that no gate may change */
	uint64_t after;
	uint64_t repeat;
	uint64_t every;
};

/* Reads the `n`th repetition, from 1. `reader->policy` is the one under test. */
int pk_step_read(struct pk_doc_reader *reader, const struct pk_node *node, uint64_t n,
		 struct pk_known_processes *known, struct pk_step *step);
