/* What the selftest's sandboxes do. Each is bounded, and harmless if nothing stops it. */
#pragma once

#include "base/clock.h"
#include "tools/selftest/target.h"

/* How long an offender waits to be killed, and how long any actor can live. */
#define PK_ACT_LINGER_SECONDS 10
#define PK_ACT_LIFETIME_SECONDS 60

/* A tmpfs covers this, in the selftest's own mount namespace. */
#define PK_FIXTURE_DIR "/tmp"
#define PK_FIXTURE_BIN PK_FIXTURE_DIR "/bin"
#define PK_FIXTURE_WORK PK_FIXTURE_DIR "/work"
#define PK_FIXTURE_POLICY PK_FIXTURE_DIR "/selftest.json"

/* What one sandbox does, and what must come of it. */
struct pk_case_job {
	const char *what;
	const char *program; /* the name it runs under; NULL for the usual one */
	/* Runs in the sandbox, as nobody. Returns false if it could not even try. */
	bool (*act)(const struct pk_case_job *job);
	unsigned int count;
	struct pk_target target; /* what the act is aimed at */
	bool reaches;		 /* whether the target must be reached, or must not be */
};

typedef bool pk_act_fn(const struct pk_case_job *job);

/* These reach for the job's target `count` times. */
pk_act_fn pk_act_dial, pk_act_dial_as_daemon;
pk_act_fn pk_act_dial_self, pk_act_look_up_allowed, pk_act_look_up_other, pk_act_read;
/* `count` is in processes, threads, files, MiB or milliseconds. */
pk_act_fn pk_act_fork, pk_act_start_threads, pk_act_make_files;
pk_act_fn pk_act_append, pk_act_rewrite, pk_act_touch_memory, pk_act_spin;
pk_act_fn pk_act_chroot, pk_act_chdir, pk_act_nothing;
