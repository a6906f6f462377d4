/* The inside of a sandbox, for the files of this folder only. */
#pragma once

#include "sandbox/binding.h"
#include "sandbox/lifecycle.h"

#define PK_ID_TEXT 17

/* File times come from a clock that may be this far behind. */
#define PK_TIMESTAMP_LAG (10 * PK_MSEC)

/* In which the names of its policy were resolved. */
enum pk_view_seen {
	PK_VIEW_UNSEEN,
	PK_VIEW_OURS, /* a launcher may yet give it another */
	PK_VIEW_ITS_OWN,
};

/* What was learnt from the sandbox's view of the files. It is never asked for again. */
struct pk_learnt {
	struct pk_resolv *resolv; /* its own, if it has one */
	bool resolv_settled;
	uint32_t execs;
	uint32_t users;	     /* the user namespace that its launcher gave it, if not ours */
	bool inspected;	     /* under the present policy */
	struct pk_buf files; /* from pk_paths_identify() */
	enum pk_view_seen view;
};

/* What can fail again and again, and gives one `gap` until it has worked again. */
enum pk_trouble {
	PK_TROUBLE_CGROUP,
	PK_TROUBLE_PROCESSES,
	PK_TROUBLE_INSPECTION,
	PK_TROUBLE_CENSUS,
	PK_TROUBLE_POLICY,
	PK_TROUBLE_FREEZE,
	PK_TROUBLE_KILL,
	PK_TROUBLE_SAVE,
};

/* All that begins afresh with each incarnation. */
struct pk_incarnation {
	uint64_t number; /* the slot's `life` */
	enum pk_stage stage;
	struct pk_engine *engine;
	struct pk_usage usage; /* at the last sample */
	uint64_t peak_memory;
	uint64_t peak_processes;
	uint64_t peak_tasks;
	uint64_t denials;
	uint32_t oom_kills;
	uint64_t lost; /* as last reported */
	struct pk_learnt learnt;
	struct pk_buf last_verdict; /* a JSON object */
	struct pk_buf kill_members; /* of the kill's record, until that is safely written */
	bool evidence_due;	    /* it is yet to be added to them */
	bool is_traced;		    /* its own kernel tells us what happens inside */
	uint64_t offence_at;
	uint64_t ring_position; /* the end of the last record that the engine was fed */
	uint64_t frozen_for;	/* a bit for each rule, by its hash, since it was last thawed */

	/* The rest is not saved. */
	char id[PK_ID_TEXT];
	bool knows_processes; /* the engine does, from an earlier daemon */
	bool state_lost;
	bool has_call_kills;   /* perhaps, whose records are yet to be written */
	unsigned int recorded; /* enum pk_effect: the records that an earlier daemon wrote */
	bool saving_processes; /* step by step */
	uint32_t runtime;      /* a process that stands still until it is on file */
	uint64_t lost_at;
	uint64_t zombies;	   /* found by a census, for the next sample */
	uint64_t listed_processes; /* by its cgroup, while some have no room in the table */
	uint64_t listed_tasks;
	uint64_t busy_at;
	uint64_t measured_at; /* its memory, while it had a process */
	uint64_t cpu_usec;    /* the cgroup's own count */
	bool walk_wanted;     /* it has run since its processes were last measured */
	struct pk_tool_use {
		uint64_t measured_at;
		uint64_t cpu;
		uint64_t memory;
	} tools[PK_TOOLS_MAX];
	uint64_t refusals_until; /* rations the answers to denied lookups */
	uint64_t contained_at;	 /* when we first saw it contained */
};

struct pk_sandbox {
	struct pk_sandbox_env *env;
	unsigned int references; /* the monitor's, and one for each job */
	unsigned int troubles;

	/* Only these may be used on a worker. */
	uint64_t cgroup_id;
	int cgroup; /* a negative errno if it is gone, or while it has no room */

	int cpu_stat; /* held while it is busy, as opening costs more than reading; or -1 */
	char *name;
	char *directory;
	const char *path; /* the end of that, within the hierarchy */
	char *identity;	  /* more members for the `sandbox` object of its records, or NULL */
	char *origin;	  /* what its host needs to know it again, or NULL */
	char *landlock;	  /* as given to pk_sandbox_note_landlock(), or NULL */
	uint64_t given_sockets[3];

	struct pk_slot *slot; /* with no room in the kernel, one of our own that no hook fills */
	bool has_room;
	bool released;
	bool has_interface_gate;
	bool is_opaque;		     /* it has a kernel of its own */
	bool gated;		     /* it has a gate of its own, and is under no watch */
	bool inherited;		     /* pk_rebind_finish() is yet to be called */
	bool unclaimed;		     /* it is removed, and the hooks may take its slot */
	uint64_t cause_ticket;	     /* slot->cause stays until the journal has settled this many */
	struct pk_buf own_addresses; /* behind its gated interfaces, each a struct pk_addr */

	struct pk_binding binding;
	struct pk_binding next_binding; /* while a change is under way */
	/* Changes to the same policy, as an inspection found it to be in the sandbox's view. */
	void (*on_resolved)(struct pk_sandbox *sandbox, const struct pk_binding *binding);
	bool has_new_policy; /* than before it was taken up */
	bool renumbering;    /* its processes and accounts still number the tools the old way */
	uint64_t rebound_at; /* events from before then number the tools the old way */
	uint64_t policy_changed_at;
	uint32_t tool_bits[PK_TOOLS_MAX]; /* the new bit of each of those */

	struct pk_trace *trace; /* from its own kernel, or NULL */
	/* With a trace: is shown each event of the hooks', and returns true to keep it back. */
	bool (*intercepts)(struct pk_sandbox *sandbox, const struct pk_event *event);

	struct pk_incarnation now;
	struct event *kill_timer;
	uint64_t kill_began;

	struct pk_job *inspection; /* each is the job that is out, or NULL */
	struct pk_job *rebinding;
	struct pk_job *sample;
	struct pk_job *walk;
	struct pk_job *refusal;
	struct pk_job *reset;
	struct pk_job *save;
	struct pk_buf to_inspect;
	struct pk_buf to_refuse;
	uint64_t walk_due;
	uint64_t sample_cost;
	bool has_memory_controller;
	bool in_census;
	bool resets_again;	/* once the job that is out is done */
	int64_t zombies_before; /* the bound, as that began */

	struct event *save_timer;
	uint64_t save_at;     /* 0 if nothing has changed */
	uint64_t save_rested; /* and not before this */
	bool origin_unsaved;
	bool has_file;
	bool saves_now; /* these two: once the job that is out is done */
	bool removes_file;
	struct pk_buf saved_processes; /* kept if it is large */
	struct pk_buf saved_tallies;   /* only between the steps of a save */
	enum pk_stage tallies_stage;   /* when those began */
};

/* A job about a sandbox, which keeps the structure alive. It is the first member of its own. */
struct pk_sandbox_job {
	struct pk_job job;
	struct pk_sandbox *sandbox;
	uint64_t incarnation;
};

struct pk_job *pk_sandbox_submit(struct pk_sandbox *sandbox, struct pk_sandbox_job *job,
				 const struct pk_job_type *type);
/* Whether the incarnation that the job was about is still being watched. */
bool pk_sandbox_job_matters(const struct pk_sandbox_job *job);
void pk_sandbox_job_free(struct pk_sandbox_job *job);

void pk_sandbox_unref(struct pk_sandbox *sandbox);
/* Has a worker free it, as a full one takes milliseconds. */
void pk_sandbox_discard_engine(struct pk_sandbox *sandbox);
void pk_incarnation_release(struct pk_incarnation *incarnation);

/* These have ids that any daemon can work out. Other verdicts go by the time. */
#define PK_SERIAL_OF_KILL 1
#define PK_SERIAL_OF_CALL(number) (1ULL << 63 | (number))
#define PK_SERIAL_OF_CALL_KILL(number) (3ULL << 62 | (number))

/* The id of an incarnation, or of something in one, told apart by `serial`. */
void pk_make_id(const struct pk_sandbox_env *env, uint64_t incarnation, uint64_t serial,
		char id[PK_ID_TEXT]);
/* A new descriptor of its cgroup, found by its path. -ENOENT: the cgroup is gone. */
int pk_sandbox_reopen(const struct pk_sandbox *sandbox);
/* As the kernel says. One that cannot be read is populated. */
bool pk_sandbox_is_populated(const struct pk_sandbox *sandbox);
/* Its next visit comes at this time, or sooner if it already does. */
void pk_sandbox_visit_by(const struct pk_sandbox *sandbox, uint64_t time);
