/* A policy, merged with those it extends and compiled. Immutable, and counted by reference. */
#pragma once

#include "base/addr.h"
#include "base/credentials.h"
#include "base/error.h"
#include "bpf/events.h"
#include "model/verdict.h"
#include "policy/arena.h"
#include "policy/files.h"
#include "policy/links.h"
#include "policy/programs.h"

#define PK_WARNINGS_MAX 64
#define PK_PHASES_MAX 16
#define PK_DESTS_MAX 4096 /* in one list */
#define PK_NAME_MAX 254	  /* a DNS name, with the NUL */

/* One entry of a network list. */
struct pk_dest {
	const char *text; /* as written */
	/* In lower case, with no final dot or leading "*."; NULL for an address; "" for "*". */
	const char *name;
	bool wildcard; /* any name below `name`, but not `name` itself */
	struct pk_cidr cidr;
	uint16_t first_port; /* 0 to 65535 where no port was given */
	uint16_t last_port;
	bool from_hosts; /* an address that a hosts file gives for the name in `text` */
};

struct pk_dests {
	struct pk_dest *items;
	size_t count;
};

#define PK_UNLIMITED UINT64_MAX

/* A limit is passed when the use is greater. */
struct pk_limits {
	uint64_t of[PK_RESOURCES];
};

/* An entry of `egress_to`. */
struct pk_budget {
	struct pk_dests dests; /* the entry, and then its addresses from a hosts file */
	uint64_t limit;
	uint64_t id;	/* the same for that entry of that scope in any policy; not 0 */
	uint32_t tools; /* its tool's bit, or 0 for the sandbox */
	uint32_t
		narrower; /* a bit for each of its scope that lies within it, and takes its place */
	const struct pk_node *node;
};

/*
 * A list of programs holds names, or absolute paths, each with at most a final "*": the kernel
 * matches them by prefix.
 */
struct pk_tool {
	const char *name;
	struct pk_strings entry;
	struct pk_program_keys entry_keys;
	bool binds_exec;	/* `exec` was given */
	struct pk_strings exec; /* then followed by the entries */
	struct pk_program_keys exec_keys;
	bool binds_network; /* `network` was given */
	struct pk_dests network;
	struct pk_limits limits;
};

/*
 * A rule that kills or denies on one occurrence, or a step of such a sequence, in a form that a
 * hook can test. It matches exactly the events that the rule does. A rule with `any` may give
 * several.
 */
struct pk_tripwire {
	const char *rule;
	enum pk_event_kind kind;
	uint32_t flags_set;
	uint32_t flags_clear;
	struct pk_strings programs; /* names, with at most a final "*"; none for any program */
	bool programs_negated;
	bool call_only;
	struct pk_strings calls; /* PK_EVENT_SYSCALL: patterns of names; none for any call */
	uint32_t resources;	 /* PK_EVENT_LIMIT: a bit for each enum pk_resource */
	uint32_t sets;		 /* if not 0, the file is in one of these */
	uint32_t sets_shunned;
	bool sees_packs; /* as in struct pk_rule */
	bool denies;
	const struct pk_test *dest; /* or NULL */
	bool dest_negated;
	uint8_t list; /* that test's place among the policy's `step_lists` */
};

/* A sequence that the hooks decide. */
struct pk_wired_sequence {
	const struct pk_rule *rule;
	uint32_t steps[PK_STEPS_MAX]; /* each a set of tripwires */
};

struct pk_wanted_signals {
	uint32_t wanted; /* enum pk_signal */
	size_t variable_count;
	char variables[PK_VARIABLES_MAX][PK_VARIABLE_PREFIX + 1]; /* how NAME=VALUE begins */
};

/* Syscalls that some rule names. */
struct pk_call_pattern {
	const char *pattern;
	uint32_t outcomes; /* enum pk_outcome: those in which the rule could match */
};

#define PK_NAMESPACES 7
/* As /proc/PID/ns has them. */
extern const char *const pk_namespace_names[PK_NAMESPACES];

/* What whoever starts the sandbox is meant to have seen to. */
struct pk_expectations {
	bool no_route;
	bool unprivileged;
	uint32_t namespaces; /* a bit for each that must not be the host's */
};

struct pk_baseline;
struct pk_node;
struct pk_rules;

/* Which events reach the journal besides verdicts. A zeroed one chooses none. */
struct pk_stream_policy {
	struct pk_rule *selectors; /* only `kinds` and `where` are set */
	size_t count;
	uint32_t kinds;
	uint64_t rate; /* a second */
	uint64_t burst;
	uint64_t sample_interval;
};

struct pk_policy {
	const char *name;  /* a shipped name, or the file's without ".json" */
	const char *phase; /* the one in force, or NULL */
	struct pk_strings phases;
	/* With whose credentials its names are looked up in the filesystem. NULL for root's. */
	const struct pk_credentials *reader;
	bool observe;
	bool seccomp_refusals; /* the hooks must see the calls that seccomp refuses */
	bool is_recorded;      /* see policy/recorded.h; `json` does not say */
	struct pk_limits limits;
	struct pk_budget budgets[PK_BUDGETS_MAX]; /* the tools' too */
	size_t budget_count;

	struct {
		struct pk_dests allow;
		struct pk_dests deny;	  /* wins over allow */
		struct pk_dests metadata; /* the clouds' addresses, and network.metadata */
		struct pk_endpoint resolvers[PK_RESOLVERS_MAX];
		size_t resolver_count; /* 0: those of the sandbox's resolv.conf */
		enum pk_loopback loopback;
		enum pk_server_names server_names;
		bool packet_sockets;
		bool has_hosts; /* some list has an entry that is `from_hosts` */
	} network;

	bool binds_exec; /* `exec.allow` was given */
	struct pk_strings exec;
	struct pk_program_keys exec_keys;
	bool names_scripts; /* some list of programs has a path, or some rule is on `script` */

	struct pk_files files;
	const struct pk_baseline *baseline; /* or NULL */
	struct pk_expectations expect;
	struct pk_call_pattern *calls;
	size_t call_count;

	struct pk_tool tools[PK_TOOLS_MAX];
	size_t tool_count;
	const char *tool_names[PK_TOOLS_MAX]; /* NULL past the last */

	/* In the order in which the engine would choose among them. Also set in observe mode. */
	struct pk_tripwire tripwires[PK_TRIPWIRES_MAX];
	size_t tripwire_count;
	struct pk_wired_sequence sequences[PK_SEQUENCES_MAX];
	size_t sequence_count;
	struct pk_dests step_lists[PK_STEP_LISTS_MAX];
	size_t step_list_count;
	struct pk_wanted_signals signals;

	struct pk_stream_policy stream;

	/* A bit for each kind of event that some rule is on. */
	uint32_t kinds;

	/* What deserves a word but is no error, such as a wildcard over a public suffix. */
	struct pk_strings warnings;

	/*
	 * The merged document, with all its phases, and with `phase` set to the one in force. It
	 * extends nothing, and loads to an equal policy.
	 */
	const char *json;
	uint64_t digest; /* of `json` and `reader`, the same in every run */

	struct pk_links links;
	struct pk_policy *written; /* the one that this is a resolved form of, or NULL */
	struct pk_policy *origin;  /* the one that was loaded, if this was made from another */
	struct pk_strings sources; /* the origin's, for pk_policy_for_each_file() */

	struct pk_rules *rules;
	const struct pk_node *source;	/* what `json` says, with each value's place in its file */
	const struct pk_node *document; /* the same, with the phase in force merged in */
	struct pk_arena arena;
	unsigned int references;
};

struct pk_policy_options {
	const char *dir; /* where NAME.json is looked for before the shipped names */
	/* For a policy that is given as text: those of the files that it extends, nearest first. */
	struct pk_strings bases;
	struct pk_strings allow;	     /* added to network.allow, in every phase */
	const char *phase;		     /* NULL for the policy's own `phase`, or else none */
	const struct pk_credentials *reader; /* is copied */
	bool is_recorded;
};

bool pk_policy_names_a_file(const char *source);
/* `source` is a file or a name. `options` may be NULL. The error gives file, line and cause. */
int pk_policy_load(const char *source, const struct pk_policy_options *options,
		   struct pk_policy **policy, struct pk_error *error);
/* Reads no file: the text may extend only a shipped policy. */
int pk_policy_parse(const char *name, const char *text, size_t len, struct pk_policy **policy,
		    struct pk_error *error);
/* The same. `options` may be NULL, and its `dir` is not used. */
int pk_policy_parse_with(const char *name, const char *text, size_t len,
			 const struct pk_policy_options *options, struct pk_policy **policy,
			 struct pk_error *error);
/* For a policy that is written inside another document. */
int pk_policy_from_node(const struct pk_node *node, struct pk_policy **policy,
			struct pk_error *error);

/* The same policy with another `resolved` section, given as JSON. It reads no file. */
int pk_policy_with_links(struct pk_policy *policy, const char *links, struct pk_policy **result,
			 struct pk_error *error);

/* The policy as it was written, in that phase; for NULL, in none. It reads no file. */
int pk_policy_in_phase(struct pk_policy *policy, const char *phase, struct pk_policy **result,
		       struct pk_error *error);

/* Each regular file that it was read from, once, by the path with which it was opened. */
void pk_policy_for_each_file(const struct pk_policy *policy,
			     void (*visit)(void *context, const char *path), void *context);

static inline const struct pk_policy *pk_policy_as_written(const struct pk_policy *policy)
{
	return policy->written ?: policy;
}

struct pk_policy *pk_policy_ref(struct pk_policy *policy);
void pk_policy_unref(struct pk_policy *policy);
PK_DEFINE_CLEANUP(struct pk_policy *, pk_policy_unref)

/* The index of the tool with that name, or -1. */
int pk_policy_find_tool(const struct pk_policy *policy, const char *name);
/* Each id that a verdict of this policy may carry, by index; NULL past the last. */
const char *pk_policy_rule_id(const struct pk_policy *policy, size_t index);

/* "*" is any run of bytes, "?" is one, and a backslash takes the next as it is. */
bool pk_glob_matches(const char *pattern, const char *text);

/* Both give NULL if it has none. `text` is the entry as it is written. */
const struct pk_budget *pk_policy_find_budget(const struct pk_policy *policy, uint64_t id);
const struct pk_budget *pk_policy_budget_named(const struct pk_policy *policy, uint32_t tools,
					       const char *text);

/* Whether it allows some name on a port on which server names are read. */
bool pk_policy_reads_server_names(const struct pk_policy *policy);
/* Whether the sandbox as a whole may look the name up. */
bool pk_policy_allows_name(const struct pk_policy *policy, const char *name);

/* Empty for a tool that the policy does not have. */
const struct pk_dests *pk_policy_dests(const struct pk_policy *policy, enum pk_dest_list list);
/* Whether the entry leaves out a port that a service could have. */
bool pk_dest_has_ports(const struct pk_dest *dest);
/* Whether the entry covers an endpoint, by its address or by `name`, which may be NULL. */
bool pk_dest_covers(const struct pk_dest *dest, const struct pk_endpoint *endpoint,
		    const char *name);
bool pk_dests_cover(const struct pk_dests *dests, const struct pk_endpoint *endpoint,
		    const char *name);
/* The same for a server name, which an address from a hosts file does not stand for. */
bool pk_dests_cover_hello(const struct pk_dests *dests, const struct pk_endpoint *endpoint,
			  const char *name);
/* Whatever the port. */
bool pk_dests_cover_name(const struct pk_dests *dests, const char *name);
/* Whether `outer` covers all that `inner` does. */
bool pk_dest_contains(const struct pk_dest *outer, const struct pk_dest *inner);
/* Whether network.deny covers the name on every port. */
bool pk_policy_denies_name(const struct pk_policy *policy, const char *name);
