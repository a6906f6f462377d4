#include "tools/scenario/simulator.h"

#include "emulation/gate.h"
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
		simulator->policy = pk_policy_ref(policy);
		simulator->gate = (struct pk_gate){.policy = policy, .recorded = policy};
	}
	return simulator;
}

void pk_simulator_free(struct pk_simulator *simulator)
{
	if (!simulator)
		return;
	pk_gate_release(&simulator->gate);
	pk_policy_unref(simulator->policy);
	free(simulator);
}

bool pk_simulator_is_phase(const struct pk_node *item)
{
	return pk_node_get(item, "phase") && !pk_node_get(item, "event");
}

struct pk_policy *pk_simulator_policy(const struct pk_simulator *simulator)
{
	return simulator->policy;
}

int pk_simulator_read_phase(struct pk_policy *policy, const struct pk_node *phase,
			    struct pk_policy **result, struct pk_error *error)
{
	struct pk_doc_reader reader = {.error = error};
	struct pk_error cause;
	const char *name = NULL;
	int r = phase->type == PK_NODE_NULL ? 0 : pk_read_string(&reader, phase, &name);

	if (r < 0)
		return r;
	r = pk_policy_in_phase(policy, name, result, &cause);
	return r < 0 ? pk_read_fail(&reader, phase, "%s", cause.text) : 0;
}

static int change_phase(struct pk_simulator *simulator, const struct pk_node *item,
			struct pk_error *error)
{
	static const struct pk_key keys[] = {
		{"phase", NULL, 0},
		{"after", pk_read_duration, 0},
		{},
	};
	struct pk_doc_reader reader = {.error = error};
	struct pk_policy *policy = NULL;
	uint64_t after = 0;
	int r = pk_read_object(&reader, item, keys, &after);

	r = r
		    ?: pk_simulator_read_phase(simulator->policy, pk_node_get(item, "phase"),
					       &policy, error);
	if (r < 0)
		return r;
	simulator->now += after;
	pk_gate_set_policies(&simulator->gate, policy, policy);
	pk_policy_unref(PK_TAKE(simulator->policy, policy));
	return 0;
}

int pk_simulator_play(struct pk_simulator *simulator, const struct pk_node *item,
		      pk_event_fn *on_event, void *context, struct pk_error *error)
{
	struct pk_step step = {.repeat = 1};

	if (pk_simulator_is_phase(item))
		return change_phase(simulator, item, error);
	for (uint64_t n = 1; n <= step.repeat; n++) {
		__autoarena struct pk_arena arena = {};
		struct pk_doc_reader reader = {
			.arena = &arena, .error = error, .policy = simulator->policy};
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
