/*
 * Sandboxes on request: those that `picket create` made or adopted. Each has an owner, a policy of
 * its own and perhaps a lease, and a file from which the next daemon takes it up.
 */
#pragma once

#include "base/hash.h"
#include "daemon/context.h"

/* In the state directory. Each file is named by the id of its sandbox's cgroup. */
#define PK_REQUESTED_DIR "requested"
/*
 * Each has a cgroup NAME.picket, its home. That holds the init of its namespaces, which is not
 * watched, and unless it was adopted, the sandbox itself.
 */
#define PK_HOME_SUFFIX ".picket"

struct pk_requested {
	struct pk_daemon *daemon;
	/*
	 * What its file has besides the policy: name, owner, gid, groups, token, directory,
	 * cgroup_id, home, container, own_kernel, identity, policy_name, allow, hide, lease,
	 * record, interface and sources.
	 */
	cJSON *terms;
	const char *name; /* within `terms` */
	uid_t owner;
	uint64_t cgroup_id;
	struct pk_sandbox *sandbox; /* NULL until it is made, and once it is gone */
	struct pk_spool *spool;

	bool is_busy; /* a job has it, and requests that would change it must wait */
	bool is_unsaved;
	struct pk_removal *removal;
	struct event *lease;
	UT_hash_handle by_name, by_cgroup;
};

struct pk_requested_set {
	struct pk_requested *by_name, *by_cgroup;
	int (*on_expiry)(struct pk_requested *requested); /* of its lease */
	size_t spools;
	char parent[PATH_MAX]; /* of the cgroups that picket makes */
};

/* Takes `terms` over in any case. NULL if memory ran out. */
struct pk_requested *pk_requested_add(struct pk_daemon *daemon, cJSON *terms);
/* It must have no spool and no removal. */
void pk_requested_free(struct pk_requested *requested);
/* Once it has its cgroup. `sandbox` is the monitor's. */
int pk_requested_attach(struct pk_requested *requested, struct pk_sandbox *sandbox,
			struct pk_error *error);
/* Has the monitor adopt its cgroup, and then does the same. */
int pk_requested_adopt(struct pk_requested *requested, const struct pk_binding *binding,
		       struct pk_error *error);

struct pk_requested *pk_requested_named(const struct pk_daemon *daemon, const char *name);
struct pk_requested *pk_requested_of(const struct pk_daemon *daemon,
				     const struct pk_sandbox *sandbox);
/* The uid that a request is made for: 0 unless picket-api says otherwise. */
uid_t pk_request_user(const cJSON *request);
/*
 * The one that a request names, if it is that user's to use; its lease is renewed. Else -ESRCH,
 * -EPERM, or -EAGAIN while it is being made.
 */
int pk_requested_find(struct pk_daemon *daemon, const cJSON *request, struct pk_requested **result,
		      struct pk_error *error);

/*
 * Adds a path that its owner's calls may not reach, and returns whether that is news. Past
 * a limit the oldest report is no longer listed, and stays covered where it is.
 */
bool pk_requested_hide(cJSON *terms, const char *path);
/* Has a worker bring its file up to date, now or after the job that has it. */
void pk_requested_save_soon(struct pk_requested *requested);
/* For whoever set `is_busy`. */
void pk_requested_rest(struct pk_requested *requested);
