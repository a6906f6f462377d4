#include "sandbox/call_kill.h"

#include <fcntl.h>
#include <stdio.h>

#include "host/cgroup.h"
#include "sandbox/call_cgroup.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sensor/signal.h"
#include "sensor/tool_calls.h"

static int kill_cgroup(const struct pk_sandbox *sandbox, const struct pk_tool_call *call)
{
	__autoclose int cgroup = -1;
	char name[32];

	snprintf(name, sizeof(name), PK_CALL_CGROUP, (uint32_t)call->number);
	cgroup = pk_cgroup_open(sandbox->cgroup, name);
	return cgroup < 0 ? cgroup : pk_cgroup_kill(cgroup);
}

/* Returns whether it still has a process. A runtime's exec has no cgroup of its own. */
static bool strike(struct pk_sandbox *sandbox, const struct pk_tool_call *call)
{
	struct pk_sensor *sensor = sandbox->env->sensor;
	uint32_t number = (uint32_t)call->number;

	if (pk_sensor_contain_call(sensor, sandbox->now.number, number) == -ESRCH)
		return false;
	if (!call->progress.launched || kill_cgroup(sandbox, call) < 0 ||
	    pk_clock_now() - call->progress.offence_at > PK_TICK)
		pk_signal_call(sensor, sandbox->now.number, number);
	return true;
}

void pk_call_kill(struct pk_sandbox *sandbox, const struct pk_verdict *verdict)
{
	struct pk_tool_call *call = pk_tool_calls_find(pk_engine_calls(sandbox->now.engine),
						       verdict->event->call_number);

	call->progress.offence_at = verdict->event->time;
	strike(sandbox, call);
	pk_records_call_verdict(sandbox, call, verdict);
	sandbox->now.has_call_kills = true;
	pk_sandbox_visit_by(sandbox, 0);
}

size_t pk_call_kills_review(struct pk_sandbox *sandbox, bool is_last)
{
	size_t left = 0;

	if (!sandbox->now.has_call_kills)
		return 0;
	pk_tool_calls_for_each(call, pk_engine_calls(sandbox->now.engine)) {
		bool is_alive;

		if (!call->progress.kill_members)
			continue;
		is_alive = strike(sandbox, call);
		if (is_alive && !is_last &&
		    pk_clock_now() - call->progress.offence_at < PK_KILL_PATIENCE) {
			left++;
			continue;
		}
		/* A process that the table had no room for is in no call, but in its cgroup. */
		pk_records_call_kill(
			sandbox, call,
			!is_alive && (call->progress.launched || !sandbox->slot->untracked));
		pk_engine_calls_changed(sandbox->now.engine);
		pk_save_within(sandbox, PK_SAVE_SOON);
	}
	sandbox->now.has_call_kills = left;
	if (left)
		pk_sandbox_visit_by(sandbox, pk_clock_now() + PK_TICK);
	return left;
}
