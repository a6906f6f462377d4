#include "daemon/orders.h"

#include <utlist.h>

#include "base/json.h"
#include "base/text.h"
#include "daemon/reload.h"
#include "host/cgroup.h"
#include "journal/name.h"
#include "monitor/sample.h"
#include "monitor/status.h"
#include "sandbox/records.h"

#define OPERATOR_RULE "operator"
#define REASON_MAX 512

static bool is_called(const struct pk_sandbox *sandbox, const char *name)
{
	__cleanup(cJSON_Deletep) cJSON *identity = NULL;
	__autobuf struct pk_buf text = {};

	pk_json_object(&text, NULL);
	pk_status_write_identity(sandbox, sandbox->life.id, &text);
	pk_json_object_end(&text);
	identity = cJSON_Parse(pk_buf_str(&text));
	return pk_streq(sandbox->name, name) || pk_name_matches(identity, name);
}

static struct pk_sandbox *find(struct pk_daemon *daemon, const cJSON *request, int *code,
			       struct pk_error *error)
{
	const char *name = pk_get_text(request, "name");
	struct pk_sandbox *sandbox, *found = NULL;

	pk_monitor_catch_up(daemon->monitor);
	DL_FOREACH(daemon->monitor->sandboxes, sandbox) {
		if (sandbox->slot->removed || !sandbox->life.engine || !is_called(sandbox, name))
			continue;
		if (found) {
			*code = pk_fail(error, -ENOTUNIQ,
					"several sandboxes are called '%s': give an id, such as %s "
					"for %s, or %s for %s",
					name, found->life.id, found->path, sandbox->life.id,
					sandbox->path);
			return NULL;
		}
		found = sandbox;
	}
	if (!found)
		*code = pk_fail(error, -ESRCH, "no sandbox is called '%s'; see 'picket ps'", name);
	return found;
}

static int order(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		 int (*act)(struct pk_sandbox *, const char *reason, struct pk_error *),
		 struct pk_error *error)
{
	const char *reason = pk_get_text(request, "reason");
	int r = 0;
	struct pk_sandbox *sandbox = find(daemon, request, &r, error);

	if (!sandbox)
		return r;
	if (strlen(reason) > REASON_MAX)
		return pk_fail(error, -E2BIG, "a reason may have at most %d bytes", REASON_MAX);
	r = act(sandbox, *reason ? reason : "an operator asked for it", error);
	if (r == 0)
		pk_status_write(sandbox, result);
	return r;
}

static int kill_sandbox(struct pk_sandbox *sandbox, const char *reason,
			struct pk_error *error __maybe_unused)
{
	/* A killed one has its next life waiting, which begins if it gets a process. */
	if (sandbox->life.state < PK_STATE_KILLING)
		pk_engine_impose(sandbox->life.engine, PK_ACTION_KILL, OPERATOR_RULE, reason, NULL);
	return 0;
}

static int freeze_sandbox(struct pk_sandbox *sandbox, const char *reason, struct pk_error *error)
{
	if (sandbox->life.state >= PK_STATE_KILLING)
		return pk_fail(error, -ESRCH, "%s has been killed", sandbox->name);
	if (sandbox->life.state == PK_STATE_WATCHED)
		pk_engine_impose(sandbox->life.engine, PK_ACTION_FREEZE, OPERATOR_RULE, reason,
				 NULL);
	return 0;
}

static int thaw_sandbox(struct pk_sandbox *sandbox, const char *reason, struct pk_error *error)
{
	__autobuf struct pk_buf members = {};
	int r;

	if (sandbox->life.state != PK_STATE_FROZEN)
		return pk_fail(error, -EINVAL, "picket has not frozen %s", sandbox->name);
	r = pk_cgroup_freeze(sandbox->cgroup, false);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot thaw %s", sandbox->name);
	sandbox->life.state = PK_STATE_WATCHED;
	pk_json_string(&members, "reason", reason);
	pk_records_write(sandbox->monitor, sandbox, "thaw", pk_buf_str(&members));
	return 0;
}

int pk_order_kill(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		  struct pk_error *error)
{
	return order(daemon, request, result, kill_sandbox, error);
}

int pk_order_freeze(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		    struct pk_error *error)
{
	return order(daemon, request, result, freeze_sandbox, error);
}

int pk_order_thaw(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		  struct pk_error *error)
{
	return order(daemon, request, result, thaw_sandbox, error);
}

int pk_order_reload(struct pk_daemon *daemon, const cJSON *request __maybe_unused,
		    struct pk_buf *result, struct pk_error *error)
{
	int moved = pk_reload(daemon, error);

	pk_json_int(result, NULL, moved);
	return MIN(moved, 0);
}

static bool awaits_its_end(const struct pk_monitor *monitor, const char *name)
{
	const struct pk_sandbox *sandbox;

	DL_FOREACH(monitor->sandboxes, sandbox)
		if (sandbox->slot->removed && !sandbox->life.ended && is_called(sandbox, name))
			return true;
	return false;
}

int pk_order_report(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		    struct pk_error *error)
{
	struct pk_journal_stats journal;
	int r = 0;
	struct pk_sandbox *sandbox = find(daemon, request, &r, error);

	if (r == -ESRCH) {
		pk_journal_stats(daemon->journal, &journal);
		pk_json_raw(result, NULL,
			    journal.settled < journal.appended ||
					    awaits_its_end(daemon->monitor,
							   pk_get_text(request, "name"))
				    ? "false"
				    : "null");
		return 0;
	}
	if (!sandbox)
		return r;

	pk_sample_counters(sandbox);
	if (sandbox->life.state >= PK_STATE_KILLING)
		pk_status_write_report(sandbox, "killed", PK_STATUS_KILLED, result);
	else
		pk_status_write_report(
			sandbox, pk_cgroup_is_populated(sandbox->cgroup) ? "running" : "exited", -1,
			result);
	/* A reply is one line. */
	pk_buf_truncate(result, result->len - !!result->len);
	return 0;
}
