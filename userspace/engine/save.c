/*
 * An engine as stored data. A part is a list: its number, and then records. A record is a list
 * that starts with its type. Later releases must open what this one saves, so a new value goes at
 * the end of its record and a new record gets a new type; a reader passes over what it does not
 * know.
 */
#include "engine/engine.h"
#include "engine/state.h"

/* A step ends with the record that takes it past this. */
#define STEP_BYTES (128U << 10)

enum record {
	RECORD_RULE = 0,
	RECORD_POLICY = 1,
	RECORD_SCORE = 2,
	RECORD_KILL = 3,
	RECORD_METER = 4,
	RECORD_STREAM = 5,
	RECORD_REPORT = 6,
	RECORD_COUNTED = 7,
	RECORD_FIRED = 8,
	RECORD_NAMES = 9,
	RECORD_MISTAKES = 10,
	RECORD_CALLS = 11,
	RECORDS,
};

static void code_throttle(struct pk_throttle *throttle, struct pk_codec *codec)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &throttle->start);
	pk_codec_number(codec, &throttle->held);
	pk_codec_number(codec, &throttle->count);
	pk_codec_array(codec, throttle->given);
	pk_codec_number(codec, &throttle->has_frozen);
	pk_codec_number(codec, &throttle->last_freeze);
	pk_codec_end(codec);
	pk_codec_check(codec, throttle->count <= ARRAY_SIZE(throttle->given));
}

/* What follows the rule's digest. A later step may save a rule, so it has the time as well. */
static void code_rule(struct pk_engine *engine, size_t index, struct pk_codec *codec)
{
	struct pk_rule_state *state = engine->states[index];

	pk_codec_number(codec, &engine->now);
	pk_codec_number(codec, &state->has_fired);
	code_throttle(&state->throttle, codec);
	pk_windows_code(&state->windows, &engine->policy->rules->items[index], codec);
	pk_codec_double(codec, &state->points);
	pk_codec_number(codec, &state->scored_at);
	if (engine->policy->rules->items[index].step_count)
		pk_sequence_code(&state->sequence, &engine->processes, codec);
}

static void load_rule(struct pk_engine *engine, struct pk_codec *codec)
{
	int index = pk_engine_find_rule(engine, pk_codec_u64(codec, 0));

	if (index < 0 || !pk_codec_check(codec, !engine->states[index]))
		return;
	engine->states[index] = calloc(1, sizeof(struct pk_rule_state));
	if (pk_codec_check(codec, engine->states[index]))
		code_rule(engine, (size_t)index, codec);
}

static void code_record(struct pk_engine *engine, uint64_t type, struct pk_policy_summary *summary,
			struct pk_codec *codec)
{
	switch (type) {
	case RECORD_RULE:
		load_rule(engine, codec);
		break;
	case RECORD_POLICY:
		pk_codec_number(codec, &summary->digest);
		pk_codec_number(codec, &summary->half_life);
		pk_codec_begin(codec);
		for (size_t i = 0; i < PK_TOOLS_MAX; i++)
			pk_codec_text(codec, &summary->tool_names[i]);
		pk_codec_end(codec);
		break;
	case RECORD_SCORE:
		pk_codec_number(codec, &engine->now);
		pk_codec_number(codec, &engine->order);
		pk_codec_double(codec, &engine->score);
		pk_codec_number(codec, &engine->scored_at);
		code_throttle(&engine->score_throttle, codec);
		break;
	case RECORD_KILL:
		pk_codec_number(codec, &engine->killed);
		pk_codec_chars(codec, engine->kill_rule, sizeof(engine->kill_rule));
		pk_codec_number(codec, &engine->kill_key);
		break;
	case RECORD_METER:
		pk_meter_code(&engine->meter, codec);
		break;
	case RECORD_STREAM:
		pk_stream_code(&engine->stream, codec);
		break;
	case RECORD_REPORT:
		pk_report_code(&engine->report, codec);
		break;
	case RECORD_COUNTED:
		pk_evidence_code(&engine->counted, &engine->processes, codec);
		break;
	case RECORD_FIRED:
		pk_evidence_code(&engine->fired, &engine->processes, codec);
		break;
	case RECORD_NAMES:
		pk_names_code(&engine->names, codec);
		break;
	case RECORD_MISTAKES:
		pk_mistakes_code(&engine->mistakes, codec);
		break;
	case RECORD_CALLS:
		pk_tool_calls_code(&engine->calls, codec);
		break;
	default:
		break;
	}
}

/*
 * The kill and the reports are always in the first step, and so agree. The rules come last: one
 * that fires between two steps is then saved without its points, and never with its count as well.
 */
static bool save_tallies(struct pk_engine *engine, struct pk_codec *codec)
{
	const struct pk_rules *rules = engine->policy->rules;
	struct pk_policy_summary summary = pk_policy_summarize(engine->policy);
	size_t limit = codec->out->len + STEP_BYTES;

	for (; engine->save_next < RECORDS + rules->count; engine->save_next++) {
		size_t next = engine->save_next;

		if (next >= RECORDS && !engine->states[next - RECORDS])
			continue;
		if (next >= RECORDS && codec->out->len >= limit)
			return false;
		pk_codec_begin(codec);
		if (next < RECORDS) {
			code_record(engine, pk_codec_u64(codec, next), &summary, codec);
		} else {
			pk_codec_u64(codec, RECORD_RULE);
			pk_codec_u64(codec, rules->items[next - RECORDS].digest);
			code_rule(engine, next - RECORDS, codec);
		}
		pk_codec_end(codec);
	}
	return true;
}

/* The part starts at `start` in `out`. */
static bool save_step(struct pk_engine *engine, enum pk_engine_part part, size_t start,
		      struct pk_buf *out)
{
	struct pk_codec codec = {.out = out};
	bool tallies = part == PK_ENGINE_TALLIES;

	if (out->len == start || (tallies && !engine->save_next)) {
		pk_buf_truncate(out, start);
		pk_codec_begin(&codec);
		pk_codec_u64(&codec, part);
		if (tallies) {
			engine->save_next = RECORD_POLICY;
			engine->has_counted = engine->has_changed = false;
			engine->meter.changed = engine->stream.changed = false;
		} else {
			pk_processes_save_begin(&engine->processes, &codec);
		}
	}
	if (!(tallies ? save_tallies(engine, &codec)
		      : pk_processes_save_step(&engine->processes, &codec)) &&
	    !out->failed)
		return false;
	pk_codec_end(&codec);
	*(tallies ? &engine->has_changed : &engine->processes.changed) |= out->failed;
	return true;
}

bool pk_engine_save_step(struct pk_engine *engine, enum pk_engine_part part, struct pk_buf *out)
{
	return save_step(engine, part, 0, out);
}

void pk_engine_save(struct pk_engine *engine, enum pk_engine_part part, struct pk_buf *out)
{
	for (size_t start = out->len; !save_step(engine, part, start, out);)
		;
}

int pk_engine_load(struct pk_engine *engine, enum pk_engine_part part, const void *data, size_t len)
{
	struct pk_codec codec = {.data = data, .len = len};
	struct pk_policy_summary summary = pk_policy_summarize(engine->policy);

	pk_codec_begin(&codec);
	pk_codec_check(&codec, pk_codec_u64(&codec, 0) == part);
	if (part == PK_ENGINE_PROCESSES)
		pk_processes_load(&engine->processes, &codec);
	while (pk_codec_more(&codec)) {
		pk_codec_begin(&codec);
		code_record(engine, pk_codec_u64(&codec, RECORDS), &summary, &codec);
		pk_codec_end(&codec);
	}
	pk_codec_end(&codec);
	pk_codec_check(&codec, !codec.len);

	if (part == PK_ENGINE_PROCESSES) {
		if (codec.failed)
			pk_processes_release(&engine->processes);
		engine->processes.changed = false;
	} else if (codec.failed) {
		pk_engine_clear_tallies(engine);
	} else {
		pk_engine_carry_over(engine, &summary);
	}
	return codec.failed ? -EBADMSG : 0;
}

unsigned int pk_engine_changed(const struct pk_engine *engine)
{
	bool tallies = engine->has_counted || engine->has_changed || engine->meter.changed ||
		       engine->stream.changed;

	return (tallies ? PK_ENGINE_TALLIES : 0) |
	       (engine->processes.changed ? PK_ENGINE_PROCESSES : 0);
}

bool pk_engine_counted(const struct pk_engine *engine)
{
	return engine->has_counted;
}
