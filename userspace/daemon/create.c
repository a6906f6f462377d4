#include "daemon/create.h"

#include <inttypes.h>

#include "base/text.h"
#include "container/shim.h"
#include "daemon/commands.h"
#include "daemon/feeds.h"
#include "daemon/interfaces.h"
#include "daemon/placement.h"
#include "daemon/remove.h"
#include "daemon/requested.h"
#include "daemon/requested_file.h"
#include "daemon/spool.h"
#include "monitor/waiters.h"
#include "sandbox/sandbox.h"
#include "sandbox/status.h"
#include "sensor/interfaces.h"

#define DEADLINE (20 * PK_SEC)
/* For one user. Each may hold a worker for as long as a filesystem of that user's likes. */
#define BUSY_MAX 64

/* The worker has `request`, `terms` and what follows them to itself. */
struct change {
	struct pk_job job;
	struct pk_requested *requested;
	uint64_t ticket;
	struct pk_policy *before; /* NULL for a new sandbox */
	cJSON *request;
	cJSON *terms;
	struct pk_binding binding;
	struct pk_interface interface; /* if a new sandbox has one */
	uint32_t shim;		       /* of a container with its own kernel */
	int result;
	struct pk_error error;
};

static void free_change(struct change *change)
{
	pk_binding_release(&change->binding);
	pk_policy_unref(change->before);
	cJSON_Delete(change->request);
	cJSON_Delete(change->terms);
	free(change);
}
PK_DEFINE_CLEANUP(struct change *, free_change)

/* A new policy that has the present phase goes on in it. */
static int bind_policy(struct change *change, const cJSON *details)
{
	const struct pk_daemon *daemon = change->requested->daemon;
	const char *phase = pk_get_text_or_null(change->request, "phase");
	const char *text = pk_get_text_or_null(details, "policy");
	const struct pk_policy *before = change->before;

	if (before && !text && !pk_get(details, "policy_name"))
		text = pk_policy_as_written(before)->json;
	if (!phase && before && before->phase &&
	    pk_terms_bind(daemon, change->terms, text, before->phase, &change->binding,
			  &change->error) == 0)
		return 0;
	pk_binding_release(&change->binding);
	return pk_terms_bind(daemon, change->terms, text, phase, &change->binding, &change->error);
}

static void hide_all(cJSON *terms, const cJSON *paths)
{
	const cJSON *path;

	cJSON_ArrayForEach(path, paths)
		pk_requested_hide(terms, pk_get_text(path, ""));
}

static int take_details(struct change *change, const cJSON *details)
{
	static const char *const keys[] = {"policy_name", "allow",  "labels",
					   "gid",	  "groups", "sources"};
	bool is_whole = true;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		is_whole &= pk_terms_copy(change->terms, keys[i], pk_get(details, keys[i]));
	hide_all(change->terms, pk_get(details, "hide"));
	return is_whole ? 0 : pk_fail(&change->error, -ENOMEM, "out of memory");
}

/* All that can go wrong with a request's own words does so here, before anything is in force. */
static void prepare(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	__cleanup(cJSON_Deletep) cJSON *details = NULL;
	int r = pk_request_details(change->request, &details, &change->error);

	r = r ?: take_details(change, details) ?: bind_policy(change, details);
	if (r == 0 && pk_get(change->request, "interface") &&
	    pk_interface_of_terms(change->terms, &change->interface, &change->error) < 0)
		r = -EINVAL;
	if (r == 0 && !change->before)
		r = pk_placement_find(change->requested->daemon, change->request, change->terms,
				      &change->shim, &change->error);
	change->result = r;
}

static void write_file(struct pk_job *job)
{
	struct change *change = (struct change *)job;

	change->result = pk_terms_write(change->requested->daemon, change->terms,
					change->binding.policy, &change->error);
}

static void answer(struct change *change)
{
	struct pk_requested *requested = change->requested;
	struct pk_control *control = requested->daemon->control;
	__autobuf struct pk_buf row = {};

	if (change->result == 0 && !requested->sandbox)
		change->result = pk_fail(&change->error, -ESRCH, "%s has ended", requested->name);
	if (change->result < 0) {
		pk_control_refuse(control, change->ticket, change->result, change->error.text);
	} else {
		pk_status_write(requested->sandbox, &row);
		pk_control_reply(control, change->ticket, pk_buf_str(&row), NULL);
	}
}

static void finish(void *context, uint64_t ticket __maybe_unused)
{
	struct change *change = context;
	struct pk_requested *requested = change->requested;
	bool is_unmade = !change->before && change->result < 0;

	answer(change);
	if (change->before && change->result < 0)
		requested->is_unsaved = true;
	pk_requested_rest(requested);
	if (is_unmade && pk_remove(requested, "released") < 0)
		pk_remove_from_memory(requested);
	free_change(change);
}

/* A change that failed has said so in a gap, which is not enough for whoever waits for it. */
static void on_settled(void *context, uint64_t ticket __maybe_unused)
{
	struct change *change = context;
	struct pk_requested *requested = change->requested;
	struct pk_sandbox *sandbox = requested->sandbox;

	if (sandbox && !pk_sandbox_is_under(sandbox, &change->binding))
		change->result = pk_fail(
			&change->error, -EIO,
			"the policy of %s is not wholly in force; 'picket events --type gap' says why",
			requested->name);
	if (sandbox && change->before &&
	    pk_binding_equal(pk_sandbox_binding(sandbox), &change->binding)) {
		pk_sandbox_record_phase(sandbox, change->before->phase);
		pk_spool_note_policy(requested);
	}
	if (sandbox && !change->before && pk_get(requested->terms, "container"))
		pk_feeds_offer(requested->daemon, sandbox, 0, NULL, 0);
	finish(change, 0);
}

static int put_in_force(struct change *change)
{
	struct pk_requested *requested = change->requested;
	struct pk_daemon *daemon = requested->daemon;
	struct pk_sandbox *known =
		pk_monitor_find(daemon->monitor, pk_terms_cgroup_id(change->terms));
	__autobuf struct pk_buf feed = {};
	int r;

	if (change->before) {
		if (requested->sandbox)
			pk_sandbox_set_policy(requested->sandbox, &change->binding);
		return 0;
	}
	r = known ? pk_requested_attach(requested, known, &change->error)
		  : pk_requested_adopt(requested, &change->binding, &change->error);
	if (r < 0)
		return r == -ENOSPC ? -EDQUOT : r == -ENOMEM ? r : -EINVAL;
	if (known) {
		__autofree char *origin = strdup(pk_sandbox_info(known).origin ?: "");

		pk_sandbox_identify(known, requested->name, pk_get_text(change->terms, "identity"),
				    origin);
		pk_sandbox_set_policy(known, &change->binding);
	} else {
		pk_sandbox_start(requested->sandbox, true, 0);
	}
	r = pk_get(change->terms, "container") ? 0
					       : pk_feeds_give(daemon, requested->sandbox, &feed);
	if (r == 0 && cJSON_IsTrue(pk_get(change->terms, "record")))
		r = pk_spool_start(requested, change->binding.policy);
	return r < 0 ? pk_fail(&change->error, -EIO, "cannot make its files: %s", strerror(-r)) : 0;
}

/* The name stays where it is, as the table points to it. */
static void keep_terms(struct change *change)
{
	cJSON *terms = change->requested->terms;
	const cJSON *member;

	cJSON_ArrayForEach(member, change->terms)
		if (pk_streq(member->string, "hide"))
			hide_all(terms, member);
		else if (!pk_streq(member->string, "name"))
			pk_terms_copy(terms, member->string, member);
}

static void gate_interface(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	int r = pk_interfaces_gate(change->requested->daemon->env->sensor, &change->interface,
				   pk_terms_cgroup_id(change->terms), &change->error);

	change->result = r < 0 && r != -EEXIST ? -EINVAL : r;
}

static void on_in_force(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	struct pk_daemon *daemon = change->requested->daemon;

	if (change->result < 0 || daemon->stopping)
		finish(change, 0);
	else if (pk_monitor_when_settled(daemon->monitor, change->requested->cgroup_id, on_settled,
					 change, 0) < 0)
		on_settled(change, 0);
}

static void on_container_gated(void *context, const char *cause)
{
	struct change *change = context;

	if (cause)
		change->result =
			pk_fail(&change->error, -EINVAL, "cannot adopt the container: %s", cause);
	on_in_force(&change->job);
}

/* Returns false if it has no interface to gate. */
static bool start_gating(struct change *change)
{
	static const struct pk_job_type type = {.work = gate_interface, .done = on_in_force};
	struct pk_daemon *daemon = change->requested->daemon;

	if (change->interface.key.index)
		pk_workers_submit(daemon->env->workers, &change->job, &type);
	else if (!pk_has_own_stack(pk_get_text_or_null(change->terms, "own_kernel")))
		return false;
	else if (pk_daemon_gate_container(daemon, change->requested->sandbox, change->shim,
					  on_container_gated, change) < 0)
		on_container_gated(change, "out of memory");
	return true;
}

static void on_written(struct pk_job *job)
{
	struct change *change = (struct change *)job;
	struct pk_daemon *daemon = change->requested->daemon;

	if (change->result == 0 || !change->before)
		keep_terms(change);
	if (change->result == 0 && !daemon->stopping)
		change->result = put_in_force(change);
	if (change->result < 0 || daemon->stopping || change->before || !start_gating(change))
		on_in_force(job);
}

static void on_prepared(struct pk_job *job)
{
	static const struct pk_job_type type = {.work = write_file, .done = on_written};
	struct change *change = (struct change *)job;
	struct pk_daemon *daemon = change->requested->daemon;

	if (job->is_late || daemon->stopping)
		change->result = pk_fail(&change->error, -EAGAIN, "the daemon is stopping");
	if (change->result == 0 && !change->before)
		change->result =
			pk_placement_check(daemon, change->request, change->terms, &change->error);
	if (change->result < 0) {
		finish(change, 0);
		return;
	}
	if (!change->before)
		keep_terms(change);
	pk_workers_submit(daemon->env->workers, job, &type);
}

static void on_late(struct pk_job *job)
{
	struct change *change = (struct change *)job;

	pk_control_refuse(change->requested->daemon->control, PK_TAKE(change->ticket, 0), -EIO,
			  "the files that the policy names could not be read in 20 s");
}

static int start(struct pk_requested *requested, const cJSON *request, struct pk_error *error)
{
	static const struct pk_job_type type = {prepare, on_prepared, on_late, DEADLINE, false};
	__cleanup(free_changep) struct change *change = calloc(1, sizeof(*change));
	struct pk_daemon *daemon = requested->daemon;
	int r;

	if (change) {
		change->requested = requested;
		change->request = cJSON_Duplicate(request, true);
		change->terms = cJSON_Duplicate(requested->terms, true);
	}
	if (!change || !change->request || !change->terms ||
	    !pk_terms_set_text(change->terms, "policy_dir", daemon->config->policy_dir))
		return pk_fail(error, -ENOMEM, "out of memory");
	if (requested->sandbox)
		change->before = pk_policy_ref(pk_sandbox_binding(requested->sandbox)->policy);
	requested->is_busy = true;
	r = pk_control_defer(daemon->control, &change->ticket);
	pk_workers_submit(daemon->env->workers, &TAKE_PTR(change)->job, &type);
	return r;
}

static int check_room(struct pk_daemon *daemon, uid_t owner, bool is_new, struct pk_error *error)
{
	uint64_t count = 0, busy = 0;

	for (struct pk_requested *other = daemon->requested->by_name; other;
	     other = other->by_name.next) {
		count += other->owner == owner;
		busy += other->owner == owner && other->is_busy;
	}
	if (busy >= BUSY_MAX)
		return pk_fail(error, -EAGAIN, "%d changes to your sandboxes are under way",
			       BUSY_MAX);
	if (is_new && owner && count >= daemon->config->sandboxes_per_user)
		return pk_fail(error, -EDQUOT,
			       "one user may have at most %" PRIu64 " sandboxes: remove some first",
			       daemon->config->sandboxes_per_user);
	return 0;
}

/* A container that the daemon watches can go by any of its names. */
static cJSON *draft_terms(struct pk_daemon *daemon, const cJSON *request)
{
	static const char *const keys[] = {"name", "token", "lease", "record", "interface"};
	const char *container = pk_get_text_or_null(request, "container");
	struct pk_sandbox *known = container ? pk_commands_lookup(daemon, container) : NULL;
	__cleanup(cJSON_Deletep) cJSON *terms = cJSON_CreateObject();
	__autobuf struct pk_buf home = {};
	bool is_whole = cJSON_AddNumberToObject(terms, "owner", pk_request_user(request));

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		is_whole &= pk_terms_copy(terms, keys[i], pk_get(request, keys[i]));
	pk_buf_printf(&home, "%s/%s" PK_HOME_SUFFIX, daemon->requested->parent,
		      pk_get_text(request, "name"));
	is_whole &= !home.failed && pk_terms_set_text(terms, "home", home.data) &&
		    pk_terms_set_text(terms, "policy_name", daemon->config->policy) &&
		    pk_terms_set_text(terms, "directory",
				      known && pk_sandbox_info(known).is_container
					      ? pk_sandbox_info(known).directory
					      : pk_get_text_or_null(request, "cgroup"));
	return is_whole ? TAKE_PTR(terms) : NULL;
}

int pk_request_create(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		      struct pk_error *error)
{
	const char *name = pk_get_text(request, "name");
	struct pk_requested *requested = pk_requested_named(daemon, name);
	bool adopts = pk_get(request, "cgroup") || pk_get(request, "container");
	cJSON *terms;
	int r;

	if (!daemon->ready)
		return pk_fail(error, -EAGAIN,
			       "the daemon is still adopting the running sandboxes");
	if ((adopts || pk_get(request, "interface")) && pk_request_user(request))
		return pk_fail(
			error, -EPERM,
			"permission denied: only root may adopt a cgroup, a container or an interface");
	/* With the same token, it asks again as the last daemon died before it had answered. */
	if (requested &&
	    pk_streq(pk_get_text(requested->terms, "token"), pk_get_text(request, "token")))
		return pk_request_renew(daemon, request, result, error);
	if (requested && requested->removal)
		return pk_fail(error, -EAGAIN, "the last sandbox called %s is being removed", name);
	if (requested || (!adopts && pk_commands_is_taken(daemon, name)))
		return pk_fail(error, -EEXIST, "the name %s is in use: remove that sandbox first",
			       name);
	r = check_room(daemon, pk_request_user(request), true, error);
	if (r < 0)
		return r;

	terms = draft_terms(daemon, request);
	requested = terms ? pk_requested_add(daemon, terms) : NULL;
	r = requested ? start(requested, request, error) : pk_fail(error, -ENOMEM, "out of memory");
	if (requested && r != -EINPROGRESS)
		pk_requested_free(requested);
	return r;
}

int pk_request_set(struct pk_daemon *daemon, const cJSON *request,
		   struct pk_buf *result __maybe_unused, struct pk_error *error)
{
	struct pk_requested *requested;
	int r = pk_commands_find_requested(daemon, request, &requested, error);

	if (r < 0)
		return r;
	if (requested->is_busy || requested->removal || !daemon->ready)
		return pk_fail(error, -EAGAIN, "another change to %s is under way",
			       requested->name);
	return check_room(daemon, requested->owner, false, error)
		       ?: start(requested, request, error);
}
