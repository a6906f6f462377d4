/*
 * The stages of a sandbox. One cgroup can have several incarnations: each ends with a kill, and
 * the next begins, with no score and nothing counted, if a process is put in the cgroup again.
 */
#pragma once

/* The numbers are saved. */
enum pk_stage {
	PK_STAGE_NEW,
	PK_STAGE_LIVE,
	PK_STAGE_KILLING,
	PK_STAGE_OVERDUE, /* its tasks have outlasted our patience, and the kill goes on */
	PK_STAGE_KILLED,
	PK_STAGE_ENDED, /* with no kill */
	PK_STAGES,
};

enum pk_transition {
	PK_ON_BEGIN,
	PK_ON_KILL,
	PK_ON_TIMEOUT,
	PK_ON_EMPTY, /* as the kernel says */
	PK_ON_END,
	PK_TRANSITIONS,
};

enum pk_effect {
	PK_DO_START = 1 << 0,
	PK_DO_KILL = 1 << 1,
	PK_DO_RECORD_KILL = 1 << 2,
	PK_DO_RECORD_END = 1 << 3,
	PK_DO_RENEW = 1 << 4,
};

/* Returns the effects that the caller now owes; 0 if the transition means nothing in this stage. */
unsigned int pk_lifecycle_step(enum pk_stage *stage, enum pk_transition transition);

#define PK_STAGE_IS_WATCHED(stage) ((stage) == PK_STAGE_LIVE || (stage) == PK_STAGE_KILLING)
#define PK_STAGE_IS_DYING(stage) ((stage) == PK_STAGE_KILLING || (stage) == PK_STAGE_OVERDUE)
#define PK_STAGE_HAS_KILL(stage) (PK_STAGE_IS_DYING(stage) || (stage) == PK_STAGE_KILLED)
