/*
 * Any bytes as a gVisor trace: messages, each after its length in four bytes. Every note must be
 * one that the daemon takes. Each message is also taken for a note, as from a helper gone wrong.
 */
#include "fuzz.h"

#include "emulation/gate.h"
#include "gvisor/reader.h"

static const char policy_text[] =
	"{\"version\":1,\"mode\":\"observe\",\"packs\":[\"secrets\",\"supply-chain\"],"
	"\"files\":{\"canaries\":[\"/tmp/canary\"],\"write\":{\"deny\":[\"/etc\"]}},"
	"\"tools\":{\"fetch\":{\"entry\":[\"nc\"],\"network\":[]}},"
	"\"rules\":[{\"id\":\"e\",\"on\":\"exec\",\"where\":{\"env\":\"PATH=*\"},\"action\":\"alert\"}]}";

struct session {
	struct pk_gate gate;
	struct pk_engine *engine;
};

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	check_verdict(((struct session *)context)->engine, verdict);
}

static bool feed(struct session *session, const void *bytes, size_t size)
{
	__autofree struct pk_trace_note *note = malloc(sizeof(*note));
	__autobuf struct pk_buf variables = {};
	struct pk_event event;

	memcpy(note, bytes, MIN(size, sizeof(*note)));
	if (!pk_trace_note_decode(note, size, &event))
		return false;
	if (event.kind == PK_EVENT_EXEC) {
		pk_trace_note_variables(note, &session->gate.policy->signals, &variables);
		event.exec.env = variables.data;
	}
	if (pk_gate_judge(&session->gate, &event))
		pk_engine_feed(session->engine, &event);
	return true;
}

static void on_note(void *session, const struct pk_trace_note *note)
{
	REQUIRE(feed(session, note, pk_trace_note_size(note)), "the daemon would hang up");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct pk_policy *policy;
	struct session session = {};
	__cleanup(pk_trace_reader_freep) struct pk_trace_reader *reader =
		pk_trace_reader_new(on_note, &session);
	__autobuf struct pk_buf answer = {};
	struct pk_error error;
	uint32_t len;

	REQUIRE(policy || !pk_policy_parse("p", policy_text, strlen(policy_text), &policy, &error),
		error.text);
	REQUIRE(pk_engine_new(policy, on_verdict, &session, &session.engine) == 0, "no engine");
	pk_gate_set_policies(&session.gate, policy, policy);
	for (size_t at = 0; size - at >= sizeof(len); at += len) {
		memcpy(&len, data + at, sizeof(len));
		at += sizeof(len);
		len = MIN(len, size - at);
		if (at == sizeof(len))
			pk_trace_greet(data + at, len, &answer);
		else
			pk_trace_read(reader, data + at, len);
		feed(&session, data + at, len);
	}
	pk_engine_free(session.engine);
	pk_gate_release(&session.gate);
	return 0;
}
