/* Whatever saved state an engine accepts, it can go on from, save again, and load once more. */
#include "fuzz.h"

#include "base/clock.h"

static struct pk_policy *policy;

static void on_verdict(void *engine, const struct pk_verdict *verdict)
{
	__autobuf struct pk_buf out = {};

	pk_engine_write_verdict(*(struct pk_engine **)engine, verdict, 0, &out);
	pk_engine_write_report(*(struct pk_engine **)engine, 2000, &out);
}

static void try_part(enum pk_engine_part part, const uint8_t *data, size_t size)
{
	__cleanup(pk_engine_freep) struct pk_engine *engine = NULL;
	__autobuf struct pk_buf saved = {};

	REQUIRE(pk_engine_new(policy, on_verdict, &engine, &engine) == 0, "");
	if (pk_engine_load(engine, part, data, size) < 0)
		return;
	for (enum pk_event_kind kind = PK_EVENT_KINDS; kind--;)
		pk_engine_feed(engine, &(struct pk_event){kind, PK_F_DENIED, 9 * PK_SEC, 20,
							  .pid = 6, .ppid = 5, .image = 2});
	pk_engine_save(engine, part, &saved);
	pk_engine_free(engine);
	REQUIRE(pk_engine_new(policy, on_verdict, &engine, &engine) == 0, "");
	REQUIRE(pk_engine_load(engine, part, saved.data, saved.len) == 0, "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pk_error error = {};

	REQUIRE(policy || pk_policy_load("tests/fuzz/state.json", NULL, &policy, &error) == 0,
		error.text);
	try_part(PK_ENGINE_TALLIES, data, size);
	try_part(PK_ENGINE_PROCESSES, data, size);
	return 0;
}
