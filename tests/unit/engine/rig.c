#include "engine/rig.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/json.h"
#include "tools/replay/replay.h"

const char *requote(const char *text, struct pk_buf *out)
{
	pk_buf_reset(out);
	for (; *text; text++)
		pk_buf_putc(out, *text == '\'' ? '"' : *text);
	return pk_buf_str(out);
}

bool has_text(const char *text, const char *part)
{
	__autobuf struct pk_buf quoted = {};

	return strstr(text, part) || strstr(text, requote(part, &quoted));
}

uint32_t roll(uint64_t *seed, uint32_t bound)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (*seed >> 33) % bound;
}

int try_policy(const char *members, struct pk_policy **policy, struct pk_error *error)
{
	__autobuf struct pk_buf plain = {};
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&plain, "{'version':1,\n%s}", members);
	requote(plain.data, &text);
	return pk_policy_parse("p.json", text.data, text.len, policy, error);
}

struct pk_policy *make_policy(const char *members)
{
	struct pk_policy *policy = NULL;
	struct pk_error error;

	if (try_policy(members, &policy, &error) < 0)
		fail_msg("%s", error.text);
	return policy;
}

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	struct rig *rig = context;

	pk_buf_printf(&rig->verdicts, "%s%s%s %s%s;",
		      verdict->would != verdict->action ? "would " : "",
		      pk_action_names[verdict->would], verdict->call_only ? " call" : "",
		      verdict->rule, verdict->repeat ? " again" : "");
	pk_recorder_note(rig->recorder, verdict);
	pk_json_object(&rig->records, NULL);
	pk_engine_write_verdict(rig->engine, verdict, 0, &rig->records);
	pk_buf_puts(&rig->records, "}\n");
}

void rig_reset(struct rig *rig, struct pk_policy *policy)
{
	pk_engine_free(rig->engine);
	assert_int_equal(pk_engine_new(policy, on_verdict, rig, &rig->engine), 0);
}

struct rig *rig_with(struct pk_policy *policy)
{
	struct rig *rig = calloc(1, sizeof(*rig));

	rig->recording = -1;
	rig->policy = policy;
	rig->simulator = pk_simulator_new(policy);
	rig_reset(rig, policy);
	return rig;
}

struct rig *rig_new(const char *members)
{
	return rig_with(make_policy(members));
}

void rig_free(struct rig *rig)
{
	pk_recorder_free(rig->recorder);
	pk_closep(&rig->recording);
	pk_engine_free(rig->engine);
	pk_simulator_free(rig->simulator);
	pk_policy_unref(rig->policy);
	pk_buf_release(&rig->verdicts);
	pk_buf_release(&rig->records);
	pk_buf_release(&rig->scratch);
	free(rig);
}

void rig_feed(struct rig *rig, const struct pk_event *event)
{
	pk_recorder_add(rig->recorder, event);
	pk_engine_feed(rig->engine, event);
}

void rig_set_policy(struct rig *rig, struct pk_policy *policy)
{
	assert_int_equal(pk_engine_set_policy(rig->engine, policy), 0);
	assert_int_equal(pk_recorder_set_policy(rig->recorder, policy), 0);
}

static void feed(void *rig, const struct pk_event *event)
{
	rig_feed(rig, event);
}

void rig_play(struct rig *rig, const char *format, ...)
{
	__autoarena struct pk_arena arena = {};
	__autobuf struct pk_buf list = {};
	__autobuf struct pk_buf text = {};
	__autofree char *items = NULL;
	struct pk_error error;
	struct pk_node *root;
	va_list args;
	int r;

	va_start(args, format);
	assert_true(vasprintf(&items, format, args) >= 0);
	va_end(args);
	pk_buf_printf(&list, "[%s]", items);
	requote(list.data, &text);
	r = pk_doc_parse(&arena, "events", text.data, text.len, &root, &error);
	for (struct pk_node *item = r ? NULL : root->first; item; item = item->next) {
		r = r ?: pk_simulator_play(rig->simulator, item, feed, rig, &error);
		if (!r && pk_simulator_is_phase(item))
			rig_set_policy(rig, pk_simulator_policy(rig->simulator));
	}
	if (r < 0)
		fail_msg("%s", error.text);
}

const char *rig_report(struct rig *rig, size_t budget)
{
	pk_buf_reset(&rig->scratch);
	pk_json_object(&rig->scratch, NULL);
	pk_engine_write_report(rig->engine, budget, &rig->scratch);
	pk_json_object_end(&rig->scratch);
	return rig->scratch.data;
}

void rig_record(struct rig *rig)
{
	struct pk_recorded_run run = {
		.policy = rig->policy,
		.sandbox = "\"name\":\"job\"",
		.search = "corp.example ",
	};

	rig->recording = memfd_create("recording", MFD_CLOEXEC);
	assert_int_equal(pk_recorder_new(rig->recording, &run, &rig->recorder), 0);
}

struct pk_recording *rig_recording(struct rig *rig)
{
	struct pk_recording *recording = NULL;
	struct pk_error error;
	char path[64];

	assert_int_equal(pk_recorder_finish(rig->recorder), 0);
	pk_recorder_free(TAKE_PTR(rig->recorder));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", rig->recording);
	if (pk_recording_open(path, &recording, &error) < 0)
		fail_msg("%s", error.text);
	return recording;
}

static void on_replayed(struct pk_replay *replay, const struct pk_verdict *verdict)
{
	struct rig *rig = replay->context;
	struct pk_engine *own = PK_TAKE(rig->engine, replay->engine);

	on_verdict(rig, verdict);
	rig->engine = own;
}

const char *rig_replay(struct rig *rig, struct pk_policy *policy)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = rig_recording(rig);
	struct pk_replay replay = {recording, policy, .on_verdict = on_replayed, .context = rig};
	struct pk_error error;

	pk_buf_reset(&rig->verdicts);
	pk_buf_reset(&rig->records);
	pk_buf_reset(&rig->scratch);
	if (pk_replay_run(&replay, &rig->scratch, &error) < 0)
		pk_buf_puts(&rig->scratch, error.text);
	return pk_buf_str(&rig->scratch);
}
