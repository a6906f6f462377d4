/*
 * The keys and values of the maps that the hooks and userspace share.
 *
 * Maps outlive a daemon, and the next build takes their content over by the names of maps and
 * fields. So a field keeps its name and its meaning, a new one starts as 0, and a constant keeps
 * its value.
 */
#pragma once

#include <linux/types.h>

#include "bpf/automaton.h"

#define PK_WIRE_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type " changed")

#define PK_LEVELS_MAX 8	       /* different depths at which sandboxes sit */
#define PK_SYSCALLS 1024       /* above every syscall number, x32's included */
#define PK_PATH_MAX 1024       /* a longer path loses its head */
#define PK_ARGV_MAX 4096       /* a longer argv loses its tail */
#define PK_ENV_MAX 2048	       /* of the variables that rules name */
#define PK_TEXT_MAX 256	       /* a DNS name as text, or a cgroup's name */
#define PK_LEDGER_SHARE 131072 /* the most files that are followed for one sandbox */
#define PK_EARLY_EXECS 16      /* after each of these, a sandbox may have a new resolv.conf */
#define PK_COUNTED (PK_RES_INGRESS + 1) /* the resources that the hooks count */

/* An address, in its IPv6 form, and a port in host order. */
struct pk_peer {
	__u32 addr[4];
	__u16 port;
	__u16 pad;
};
PK_WIRE_SIZE(pk_peer, 20);

struct pk_resolvers {
	__u32 count;
	__u32 pad;
	struct pk_peer peers[PK_RESOLVERS_MAX];
};

/* What the hook at sys_exit does after a call. */
enum pk_call {
	PK_CALL_NONE,
	PK_CALL_WRITE,	    /* to the descriptor in argument 0 */
	PK_CALL_COPY,	    /* to the descriptor in argument 2 */
	PK_CALL_RESIZE,	    /* the file in argument 0 */
	PK_CALL_ALLOCATE,   /* the same, by at most argument 3 */
	PK_CALL_OPEN,	    /* returns a descriptor */
	PK_CALL_CREATE,	    /* makes a name */
	PK_CALL_REMOVE,	    /* removes a name */
	PK_CALL_RENAME,	    /* may replace a name */
	PK_CALL_FORK,	    /* makes a task */
	PK_CALL_SOCKET,	    /* socket() */
	PK_CALL_SOCKETCALL, /* the 32-bit multiplexer */
	PK_CALL_ASYNC,	    /* sets up AIO or io_uring */
	PK_CALL_BIND,	    /* bind() */
	PK_CALL_CONNECT,    /* connect() */
	PK_CALL_SEND,	    /* to the socket in argument 0 */
	PK_CALL_MKDIR,
	PK_CALL_RMDIR,
	PK_CALL_REMOVE_AT, /* a directory, if argument 2 says so */
	PK_CALL_MEMFD,	   /* returns a descriptor */
	PK_CALL_ATTACH,	   /* returns the address of System V shared memory */
};

/* Names a file for as long as it exists. */
struct pk_file_id {
	__u64 inode;
	__u32 device;
	__u32 generation;
};

/* When a call is an escape call. */
enum pk_escape {
	PK_ESCAPE_NEVER,
	PK_ESCAPE_ALWAYS,
	PK_ESCAPE_UNSHARE, /* these three, if they make a namespace */
	PK_ESCAPE_CLONE,
	PK_ESCAPE_CLONE3,
	PK_ESCAPE_PTRACE, /* if it begins a trace */
	PK_ESCAPE_DEVICE, /* if it makes a device */
};

/* How to read a call that could be an escape, or touch a file. Arguments count from 1. */
struct pk_call_guard {
	__u8 escape;	     /* enum pk_escape */
	__u8 operation;	     /* enum pk_operation */
	__u8 path;	     /* the argument that is a file's name */
	__u8 second;	     /* and the one that is its new name; or a datagram's address */
	__u8 flags;	     /* the one with the flags, the mode, the request or the signal */
	__u8 target;	     /* the one that is a process */
	__u8 at;	     /* each name follows a directory's descriptor */
	__u8 indirect : 1;   /* the flags, or that address, are in memory */
	__u8 pidfd : 1;	     /* the process is given by a descriptor */
	__u8 namespaced : 1; /* it reaches no further than the caller's user namespace */
	__u8 sets_mode : 1;  /* `flags` is a file's mode. With no `path`, the file is argument 1 */
};
PK_WIRE_SIZE(pk_call_guard, 8);

#define PK_GUARDS 128
#define PK_GUARD_NAMED                                                            \
	0x80 /* beside a row's number: some policy has a rule that names the call \
	      */

/* How far the daemon has read, for its successor. */
struct pk_ring_marks {
	__u64 ring; /* the id of the map */
	__u64 read_to;
	__u64 checkpoints[2]; /* the older first */
};

#define PK_CAP_MAX 1024
#define PK_SLOT_HINTS 4096

/* The latest automatic kills, which the cap on kills goes by. */
struct pk_recent_kills {
	__u64 count;
	__u64 times[PK_CAP_MAX];
};

/* The hooks' global data. */
struct pk_shared {
	union {
		struct {
			__u32 generation; /* of the programs in force; see `settings` */
			__u32 narrow; /* they hear of syscalls from the narrow hooks, not sys_exit
				       */
		};
		__u64 in_force; /* to change both at once */
	};
	__u32 contained; /* sandboxes and migrated processes that die at their next syscall */
	__u32 level_count;
	__u32 monitor;		     /* the pid of picket, or 0 while it is down */
	__u32 levels[PK_LEVELS_MAX]; /* where sandboxes sit, or 0. An entry never moves */
	__u32 proxy_netns; /* picket's network namespace, once a proxy reports to it; else 0 */
	union {
		struct {
			__u8 by_abi[2]; /* enum pk_call: for 64-bit callers, then for 32-bit ones */
			__u8 guard[2];	/* likewise, a row of `guards` */
		};
		__u32 any;
	} calls[PK_SYSCALLS];
	struct pk_call_guard guards[PK_GUARDS];
	struct pk_file_id root; /* picket's own root directory */
	__u32 owns_files;	/* there are marks in PK_MARKS_OWN */
	__u32 lsm_proof;	/* the generation whose LSM hooks were last seen to run */
	__u32 narrow_proof;	/* likewise */
	__u32 claimant;		/* the pid of the process that claims slots, while it lives */
	__u64 its_claim;	/* what it puts in them */
	__u64 clock_offset;	/* from the hooks' clock to that of files' times */
	__u32 netns;		/* picket's network namespace */
	__u32 own_file_removed; /* so a new file can take the place of one, and have no mark */
	__u32 slots_ready;	/* those below this have a page */
	__u32 forbids_files;	/* some policy has done so */
	__u64 slot_hints[PK_SLOT_HINTS]; /* by a hash: a cgroup's id << 16 | its slot, or 0 */

	/* Written often, so kept away from the above. */
	__u64 lives;	    /* the last life given out */
	__u64 missed_notes; /* births and removals that the ring had no room for */
	__u64 turned_away;  /* births that no slot was free for, and that are yet to be reported */
	__u64 no_kills_until; /* the cap on kills: until then, tripwires only report */
	__u64 slots_taken; /* from removed sandboxes, and yet to be reported; like the next two */
	__u64 causes_lost; /* with those */
	__u64 killed_slotless; /* processes, by kill_if_ungated() */
	__u64 watch_changes;   /* a watched directory, or a child with no slot, came or went */
	__u64 reclaim_by;   /* after this time, if not 0, the hooks reclaim in the daemon's place */
	__u32 slots_used;   /* no slot from here up has been used */
	__u32 next_to_take; /* where the search for a removed sandbox's slot begins */
	__u32 upgrading;    /* `processes` may be a copy, and lack the newest for an instant */
	__u32 polling;	    /* userspace will look soon without being woken */

	/* Only userspace cares. They are here to outlast it. */
	struct pk_recent_kills recent_kills;
	struct pk_ring_marks ring_marks;
};

/* What the hooks of the LSM tier can refuse. */
enum pk_lsm_part {
	PK_LSM_SELF = 1 << 0, /* signalling or tracing picket */
	PK_LSM_OPENS = 1 << 1,
	PK_LSM_NAMES = 1 << 2, /* changes to directories */
	PK_LSM_EXECS = 1 << 3,
	PK_LSM_CALLS = 1 << 4,
};

/* Constant for one load of the programs. */
struct pk_settings {
	/*
	 * A new daemon attaches its programs beside the old ones, then changes shared.generation.
	 * So one set is in force at every instant.
	 */
	__u32 generation;
	__u32 loader;	      /* the pid that loaded them */
	__u32 list_head_type; /* the id of struct hlist_head, if there is bpf_rdonly_cast() */
	__u16 lsm;	      /* enum pk_lsm_part: those that are among them */
	__u16 files;   /* a policy may have `files`; if not, the verifier is spared that code */
	__u16 reloads; /* likewise, there may be more than one policy */
	__u16 scripts; /* and one may have `names_scripts` */
	__u32 fleet;   /* there may be more than one sandbox, and processes may come in as calls */
	__u16 sequences;    /* a policy may have some for the hooks to decide */
	__u16 signals;	    /* or may want a signal or a variable */
	__u16 server_names; /* or have those read */
	__u16 budgets;	    /* or have `egress_to` */
};

/* Each mask has a bit for each tripwire, so that a hook tests them all at once. */
struct pk_wire_tripwires {
	__u32 by_kind[PK_EVENT_KINDS];
	__u32 by_flags[8][16]; /* those content with this value of this nibble of the flags */
	__u32 by_resource[8];
	__u32 need_call;    /* those that `named_calls` must list for the syscall */
	__u32 need_program; /* those that `trip_programs` must list for the program */
	__u32 shun_program; /* and those that it must not */
	__u32 call_only;    /* those that kill the tool call, if there is one */
	__u32 denying;	    /* those that only refuse the act */
	__u32 steps;	    /* those that count only as part of a sequence */
	__u32 sees_packs;   /* those that mind an act which only a pack's set has reported */
	__u32 own_sets;	    /* in these three a bit is a set: one that is no pack's, */
	__u32 seen_sets;    /* one that rules can see, as they cannot a recording's, */
	__u32 strict_sets;  /* and one on which more than an alert may follow */
	__u32 need_set;	    /* those that test `sets` */
	__u32 shuns_sets;   /* of those, the ones that a file in no set passes */
	__u32 need_list;    /* those that `by_list` must give for the destination */
	__u32 shun_list;    /* and those that it must not */
	__u32 by_list[PK_STEP_LISTS_MAX];
	struct {
		__u32 any; /* or 0 */
		__u32 none;
	} sets[PK_TRIPWIRES_MAX];
	char rules[PK_TRIPWIRES_MAX][PK_RULE_ID_MAX];
};

#define PK_TICK_SHIFT 24 /* a tick is 17 ms, and 32 bits of them two years */

struct pk_wire_sequence {
	__u32 rule;   /* the same for that rule in any policy; 0 past the last */
	__u32 within; /* ticks */
	__u32 same;   /* enum pk_same */
	__u32 count;
	__u32 steps[PK_STEPS_MAX]; /* each a set of tripwires */
};

/* How far one owner has got in each sequence. */
struct pk_tracks {
	struct pk_track {
		__u32 rule;
		__u32 owner;		       /* a pid, or the sandbox's life */
		__u32 began[PK_STEPS_MAX - 1]; /* by step: the tick of the first one, or 0 */
	} of[PK_SEQUENCES_MAX];
};

struct pk_wire_variable {
	__u64 prefix[PK_VARIABLE_PREFIX / 8];
	__u64 mask[PK_VARIABLE_PREFIX / 8];
};

/* In a mask of scopes, the tools have the low bits, and this is the sandbox as a whole. */
#define PK_SCOPE_SANDBOX (1U << PK_TOOLS_MAX)

/* The masks of sets are those of struct pk_files_wanted. */
struct pk_wire_files {
	__u32 watched;
	__u32 reads;
	__u32 writes[PK_OP_TRUNCATE + 1];
	__u32 reads_too[PK_OP_TRUNCATE + 1];
	__u32 modes;
	__u8 devices;
	__u8 has_patterns;
	__u8 patterns_forbid;	  /* enum pk_access_bit */
	__u8 landlock;		  /* an act that the lists deny fails with EACCES */
	struct pk_clues clues[2]; /* for acts that only read, and for all others */
};

/* A page of a policy's automaton, or one of its notes. */
struct pk_part_key {
	__u32 bits;
	__u16 policy;
	__u16 index;
};

/* An entry of `egress_to`. */
struct pk_wire_budget {
	__u64 id; /* the same for that entry of that scope in any policy */
	__u64 limit;
	__u32 tools;	/* its tool, or 0 for the sandbox */
	__u32 narrower; /* the entries of its scope that lie within it, and so take its place */
};

struct pk_wire_policy {
	__u8 observe;
	__u8 loopback; /* enum pk_loopback */
	__u8 packet_sockets;
	__u8 names_scripts;  /* it matters which file a script is */
	__u32 binds_exec;    /* scopes with a list of programs */
	__u32 binds_network; /* tools with a list of destinations */
	__u32 tool_count;
	__u32 forbids_files; /* enum pk_access_bit: all that `files` forbids anywhere */
	__u8 server_names;   /* enum pk_server_names */
	__u8 has_hosts;	     /* it has tables under PK_AS_WRITTEN */
	__u16 budget_count;
	__u64 serial;		      /* never used twice, as a policy's number is */
	__u32 tool_ids[PK_TOOLS_MAX]; /* the same for a tool of that name in any policy; not 0 */
	__s64 limits[PK_TOOLS_MAX + 1][PK_COUNTED]; /* by scope */
	struct pk_resolvers resolvers;		    /* for a sandbox with none of its own */
	struct pk_wire_files files;
	struct pk_wire_tripwires tripwires;
	struct pk_wire_sequence sequences[PK_SEQUENCES_MAX];
	__u32 signals; /* enum pk_signal */
	__u32 variable_count;
	struct pk_wire_variable variables[PK_VARIABLES_MAX];
	struct pk_wire_budget budgets[PK_BUDGETS_MAX];
};

/* What a tool, or the sandbox as a whole, uses. */
struct pk_account {
	__u64 since; /* when its first process came */
	__s64 used[PK_COUNTED];
	__u32 over;	   /* a bit for each limit whose passing was reported */
	__s32 directories; /* made, less removed */
};
PK_WIRE_SIZE(pk_account, 64);

/* Why a sandbox was contained. It stays until the kill is in the journal. */
struct pk_cause {
	__u64 time; /* 0 if there is none */
	__u64 life;
	__u32 pid;
	__u32 pad;
	char rule[PK_RULE_ID_MAX];
	char program[PK_PROGRAM_MAX];
};

/* Each has its own share of the ring, so that a flood of one kind cannot hide another. */
enum pk_lane {
	PK_LANE_PROCESS,
	PK_LANE_EXEC,
	PK_LANE_NETWORK,
	PK_LANE_DENIAL,
	PK_LANE_OTHER,
	PK_LANES,
};

struct pk_share {
	__u64 began; /* a position in the ring */
	__u64 used;
};

enum pk_slot_kind {
	PK_SLOT_PLAIN,
	PK_SLOT_CONTAINER, /* a process that comes in from outside is its runtime's */
	PK_SLOT_OPAQUE,	   /* it has a kernel of its own, so every process is */
};

/* From the root of the hierarchy, and padded with NULs. */
struct pk_cgroup_path {
	union {
		char text[PK_PATH_MAX];
		__u64 words[PK_PATH_MAX / 8];
	};
};

/* What stands between the children of a watched directory and the network. */
enum pk_gate_state {
	PK_GATE_ATTACHED,
	PK_GATE_AWAITED, /* only the hook on an ancestor, which refuses them sockets */
	PK_GATE_NONE,	 /* that ancestor was made anew too */
};

#define PK_RULE_NO_GATE "no-gate"

struct pk_wire_watch {
	__u64 id;	/* of the first directory that was watched at this path */
	__u64 ancestor; /* the id of the cgroup that has the hook for PK_GATE_AWAITED */
	__u32 policy;
	__u32 refused; /* sockets, by that hook */
	__u16 level;   /* of the children */
	__u16 ancestor_level;
	__u16 gate; /* enum pk_gate_state */
	__u16 fail_closed;
};
PK_WIRE_SIZE(pk_wire_watch, 32);

/*
 * A slot's `claim` is its cgroup's id until a daemon claims it. No value comes back for another
 * cgroup, so one compare-and-swap settles who has the slot of a removed sandbox.
 */
#define PK_CLAIM_DAEMON (1ULL << 63) /* with that daemon's generation */
#define PK_CLAIM_TAKEN (~0ULL)	     /* the hooks are clearing it */

#define PK_SLOT_PAGE 1024 /* the kernel makes room for so many at a time */
#define PK_SLOT_PAGES 36

/* One sandbox. Userspace maps these, so both sides use atomics where both write. */
struct pk_slot {
	__u64 cgroup; /* 0 if the slot is free */
	__u64 life;   /* never used twice; a cgroup has a new one after each kill */
	__u32 index;
	__u32 policy;
	__u32 contained;
	__u32 removed; /* the cgroup is gone */

	__u64 lost; /* events that were dropped, and things that no table had room for */
	__u64 denials;
	__u64 failed_forks;
	__s64 peak_processes;
	__s64 peak_tasks;
	__s64 zombies; /* at most: those at the last census, and every exit since */
	__u32 census_asked;
	__u32 untracked; /* processes that the table had no room for */
	__s32 ledger_entries;
	__s32 grants;
	__u64 denials_until; /* how far into the future its denials have run, at the steady rate */
	struct pk_share shares[PK_LANES];
	struct pk_share watched_share; /* of acts on files that are only watched */
	__u64 sets_sent;  /* within that share: a bit for each set that was read, then written */
	__u64 migrations; /* how many of its processes have been marked as migrated */
	__u64 marks;	  /* the set made for its own view of the files, or 0 */
	struct pk_file_id last_opened;
	__u64 written;	    /* at least the room that its write calls could have taken */
	__u32 asynchronous; /* it can write with no call */
	__u32 execs;	    /* counted only up to PK_EARLY_EXECS */
	__u64 emptied;	    /* when its last process exited, while it has none */
	__u64 idle;	    /* how long it had none before that */
	__u32 introduced;   /* the seq of the life's start record, or 0; only userspace cares */
	__u32 passed;	    /* a limit that is yet to be reported: (scope << 8 | resource) + 1 */

	__u64 paused; /* picket has frozen it, only for a change of policy */

	__u64 cpu_before; /* what the cgroup had used when this life began */
	__u64 claim;
	__u64 watch; /* the id of the pk_wire_watch that it is under, or 0 */
	__u32 kind;  /* enum pk_slot_kind */
	__u32 level; /* its cgroup's depth, or 0 if that is not known */
	char name[PK_TEXT_MAX];
	__s64 shared_memory; /* bytes that it has put on tmpfs, in memfds and in System V segments
			      */
	__u32 oom_kills;     /* processes */
	__s32 ring_opens;    /* submitted to io_uring, and yet to be judged */
	__u64 has_connected; /* if not, a change of policy has no connection to reset */
	__u64 renumberings;  /* how often its tools have changed places */
	__u32 calls;	     /* the number of its latest tool call */
	__u32 stays_dead;    /* after a kill it has no other incarnation; only userspace cares */
	__u32 tool_ids[PK_TOOLS_MAX]; /* in the order of its processes' bits and its accounts */
	struct pk_cause cause;
	struct pk_resolvers resolvers;
	struct pk_account accounts[PK_TOOLS_MAX + 1]; /* by scope */
	__u64 armed; /* the life in which some sequence came to wait for its last step */
	struct pk_tracks tracks;
	struct pk_tracks anyones; /* which of those of its processes and calls wait so */
	__u64 pod;		  /* the same for the containers of one pod, or 0 */
};

/* What a process saw before it made a user namespace, in which it can arrange any view. */
struct pk_outer_view {
	__u64 mount; /* of its root, or 0 if that is not known. These three are kernel addresses */
	__u64 dentry;
	__u64 mounts;	 /* the namespace that has that mount, for as long as the mount lasts */
	__u32 level;	 /* of the user namespace that it was given */
	__u32 own_users; /* the inode of the last one that it, or an ancestor, made */
};

/* How long a runtime has to run the workload. One that never execs is the workload from then on. */
#define PK_PARDON_NS (30 * 1000000000ULL)

/* One live process, by pid. */
struct pk_wire_process {
	__u64 life;
	__u64 image;
	__u32 slot;
	__u32 ppid;
	__u32 uid;
	__u32 tools;
	__s32 threads;
	__u32 migrated;	  /* it left the sandbox, and counts in shared.contained */
	__u64 lacks;	  /* capabilities on the host that it is known not to have */
	__u32 preparing;  /* picket or a runtime made it, and it has not run the command yet */
	__u32 unshared;	  /* CLONE_NEWUSER, or else CLONE_NEWNS, for the child it has just made */
	__u32 refused;	  /* the thread whose call an LSM hook has just refused */
	__u32 renumbered; /* the last of its sandbox's renumberings that reached it */
	char program[PK_PROGRAM_MAX];
	char command[PK_PROGRAM_MAX];
	char script[PK_PROGRAM_MAX];
	struct pk_outer_view outer;
	__u32 script_owes;  /* scopes that allowed its exec only if the script is the listed one */
	__u16 script_opens; /* how many more of its opens may be that of the script */
	__u16 has_peeked;   /* it has read or written the memory of a process that it traces */
	__u32 call;	    /* the number of its tool call, or 0 */
	__u32 newcomer;	    /* it came from outside, and is yet to run a program of the sandbox's */
	struct pk_tracks tracks;
	__u64 pardon_ends; /* when `preparing` ceases to count, or 0 for never */
};
PK_WIRE_SIZE(pk_wire_process, 600);

struct pk_tool_call_key {
	__u64 life;
	__u32 number;
	__u32 pad;
};

enum pk_tool_call_state {
	PK_TOOL_CALL_LIVE,
	PK_TOOL_CALL_CONTAINED, /* it counts in shared.contained */
	PK_TOOL_CALL_GONE,
};

/* A tool call that has a process. */
struct pk_wire_tool_call {
	__s64 used[PK_COUNTED];
	__s64 peak_processes;
	__s64 peak_tasks;
	__u32 state;
	__u32 launched;		   /* by picket, in a cgroup of its own */
	char rule[PK_RULE_ID_MAX]; /* of the tripwire that contained it */
	struct pk_tracks tracks;
};

/* From the environment of its first program. Either may be empty. */
struct pk_tool_call_label {
	char id[PK_CALL_ID_MAX + 7];
	char traceparent[64];
};

/*
 * The tries give only the longest match, so userspace folds the shorter ones into each value.
 * `bits` counts from `policy` on. An exact text includes its NUL, and a prefix does not.
 */
struct pk_text_key {
	__u32 bits;
	__u16 policy;
	char text[254]; /* a program, a path, or a DNS name backwards */
};

struct pk_program_key {
	__u32 bits;
	__u16 policy;
	char text[PK_PROGRAM_MAX + 2];
};

/* No policy has this number; the programs that picket itself knows are filed under it. */
#define PK_POLICY_BUILT_IN 0
#define PK_POLICY_RESERVED 0xff00 /* nor any from here up */
#define PK_POLICY_NUMBERS 0x10000
#define PK_POLICY_PAGE 256 /* the kernel makes room for so many at a time */
#define PK_POLICY_PAGES (PK_POLICY_NUMBERS / PK_POLICY_PAGE)

/* For `bits`, when all of a trie's key counts. */
#define PK_KEY_BITS(key) ((sizeof(key) - sizeof((key).bits)) * 8)

/* What a program's one-letter options mean. Each mask has bit 0 for 'A'. */
struct pk_options {
	__u64 valued;  /* the rest of the word, or else the next, is its value */
	__u64 inlined; /* the program is on the command line */
	__u64 module;  /* its value names the program */
};

/* policy/programs.h says what each of the masks of scopes means. */
struct pk_program {
	__u32 enters; /* tools */
	__u32 allowed;
	__u32 allowed_if_old;
	__u32 allowed_as_script;
	__u32 may_be_script;
	__u8 multi_call;
	__u8 interpreter;
	__u8 runs_scripts; /* it runs no script but by opening it, or by another exec */
	__u8 pad;
	struct pk_options options; /* an interpreter's */
};

/* In `paths`, beside the policies' own tables. */
#define PK_PATHS_OWN PK_POLICY_BUILT_IN /* picket's files */
#define PK_PATHS_OF_KERNEL 0xffff	/* doors, by name or by usual path */
#define PK_PATHS_OF_PROCESS 0xfffe	/* doors within /proc/PID */
#define PK_PATHS_OF_SOCKETS 0xfffd

/* A policy's entries are numbered from 1, so that those below `first` run up to `last`. */
struct pk_path_rule {
	__u16 first;
	__u16 last;
	__u8 forbids; /* enum pk_access_bit */
	__u8 door;    /* enum pk_door */
	__u8 named;   /* of `forbids`: what a deny entry does, and not the lack of an allow entry */
	__u8 adds; /* a mark on what a denied directory links to: the file's own path counts too */
};
PK_WIRE_SIZE(pk_path_rule, 8);

/* A set of marks is picket's own, a policy's by its number, or one sandbox's. */
#define PK_MARKS_OWN PK_POLICY_BUILT_IN
#define PK_NO_SLOT (~0U)

struct pk_mark_key {
	__u32 bits;
	__u32 pad;
	__u64 set;
	struct pk_file_id file;
};

#define PK_SUMMARY_WORDS 4

/* A key with only the set leads to its summary, which is what a file with no mark finds. */
struct pk_mark {
	struct pk_path_rule rule;
	__u32 slot; /* of the sandbox whose set it is in, or PK_NO_SLOT */
	__u32 is_summary;
	__u64 inodes[PK_SUMMARY_WORDS]; /* a summary's: a bit for each mark, by its low bits */
};

struct pk_call_key {
	__u32 bits;
	__u16 policy;
	__u16 number;
	__u32 abi;
};

struct pk_named_call {
	__u32 outcomes; /* enum pk_outcome: those that some rule could match */
	__u32 tripwires;
};

enum pk_guarded_kind {
	PK_GUARDED_PROCESS,
	PK_GUARDED_MAP,
	PK_GUARDED_PROGRAM,
};

struct pk_guarded {
	__u32 kind;
	__u32 id;
};

/* Beside a policy's number: its addresses, without those that a hosts file gave its names. */
#define PK_AS_WRITTEN (1U << 16)

struct pk_address_key {
	__u32 bits;
	__u32 policy;
	__u32 addr[4];
};

/* An address or a name leads to a set, and a set and a port to a pk_port_rule. */
struct pk_port_key {
	__u32 bits;
	__u32 policy;
	__u64 set;
	__be16 port;
	__u16 pad[3];
};

struct pk_access {
	__u32 allowed; /* scopes; and from PK_LIST_STEP up, the lists that tripwires test */
	__u32 flags;   /* PK_F_LISTED, PK_F_METADATA */
};

struct pk_port_rule {
	__u32 allowed; /* as in pk_access */
	__u32 flags;
	__u64 next; /* the set of a wider prefix or pattern, which adds to this; or 0 */
	__u32 budgets;
	__u32 pad;
};

struct pk_wire_name {
	__u64 set;		 /* a hash of the pattern */
	struct pk_access access; /* on any port */
};

/* An address that lookups opened. */
struct pk_grant_key {
	__u64 life;
	__u32 addr[4];
};

/* It has a place for each of a few names. */
struct pk_grant {
	__u32 slot;
	__u32 fresh; /* a bit for each place whose answer no connection has followed */
	__u64 sets[PK_GRANT_SETS];
	__u64 names[PK_GRANT_SETS];   /* hashes */
	__u64 serials[PK_GRANT_SETS]; /* of the policy that gave the set */
	__u64 expires[PK_GRANT_SETS];
};

struct pk_descriptor {
	__u32 thread;
	__u32 fd;
};

/* At this level, setsockopt() succeeds just if a change of policy has revoked the connection. */
#define PK_SOL_REVOKED 0x7069636b

struct pk_peer_key {
	__u64 life;
	struct pk_peer peer;
	__u32 pad;
};

/* Who opened the connection that comes from an address and port. */
struct pk_origin {
	__u64 life;
	__u32 slot;
	__u32 pid;
};

struct pk_volume {
	__u64 egress;
	__u64 ingress;
	__u64 renewed; /* when its traffic last kept the address open, in spans of jiffies */
};

struct pk_spent_key {
	__u64 life;
	__u64 budget; /* its id */
};

/* What has been sent under a budget. */
struct pk_spent {
	__u64 bytes;
	__u64 reported; /* the serial of the last policy whose limit it was reported to pass */
	__u32 slot;
	__u32 pad;
};
