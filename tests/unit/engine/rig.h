/* An engine on the bench. JSON is written here with single quotes, which stand for double ones. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/text.h"
#include "recording/recording.h"
#include "tools/scenario/simulator.h"

struct rig {
	struct pk_policy *policy;
	struct pk_engine *engine;
	struct pk_simulator *simulator;
	struct pk_buf verdicts; /* "ACTION RULE;" for each */
	struct pk_buf records;	/* a line of JSON for each */
	struct pk_buf scratch;
	struct pk_recorder *recorder;
	int recording;
};

#define __rig __cleanup(rig_freep)
#define __policy __cleanup(pk_policy_unrefp)

/* `members` are those of a policy, but for its version. */
int try_policy(const char *members, struct pk_policy **policy, struct pk_error *error);
struct pk_policy *make_policy(const char *members);
/* Replaces what `out` held. */
const char *requote(const char *text, struct pk_buf *out);

struct rig *rig_new(const char *members);
/* Takes over the reference. */
struct rig *rig_with(struct pk_policy *policy);
/* Replaces the engine with a fresh one. */
void rig_reset(struct rig *rig, struct pk_policy *policy);
void rig_free(struct rig *rig);
PK_DEFINE_CLEANUP(struct rig *, rig_free)

/* Takes items of a scenario's "events", with commas between them. */
void rig_play(struct rig *rig, const char *format, ...) __printf(2, 3);
void rig_feed(struct rig *rig, const struct pk_event *event);
/* Tells the engine and the recorder. */
void rig_set_policy(struct rig *rig, struct pk_policy *policy);
/* Checks the verdicts given since the last call. */
#define rig_expect(rig, expected)                                            \
	do {                                                                 \
		assert_string_equal(pk_buf_str(&(rig)->verdicts), expected); \
		pk_buf_reset(&(rig)->verdicts);                              \
	} while (0)
const char *rig_report(struct rig *rig, size_t budget);

/* Records all that is played from here on. Each rig_recording() reads it from the start. */
void rig_record(struct rig *rig);
struct pk_recording *rig_recording(struct rig *rig);

bool has_text(const char *text, const char *part);
#define assert_has(text, part)                                  \
	do {                                                    \
		const char *text_ = (text);                     \
		if (!has_text(text_, part))                     \
			fail_msg("%s\nlacks\n%s", text_, part); \
	} while (0)

/* A seeded sequence, below `bound`. */
uint32_t roll(uint64_t *seed, uint32_t bound);

/*
 * Replays the rig's recording into its `verdicts` and `records`, under `policy` or else its own.
 * Returns what the recording lacks.
 */
const char *rig_replay(struct rig *rig, struct pk_policy *policy);
