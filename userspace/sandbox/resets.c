#include "sandbox/resets.h"

#include "sandbox/records.h"
#include "sensor/connections.h"

struct reset {
	struct pk_sandbox_job base;
	const struct pk_slot *slot;
	int result;
};

static void work(struct pk_job *job)
{
	struct reset *reset = (struct reset *)job;
	const struct pk_sandbox *sandbox = reset->base.sandbox;

	reset->result =
		pk_connections_reset_denied(sandbox->env->sensor, reset->slot, sandbox->cgroup);
}

static void done(struct pk_job *job)
{
	struct reset *reset = (struct reset *)job;
	struct pk_sandbox *sandbox = reset->base.sandbox;
	bool matters = pk_sandbox_job_matters(&reset->base);

	sandbox->reset = NULL;
	if (matters && reset->result < 0)
		pk_records_trouble(sandbox, PK_TROUBLE_POLICY, reset->result);
	if (PK_TAKE(sandbox->resets_again, false) && !sandbox->released)
		pk_resets_ask(sandbox);
	pk_sandbox_job_free(&reset->base);
}

void pk_resets_ask(struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {.work = work, .done = done};
	struct reset *reset;

	if (sandbox->cgroup < 0 || !PK_STAGE_IS_WATCHED(sandbox->now.stage))
		return;
	sandbox->resets_again = sandbox->reset;
	if (sandbox->reset)
		return;
	reset = calloc(1, sizeof(*reset));
	if (!reset) {
		pk_records_trouble(sandbox, PK_TROUBLE_POLICY, -ENOMEM);
		return;
	}
	reset->slot = sandbox->slot;
	sandbox->reset = pk_sandbox_submit(sandbox, &reset->base, &type);
}
