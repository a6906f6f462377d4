#include "daemon/requests.h"

#include <malloc.h>

#include "base/json.h"
#include "base/text.h"
#include "daemon/api_helper.h"
#include "daemon/commands.h"
#include "daemon/containers.h"
#include "daemon/create.h"
#include "daemon/launches.h"
#include "daemon/proxy.h"
#include "daemon/reload.h"
#include "daemon/remove.h"
#include "daemon/spool.h"
#include "monitor/watch.h"
#include "sandbox/sandbox.h"
#include "sandbox/status.h"

bool pk_requests_admit(void *context, int connection)
{
	return !pk_slots_is_from_sandbox(((struct pk_daemon *)context)->env->sensor, connection,
					 false);
}

static void write_rows_of(struct pk_daemon *daemon, uid_t owner, struct pk_buf *out)
{
	for (struct pk_requested *requested = daemon->requested->by_name; requested;
	     requested = requested->by_name.next) {
		if (requested->owner != owner || !requested->sandbox)
			continue;
		pk_status_write(requested->sandbox, out);
		pk_monitor_catch_up(daemon->monitor);
	}
}

static void write_row(void *out, struct pk_sandbox *sandbox)
{
	if (!pk_sandbox_info(sandbox).removed)
		pk_status_write(sandbox, out);
}

static int answer_ps(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		     struct pk_error *error __maybe_unused)
{
	pk_monitor_catch_up(daemon->monitor);
	pk_json_array(result, NULL);
	if (pk_request_user(request))
		write_rows_of(daemon, pk_request_user(request), result);
	else
		pk_monitor_for_each(daemon->monitor, write_row, result);
	pk_json_array_end(result);
	return 0;
}

static int answer_status(struct pk_daemon *daemon, const cJSON *request __maybe_unused,
			 struct pk_buf *result, struct pk_error *error __maybe_unused)
{
	const struct pk_sandbox_env *env = daemon->env;
	struct mallinfo2 heap = mallinfo2();
	struct pk_journal_stats journal;
	const char *reason;

	pk_journal_stats(daemon->journal, &journal);
	pk_json_object(result, NULL);
	pk_json_string(result, "version", PK_VERSION);
	pk_json_int(result, "pid", getpid());
	pk_json_string(result, "tier", pk_tier_names[pk_sensor_tier(env->sensor, &reason)]);
	pk_json_string(result, "tier_reason", reason);
	reason = pk_sensor_why_wide(env->sensor);
	pk_json_string(result, "syscall_hooks", reason ? "wide" : "narrow");
	if (reason)
		pk_json_string(result, "syscall_hooks_reason", reason);
	pk_json_uint(result, "uptime_seconds", (pk_clock_now() - daemon->started) / PK_SEC);
	pk_json_uint(result, "heap_bytes", heap.uordblks + heap.hblkhd);
	pk_monitor_write_room(daemon->monitor, result);
	pk_json_uint(result, "events", env->totals.events);
	pk_json_uint(result, "lost_events", env->totals.lost);
	pk_json_uint(result, "kills", env->totals.kills);
	pk_json_uint(result, "call_kills", env->totals.call_kills);
	pk_json_uint(result, "denials", env->totals.denials);
	pk_json_uint(result, "failures", env->totals.failures);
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
	for (size_t i = 0; i < daemon->policies.count; i++) {
		const struct pk_policy *policy = daemon->policies.items[i].policy;

		for (size_t j = 0; pk_policy_rule_id(policy, j); j++)
			pk_json_string(out, NULL, pk_policy_rule_id(policy, j));
	}
	pk_json_array_end(out);
}

static int answer_reload(struct pk_daemon *daemon, const cJSON *request __maybe_unused,
			 struct pk_buf *result __maybe_unused,
			 struct pk_error *error __maybe_unused)
{
	uint64_t ticket;
	int r = pk_control_defer(daemon->control, &ticket);

	pk_reload(daemon, ticket);
	return r;
}

static const struct {
	const char *command;
	pk_request_fn *answer;
} requests[] = {
	{"ps", answer_ps},
	{"status", answer_status},
	{"proxy", pk_proxy_expect},
	{"refused", pk_proxy_refused},
	/* An operator's. */
	{"kill", pk_request_kill},
	{"freeze", pk_request_freeze},
	{"thaw", pk_request_thaw},
	{"reload", answer_reload},
	{"report", pk_request_report},
	/* Those of picket-api, which also makes the ones above for others, by "as". */
	{"admit", pk_request_admit},
	{"create", pk_request_create},
	{"set", pk_request_set},
	{"remove", pk_request_remove},
	{"renew", pk_request_renew},
	{"hide", pk_request_hide},
	{"hidden", pk_request_hidden},
	{"call_open", pk_request_call_open},
	{"call_begin", pk_request_call_begin},
	{"call_end", pk_request_call_end},
	{"call_report", pk_request_call_report},
	{"recording", pk_request_recording},
	/* The start gate's. */
	{"adopt", pk_request_adopt},
	{"unidentified", pk_request_unidentified},
};

int pk_requests_answer(void *context, const char *command, const cJSON *request,
		       struct pk_buf *result, struct pk_error *error)
{
	if (pk_streq(command, "ps") && !((struct pk_daemon *)context)->ready)
		return pk_fail(error, -EAGAIN,
			       "the daemon is still adopting the running sandboxes");
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		if (pk_streq(requests[i].command, command))
			return requests[i].answer(context, request, result, error);
	return pk_fail(error, -EOPNOTSUPP,
		       "the daemon, which is picket " PK_VERSION ", has no command '%s'", command);
}
