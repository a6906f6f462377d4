#include "tools/scenario/stage.h"

#include "tools/replay/gate.h"
#include "tools/scenario/step.h"

#define EVENTS_MAX 1000000

struct pk_stage {
	struct pk_policy *policy;
	struct pk_gate gate;
	struct pk_cast cast;
	uint64_t played;
	uint64_t now;
};

struct pk_stage *pk_stage_new(struct pk_policy *policy)
{
	struct pk_stage *stage = calloc(1, sizeof(*stage));

	if (stage) {
		stage->policy = policy;
		stage->gate = (struct pk_gate){.policy = policy, .recorded = policy};
	}
	return stage;
}

void pk_stage_free(struct pk_stage *stage)
{
	if (stage)
		pk_gate_release(&stage->gate);
	free(stage);
}

int pk_stage_play(struct pk_stage *stage, const struct pk_node *item, pk_event_fn *on_event,
		  void *context, struct pk_error *error)
{
	struct pk_step step = {.repeat = 1};

	for (uint64_t n = 1; n <= step.repeat; n++) {
		__autoarena struct pk_arena arena = {};
		struct pk_doc_reader reader = {&arena, error, stage->policy};
		uint32_t stated;
		int r = pk_step_read(&reader, item, n, &stage->cast, &step);

		if (r < 0)
			return r;
		if (++stage->played > EVENTS_MAX)
			return pk_read_fail(&reader, item, "a scenario may have at most %d events",
					    EVENTS_MAX);
		stage->now += n == 1 ? step.after : step.every;
		step.event.time = stage->now;
		stated = step.event.flags & step.stated;
		if (!pk_gate_judge(&stage->gate, &step.event))
			continue;
		step.event.flags = (step.event.flags & ~step.stated) | stated;
		on_event(context, &step.event);
	}
	return 0;
}
