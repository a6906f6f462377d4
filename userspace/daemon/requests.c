#include "daemon/requests.h"

#include <malloc.h>
#include <utlist.h>

#include "base/json.h"
#include "base/text.h"
#include "daemon/containers.h"
#include "daemon/proxy.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "monitor/sample.h"
#include "monitor/status.h"

/* A peer that has exited is refused too: it may have been in a sandbox, and left its socket there.
 */
bool pk_requests_admit(void *context, uint32_t pid)
{
	struct pk_monitor *monitor = ((struct pk_daemon *)context)->monitor;
	struct pk_sandbox *sandbox;
	struct pk_wire_process process;
	struct pk_proc proc;

	if (pk_slots_find_process(monitor->sensor, pid, &process) == 0 &&
	    monitor->by_slot[process.slot])
		return false;
	DL_FOREACH(monitor->sandboxes, sandbox)
		if (PK_LOAD(sandbox->slot->untracked) && pk_cgroup_holds(sandbox->cgroup, pid))
			return false;
	return pk_proc_read(pid, &proc) == 0 && !proc.exiting;
}

static int answer_ps(struct pk_daemon *daemon, const cJSON *request __maybe_unused,
		     struct pk_buf *result, struct pk_error *error __maybe_unused)
{
	struct pk_sandbox *sandbox;

	pk_monitor_catch_up(daemon->monitor);
	pk_json_array(result, NULL);
	DL_FOREACH(daemon->monitor->sandboxes, sandbox) {
		if (sandbox->slot->removed)
			continue;
		pk_sample_counters(sandbox);
		pk_status_write(sandbox, result);
	}
	pk_json_array_end(result);
	return 0;
}

static int answer_status(struct pk_daemon *daemon, const cJSON *request __maybe_unused,
			 struct pk_buf *result, struct pk_error *error __maybe_unused)
{
	const struct pk_monitor *monitor = daemon->monitor;
	struct mallinfo2 heap = mallinfo2();
	struct pk_journal_stats journal;
	const char *reason;

	pk_journal_stats(daemon->journal, &journal);
	pk_json_object(result, NULL);
	pk_json_string(result, "version", PK_VERSION);
	pk_json_int(result, "pid", getpid());
	pk_json_string(result, "tier", pk_tier_names[pk_sensor_tier(monitor->sensor, &reason)]);
	pk_json_string(result, "tier_reason", reason);
	reason = pk_sensor_why_wide(monitor->sensor);
	pk_json_string(result, "syscall_hooks", reason ? "wide" : "narrow");
	if (reason)
		pk_json_string(result, "syscall_hooks_reason", reason);
	pk_json_uint(result, "uptime_seconds", (pk_clock_now() - daemon->started) / PK_SEC);
	pk_json_uint(result, "heap_bytes", heap.uordblks + heap.hblkhd);
	pk_json_uint(result, "sandboxes", monitor->sandbox_count);
	pk_json_uint(result, "sandboxes_max", pk_sensor_slot_count(monitor->sensor));
	pk_json_uint(result, "sandboxes_unwatched", monitor->unadopted);
	pk_json_uint(result, "events", monitor->totals.events);
	pk_json_uint(result, "lost_events", monitor->totals.lost);
	pk_json_uint(result, "kills", monitor->totals.kills);
	pk_json_uint(result, "denials", monitor->totals.denials);
	pk_json_uint(result, "journal_backlog", journal.appended - journal.settled);
	pk_json_uint(result, "journal_dropped", journal.dropped);
	pk_json_string(result, "journal_error", journal.error ? strerror(-journal.error) : NULL);
	pk_json_object_end(result);
	return 0;
}

void pk_requests_feed(void *context, struct pk_buf *out)
{
	struct pk_daemon *daemon = context;
	__autobuf struct pk_buf part = {};

	answer_ps(daemon, NULL, &part, NULL);
	pk_json_raw(out, "sandboxes", pk_buf_str(&part));
	pk_buf_truncate(&part, 0);
	answer_status(daemon, NULL, &part, NULL);
	pk_json_raw(out, "status", pk_buf_str(&part));
	out->failed |= part.failed;

	pk_json_array(out, "rules");
	for (size_t i = 0; i < ARRAY_SIZE(daemon->monitor->bindings); i++) {
		const struct pk_policy *policy = daemon->monitor->bindings[i].policy;

		for (size_t j = 0; policy && pk_policy_rule_id(policy, j); j++)
			pk_json_string(out, NULL, pk_policy_rule_id(policy, j));
	}
	pk_json_array_end(out);
}

static const struct {
	const char *command;
	int (*answer)(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		      struct pk_error *error);
} requests[] = {
	{"ps", answer_ps},
	{"status", answer_status},
	{"proxy", pk_proxy_expect},
	{"refused", pk_proxy_refused},
	/* An operator's. */
	{"kill", pk_order_kill},
	{"freeze", pk_order_freeze},
	{"thaw", pk_order_thaw},
	{"reload", pk_order_reload},
	{"report", pk_order_report},
	/* The scout's. */
	{"adopt", pk_order_adopt},
	{"unidentified", pk_order_unidentified},
};

int pk_requests_answer(void *context, const char *command, const cJSON *request,
		       struct pk_buf *result, struct pk_error *error)
{
	if (pk_streq(command, "ps") && !((struct pk_daemon *)context)->ready)
		return pk_fail(error, -EAGAIN,
			       "the daemon is still adopting the running containers");
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (pk_streq(requests[i].command, command))
			return requests[i].answer(context, request, result, error);
	return pk_fail(error, -EOPNOTSUPP,
		       "the daemon, which is picket " PK_VERSION ", has no command '%s'", command);
}
