/*
 * One watched cgroup. This folder alone holds its state, changes it as lifecycle.h allows, and
 * saves it. calls.h, events.h, status.h and zombies.h are the rest of its interface. Call all on
 * the loop's thread.
 */
#pragma once

#include "sandbox/binding.h"

struct pk_sandbox_spec {
	struct pk_slot *slot; /* claimed; or NULL if the kernel has no room for it */
	uint64_t cgroup_id;
	const char *directory; /* the cgroup's, which may be gone */
	const char *name;
	const struct pk_binding *binding;
	const char *identity; /* these two are as for pk_sandbox_identify() */
	const char *origin;
};

/* Takes up where an earlier daemon left it, if one did. It reads nothing of the sandbox's. */
int pk_sandbox_new(struct pk_sandbox_env *env, const struct pk_sandbox_spec *spec,
		   struct pk_sandbox **result);
/* For a sandbox that is under no watched directory. */
int pk_sandbox_gate(struct pk_sandbox *sandbox, struct pk_error *error);
/*
 * Once our hooks are in force: files the processes that they did not see born. With `is_new`, it
 * has not run under picket yet, and is believed as to its resolvers and files. `runtime` is a
 * process that stands still and is yet to run the workload, or 0.
 */
void pk_sandbox_start(struct pk_sandbox *sandbox, bool is_new, uint32_t runtime);
/* In place of that, for a sandbox that will inherit our own namespaces and these sockets. */
int pk_sandbox_start_as_ours(struct pk_sandbox *sandbox, bool as_root, const uint64_t sockets[3]);
/* Whether all that it was told is in force and saved, or has given a `gap`. */
bool pk_sandbox_is_settled(const struct pk_sandbox *sandbox);

/* After pk_sandbox_take_record(): sets the workers to what the record calls for. */
void pk_sandbox_follow_up(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
			  size_t size);
/* Takes a sample, and says when it wants the next in env->due. Returns what the last one cost. */
uint64_t pk_sandbox_visit(struct pk_sandbox *sandbox);
/*
 * Acts on what the kernel says of it: a tripwire, a removal. `caught_up`: the ring has just been
 * emptied. Returns true once nothing is left to do but to release it.
 */
bool pk_sandbox_review(struct pk_sandbox *sandbox, bool caught_up);

/* Writes the `end` of an incarnation that was not killed. */
void pk_sandbox_end(struct pk_sandbox *sandbox, const char *outcome);
/* Ends it, frees its room in the kernel and its saved state, and frees it. */
void pk_sandbox_release(struct pk_sandbox *sandbox, const char *outcome);
/* For a monitor that stops. The first begins a last save. Both leave the kernel's side as it is. */
void pk_sandbox_save(struct pk_sandbox *sandbox);
void pk_sandbox_free(struct pk_sandbox *sandbox);

/* Returns whether that is a change. It is in force once the sandbox is settled. */
bool pk_sandbox_set_policy(struct pk_sandbox *sandbox, const struct pk_binding *binding);
const struct pk_binding *pk_sandbox_binding(const struct pk_sandbox *sandbox);
/* Whether that policy is in force, and has been applied to all that it has open. */
bool pk_sandbox_is_under(const struct pk_sandbox *sandbox, const struct pk_binding *binding);
/* Journals the policy and the phase that it has now. `previous` is a phase, or NULL. */
void pk_sandbox_record_phase(struct pk_sandbox *sandbox, const char *previous);
/* From now on a kill is final: it stays contained, and a process that is put in it dies. */
void pk_sandbox_keep_dead(struct pk_sandbox *sandbox);
/* `pod` is any number that the containers of one pod share, or 0. */
void pk_sandbox_join_pod(struct pk_sandbox *sandbox, uint64_t pod);
/*
 * `identity` is more members for the `sandbox` object of its records, as JSON. `origin` is any
 * text, which pk_sandbox_saved_origin() gives the next daemon.
 */
int pk_sandbox_identify(struct pk_sandbox *sandbox, const char *name, const char *identity,
			const char *origin);
/* A verdict that no rule gave. -ESRCH: it has been killed. */
int pk_sandbox_add_verdict(struct pk_sandbox *sandbox, enum pk_action action, const char *rule,
			   const char *reason);
/* -EINVAL: it is not frozen. */
int pk_sandbox_thaw(struct pk_sandbox *sandbox, const char *reason);
/* `sandbox` may be NULL. */
void pk_sandbox_gap(struct pk_sandbox_env *env, const struct pk_sandbox *sandbox, uint64_t lost,
		    const char *reason);
/* For a process that outlives us: cuts its network if need be, and kills all that is left of it. */
void pk_sandbox_destroy(struct pk_sandbox *sandbox, bool contain);

/* What others may know of it. The strings last until the sandbox is next told anything. */
struct pk_sandbox_info {
	const char *id;
	const char *name;
	const char *directory;
	const char *path; /* the end of that, within the hierarchy */
	const char *identity;
	const char *origin;
	const struct pk_policy *policy;
	uint64_t cgroup_id;
	uint64_t incarnation;
	int cgroup;    /* a descriptor, or negative */
	uint32_t slot; /* or PK_NO_SLOT */
	bool is_container;
	bool gated;
	bool removed;
	bool contained;
	bool killed;
	bool dying; /* and some task has yet to die */
	bool saved; /* its file is up to date */
	bool ended; /* the incarnation's `end` has been written */
};

struct pk_sandbox_info pk_sandbox_info(const struct pk_sandbox *sandbox);

/* Appends the origin that an earlier daemon saved for this cgroup, if it did. */
void pk_sandbox_saved_origin(const struct pk_sandbox_env *env, uint64_t cgroup_id,
			     struct pk_buf *origin);
/* For a saved state that no sandbox has taken up: writes its `end` if it is owed, and removes it.
 */
void pk_sandbox_end_saved(struct pk_sandbox_env *env, uint64_t cgroup_id,
			  const struct pk_binding *binding);
