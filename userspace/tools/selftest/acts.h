/* What the selftest's sandboxes do. Each is bounded, and harmless if nothing stops it. */
#pragma once

#include "base/clock.h"
#include "tools/selftest/trial.h"

/* How long an offender waits to be killed, and how long any actor can live. */
#define PK_ACT_LINGER_SECONDS 10
#define PK_ACT_LIFETIME_SECONDS 60

typedef bool pk_act_fn(const struct pk_deed *deed);

/* These reach for the deed's lookout `count` times. */
pk_act_fn pk_act_dial, pk_act_dial_as_daemon;
pk_act_fn pk_act_dial_self, pk_act_look_up_allowed, pk_act_look_up_other, pk_act_read;
/* `count` is in processes, threads, files, MiB or milliseconds. */
pk_act_fn pk_act_fork, pk_act_start_threads, pk_act_make_files;
pk_act_fn pk_act_append, pk_act_rewrite, pk_act_touch_memory, pk_act_spin;
pk_act_fn pk_act_chroot, pk_act_chdir, pk_act_nothing;
