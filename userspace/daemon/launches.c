#include "daemon/launches.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "daemon/commands.h"
#include "daemon/feeds.h"
#include "daemon/requested.h"
#include "sandbox/calls.h"
#include "sandbox/landlock.h"
#include "sandbox/sandbox.h"

/* The paths that a new namespace covers. */
#define HIDDEN_MAX 4096

static struct pk_launch launch_of(const cJSON *request)
{
	return (struct pk_launch){(uint32_t)pk_get_count(request, "number"),
				  pk_get_text_or_null(request, "id"),
				  pk_get_text_or_null(request, "tool"),
				  pk_get_text_or_null(request, "traceparent"),
				  pk_get_text_or_null(request, "landlock"),
				  strtoull(pk_get_text(request, "lists"), NULL, 10)};
}

static int no_such_tool(const struct pk_policy *policy, const char *tool, struct pk_error *error)
{
	__autobuf struct pk_buf tools = {};

	for (size_t i = 0; i < policy->tool_count; i++)
		pk_buf_printf(&tools, "%s%s", i ? ", " : "", policy->tool_names[i]);
	return pk_fail(error, -EINVAL, "the policy %s has no tool called '%s'; it has %s",
		       policy->name, tool, tools.len ? tools.data : "none");
}

#define for_each_of_owner(other, requested)                                                 \
	for (struct pk_requested *other = (requested)->daemon->requested->by_name; (other); \
	     (other) = (other)->by_name.next)                                               \
		if ((other)->owner == (requested)->owner && (other)->sandbox)

static void write_hidden(const struct pk_requested *requested, struct pk_buf *out)
{
	const cJSON *path;

	cJSON_ArrayForEach(path, pk_get(requested->terms, "hide"))
		pk_json_string(out, NULL, pk_get_text(path, ""));
}

int pk_request_hide(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		    struct pk_error *error)
{
	struct pk_requested *requested;
	int r = pk_commands_find_requested(daemon, request, &requested, error);

	if (r < 0)
		return r;
	if (pk_requested_hide(requested->terms, pk_get_text(request, "path")))
		pk_requested_save_soon(requested);
	pk_json_array(result, NULL);
	for_each_of_owner(other, requested)
		pk_json_string(result, NULL, pk_get_text(other->terms, "home"));
	pk_json_array_end(result);
	return 0;
}

struct listed {
	UT_hash_handle hh;
};

static void write_unlisted(const struct pk_requested *requested, struct listed **listed,
			   struct pk_buf *out)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, pk_get(requested->terms, "hide")) {
		const char *path = pk_get_text(item, "");
		struct listed *entry;

		if (HASH_COUNT(*listed) >= HIDDEN_MAX)
			return;
		HASH_FIND(hh, *listed, path, strlen(path), entry);
		if (entry)
			continue;
		pk_json_string(out, NULL, path);
		entry = malloc(sizeof(*entry));
		if (entry)
			HASH_ADD_KEYPTR(hh, *listed, path, strlen(path), entry);
		if (entry && !PK_HASH_ADDED(entry->hh))
			free(entry);
	}
}

int pk_request_hidden(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		      struct pk_error *error)
{
	struct pk_requested *requested;
	struct listed *listed = NULL;
	int r = pk_commands_find_requested(daemon, request, &requested, error);

	if (r < 0)
		return r;
	pk_json_array(result, NULL);
	write_unlisted(requested, &listed, result);
	for_each_of_owner(other, requested) {
		write_unlisted(other, &listed, result);
		pk_monitor_catch_up(daemon->monitor);
	}
	pk_json_array_end(result);
	PK_HASH_DESTROY(hh, listed, free);
	return 0;
}

/* The launcher makes the rules, in the call's view. The digest is text, as cJSON would round it. */
static void write_landlock(const struct pk_policy *policy, struct pk_buf *out)
{
	uint64_t lists = pk_landlock_digest(policy);
	char digits[24];

	if (!lists)
		return;
	snprintf(digits, sizeof(digits), "%" PRIu64, lists);
	pk_json_object(out, "landlock");
	pk_json_string(out, "name", policy->name);
	pk_json_string(out, "policy", policy->json);
	pk_json_string(out, "lists", digits);
	pk_json_object_end(out);
}

int pk_request_call_open(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			 struct pk_error *error)
{
	const char *tool = launch_of(request).tool;
	__autobuf struct pk_buf feed = {};
	struct pk_requested *requested;
	struct pk_sandbox_info info;
	int r = pk_commands_find_requested(daemon, request, &requested, error);

	if (r < 0)
		return r;
	info = pk_sandbox_info(requested->sandbox);
	if (!daemon->ready || requested->removal)
		return pk_fail(error, -EAGAIN, "%s is not ready for a call", info.name);
	if (info.is_container)
		return pk_fail(error, -EBUSY,
			       "%s is a container: start a call with its engine, as in "
			       "'docker exec -e PICKET_CALL=ID'",
			       info.name);
	if (tool && pk_policy_find_tool(info.policy, tool) < 0)
		return no_such_tool(info.policy, tool, error);
	r = pk_feeds_give(daemon, requested->sandbox, &feed);
	if (r < 0)
		return pk_fail(error, -EIO, "cannot give %s its feed: %s", info.name, strerror(-r));

	pk_json_object(result, NULL);
	pk_json_uint(result, "number", pk_sandbox_number_call(requested->sandbox));
	pk_json_bool(result, "dead", info.contained);
	pk_json_string(result, "cgroup_id", pk_get_text(requested->terms, "cgroup_id"));
	pk_json_string(result, "directory", info.directory);
	pk_json_string(result, "home", pk_get_text(requested->terms, "home"));
	pk_json_string(result, "feed", pk_buf_str(&feed));
	pk_json_array(result, "hide");
	write_hidden(requested, result);
	pk_json_array_end(result);
	pk_json_double(result, "lease", pk_get_number(requested->terms, "lease"));
	write_landlock(info.policy, result);
	pk_json_object_end(result);
	return 0;
}

int pk_request_call_begin(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			  struct pk_error *error)
{
	struct pk_launch launch = launch_of(request);
	__autobuf struct pk_buf id = {};
	struct pk_requested *requested;
	int r = pk_requested_find(daemon, request, &requested, error);

	if (r < 0)
		return r;
	if (requested->removal)
		return pk_fail(error, -ESRCH, "%s is being removed", requested->name);
	pk_monitor_catch_up(daemon->monitor);
	r = pk_sandbox_begin_call(requested->sandbox, &launch,
				  (uint32_t)pk_get_count(request, "pid"), &id);
	if (r == -ENOENT)
		return no_such_tool(pk_sandbox_info(requested->sandbox).policy, launch.tool, error);
	/* The launcher goes on to ask how it ended. */
	if (r < 0 && pk_sandbox_info(requested->sandbox).contained)
		r = 0;
	if (r < 0)
		return pk_fail(error, r == -EAGAIN ? r : -EIO, "cannot watch the call: %s",
			       r == -ESRCH ? "the table of processes is full" : strerror(-r));
	pk_json_string(result, NULL, id.data);
	return 0;
}

int pk_request_call_end(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			struct pk_error *error)
{
	struct pk_launch launch = launch_of(request);
	struct pk_return how = {.exit_code = (int)MIN(pk_get_count(request, "exit_code"), 255),
				.signal = (uint32_t)pk_get_count(request, "signal"),
				.timed_out = cJSON_IsTrue(pk_get(request, "timed_out")),
				.cpu = pk_get_count(request, "cpu_usec") * PK_USEC,
				.memory = pk_get_count(request, "memory_bytes")};
	struct pk_requested *requested;
	int r = pk_requested_find(daemon, request, &requested, error);

	if (r < 0)
		return r;
	pk_monitor_catch_up(daemon->monitor);
	r = pk_sandbox_end_call(requested->sandbox, &launch, &how, result);
	return r < 0 ? pk_fail_errno(error, r, "cannot end the call") : 0;
}

int pk_request_call_report(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			   struct pk_error *error)
{
	const char *id = pk_get_text(request, "id");
	struct pk_sandbox *sandbox;
	int r = pk_commands_find(daemon, request, &sandbox, error);

	if (r < 0)
		return r;
	if (pk_sandbox_report_call(sandbox, id, result) < 0)
		return pk_fail(error, -ESRCH,
			       "%s has had no call '%s' of late; the journal has the older ones",
			       pk_sandbox_info(sandbox).name, id);
	return 0;
}
