#include "tools/scenario/simulator.h"

#include "tools/replay/gate.h"
#include "tools/scenario/step.h"

#define EVENTS_MAX 1000000

struct pk_simulator {
	struct pk_policy *policy;
	struct pk_gate gate;
	struct pk_known_processes known;
	uint64_t played;
	uint64_t now;
};

struct pk_simulator *pk_simulator_new(struct pk_policy *policy)
{
	struct pk_simulator *simulator = calloc(1, sizeof(*simulator));

	if (simulator) {
		simulator->policy = policy;
		simulator->gate = (struct pk_gate){.policy = policy, .recorded = policy};
	}
	return simulator;
}

void pk_simulator_free(struct pk_simulator *simulator)
{
	if (simulator)
		pk_gate_release(&simulator->gate);
	free(simulator);
}

int pk_simulator_play(struct pk_simulator *simulator, const struct pk_node *item,
		      pk_event_fn *on_event, void *context, struct pk_error *error)
{
	struct pk_step step = {.repeat = 1};

	for (uint64_t n = 1; n <= step.repeat; n++) {
		__autoarena struct pk_arena arena = {};
		struct pk_doc_reader reader = {&arena, error, simulator->policy};
		uint32_t stated;
		int r = pk_step_read(&reader, item, n, &simulator->known, &step);

		if (r < 0)
			return r;
		if (++simulator->played > EVENTS_MAX)
			return pk_read_fail(&reader, item, "a scenario may have at most %d events",
					    EVENTS_MAX);
		simulator->now += n == 1 ? step.after : step.every;
		step.event.time = simulator->now;
		stated = step.event.flags & step.stated;
		if (!pk_gate_judge(&simulator->gate, &step.event))
			continue;
		step.event.flags = (step.event.flags & ~step.stated) | stated;
		on_event(context, &step.event);
	}
	return 0;
}
