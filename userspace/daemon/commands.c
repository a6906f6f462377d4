#include "daemon/commands.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "journal/name.h"
#include "sandbox/sandbox.h"
#include "sandbox/status.h"

#define REASON_MAX 512

struct search {
	const char *name;
	struct pk_sandbox *found[2];
	bool awaits_its_end; /* one of that name has been removed */
};

static bool is_called(const struct pk_sandbox *sandbox, const char *name)
{
	__cleanup(cJSON_Deletep) cJSON *identity = NULL;
	__autobuf struct pk_buf text = {};

	pk_json_object(&text, NULL);
	pk_status_write_identity(sandbox, &text);
	pk_json_object_end(&text);
	identity = cJSON_Parse(pk_buf_str(&text));
	return pk_streq(pk_sandbox_info(sandbox).name, name) || pk_name_matches(identity, name);
}

static void consider(void *context, struct pk_sandbox *sandbox)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct search *search = context;

	if (!is_called(sandbox, search->name))
		return;
	if (info.removed)
		search->awaits_its_end |= !info.ended;
	else
		search->found[!!search->found[0]] = sandbox;
}

static struct search search_for(struct pk_daemon *daemon, const char *name)
{
	struct search search = {.name = name};

	pk_monitor_for_each(daemon->monitor, consider, &search);
	return search;
}

struct pk_sandbox *pk_commands_lookup(struct pk_daemon *daemon, const char *name)
{
	struct search search = search_for(daemon, name);

	return search.found[1] ? NULL : search.found[0];
}

static void compare_name(void *context, struct pk_sandbox *sandbox)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct search *search = context;

	if (!info.removed && pk_streq(info.name, search->name))
		search->found[0] = sandbox;
}

bool pk_commands_is_taken(struct pk_daemon *daemon, const char *name)
{
	struct search search = {.name = name};

	pk_monitor_for_each(daemon->monitor, compare_name, &search);
	return search.found[0];
}

int pk_commands_find_requested(struct pk_daemon *daemon, const cJSON *request,
			       struct pk_requested **requested, struct pk_error *error)
{
	const char *name = pk_get_text(request, "name");
	int r = pk_requested_find(daemon, request, requested, error);

	if (r != -ESRCH || !pk_commands_is_taken(daemon, name))
		return r;
	if (pk_request_user(request))
		return pk_fail(error, -EPERM, "permission denied: the sandbox %s is root's", name);
	return pk_fail(error, -EBUSY,
		       "%s is watched, but not on request: 'picket create' can adopt it", name);
}

static int find(struct pk_daemon *daemon, const cJSON *request, struct search *search,
		struct pk_error *error)
{
	const char *name = pk_get_text(request, "name");
	struct pk_requested *requested;
	struct pk_sandbox_info a, b;

	pk_monitor_catch_up(daemon->monitor);
	*search = (struct search){.name = name};
	if (pk_request_user(request) || pk_requested_named(daemon, name)) {
		int r = pk_commands_find_requested(daemon, request, &requested, error);

		search->found[0] = r < 0 ? NULL : requested->sandbox;
		/* A member may have chosen a name that root means another sandbox by. */
		if (r < 0 || requested->owner == pk_request_user(request))
			return r;
	}
	*search = search_for(daemon, name);
	if (!search->found[0])
		return pk_fail(error, -ESRCH, "no sandbox is called '%s'; see 'picket ps'",
			       search->name);
	if (!search->found[1])
		return 0;
	a = pk_sandbox_info(search->found[0]);
	b = pk_sandbox_info(search->found[1]);
	return pk_fail(
		error, -ENOTUNIQ,
		"several sandboxes are called '%s': give an id, such as %s for %s, or %s for %s",
		search->name, a.id, a.path, b.id, b.path);
}

int pk_commands_find(struct pk_daemon *daemon, const cJSON *request, struct pk_sandbox **sandbox,
		     struct pk_error *error)
{
	struct search search;
	int r = find(daemon, request, &search, error);

	*sandbox = search.found[0];
	return r;
}

int pk_request_renew(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		     struct pk_error *error)
{
	struct pk_sandbox *sandbox;
	int r = pk_commands_find(daemon, request, &sandbox, error);

	if (r < 0)
		return r;
	if (pk_get(request, "settled") && pk_sandbox_info(sandbox).dying)
		return pk_fail(error, -EAGAIN, "its kill is yet to be confirmed");
	pk_status_write(sandbox, result);
	return 0;
}

/* PK_ACTION_NONE stands for a thaw. */
static int act(struct pk_daemon *daemon, const cJSON *request, enum pk_action action,
	       struct pk_buf *result, struct pk_error *error)
{
	const char *reason = pk_get_text(request, "reason");
	struct pk_sandbox *sandbox;
	struct search search;
	const char *name;
	int r = find(daemon, request, &search, error);

	if (r < 0)
		return r;
	if (strlen(reason) > REASON_MAX)
		return pk_fail(error, -E2BIG, "a reason may have at most %d bytes", REASON_MAX);
	reason = *reason ? reason : "an operator asked for it";
	sandbox = search.found[0];
	name = pk_sandbox_info(sandbox).name;

	r = action == PK_ACTION_NONE
		    ? pk_sandbox_thaw(sandbox, reason)
		    : pk_sandbox_add_verdict(sandbox, action, PK_OPERATOR_RULE, reason);
	if (r == -ESRCH && action == PK_ACTION_FREEZE)
		return pk_fail(error, r, "%s has been killed", name);
	if (r == -EINVAL)
		return pk_fail(error, r, "picket has not frozen %s", name);
	if (r < 0 && r != -ESRCH)
		return pk_fail_errno(error, r, "cannot %s %s", pk_action_names[action] ?: "thaw",
				     name);
	pk_status_write(sandbox, result);
	return 0;
}

int pk_request_kill(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		    struct pk_error *error)
{
	return act(daemon, request, PK_ACTION_KILL, result, error);
}

int pk_request_freeze(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		      struct pk_error *error)
{
	return act(daemon, request, PK_ACTION_FREEZE, result, error);
}

int pk_request_thaw(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		    struct pk_error *error)
{
	return act(daemon, request, PK_ACTION_NONE, result, error);
}

int pk_request_report(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		      struct pk_error *error)
{
	struct pk_journal_stats journal;
	struct search search;
	int r = find(daemon, request, &search, error);

	if (r == 0)
		pk_status_write_report(search.found[0], -1, result);
	if (r != -ESRCH && r != -EAGAIN)
		return r;
	search.awaits_its_end |= r == -EAGAIN;
	pk_journal_stats(daemon->journal, &journal);
	pk_json_raw(result, NULL,
		    journal.settled < journal.appended || search.awaits_its_end ? "false" : "null");
	return 0;
}
