/* The records in the ring. The next build reads those that are left, so the rules of wire.h hold.
 */
#pragma once

#include "bpf/wire.h"

/* Records that are about picket's own state, and never reach the engine. */
enum pk_note {
	PK_NOTE_BORN = 64,  /* a slot was given to a new cgroup */
	PK_NOTE_REMOVED,    /* its cgroup is gone */
	PK_NOTE_ENTERED,    /* a process came in from outside */
	PK_NOTE_CENSUS,	    /* with its zombies, it may be past limits.tasks */
	PK_NOTE_WATCH,	    /* of no slot: shared.watch_changes has risen from 0 */
	PK_NOTE_CALL_BEGAN, /* a pk_act_record, whose `path` holds a pk_tool_call_label */
	PK_NOTE_CALL_GONE,  /* its last process has ended; `path` holds its pk_wire_tool_call */
};

/* The part of a record that a hook fills in. */
struct pk_fact {
	__u16 kind;   /* enum pk_event_kind or enum pk_note */
	__u8 stepped; /* a bit for each sequence that it has advanced, as it may be tested again */
	__u8 completes; /* the tripwire, from 1, with which it completes one */
	__u32 flags;
	__u32 count;
	__u32 pid;
	union {
		struct {
			__u16 exe_len; /* all in `text`, in this order, with their NULs */
			__u16 argv_len;
			__u32 env_len;
			__u64 input_pipe;
			__u64 output_pipe;
		} exec;
		struct {
			__u32 status;
		} exit;
		struct {
			__u32 users; /* the inode of the user namespace that it came in with */
		} entered;
		struct {
			__u32 number;
			__u32 launched;
			__u32 was_contained;
		} tool_call;
		struct {
			struct pk_peer peer;
			__u16 protocol;
			union {
				__u16 family; /* SOCKET */
				__u16 hello;  /* CONNECT: enum pk_hello */
			};
			/*
			 * FAILURE: errno. ANSWER: TTL. SOCKET: its inode. CONNECT and SEND: a bit
			 * for each of the tripwires' lists that covers the peer.
			 */
			__u64 detail;
		} net;
		struct {
			__u32 resource;
			__u32 tools;
			__s64 used;
			__s64 limit;
			__u64 budget; /* its id, or 0 */
		} limit;
		struct {
			__s64 result;
			__u32 target;	 /* a process */
			__u32 tripwires; /* those that name the call */
			__u16 call;
			__u16 error;
			__u8 abi;
			__u8 operation;
			__u8 door;
			__u8 gain;
			union {
				__u32 namespaces; /* SYSCALL: the CLONE_NEW* that it asks for */
				__u32 sets;	  /* FILE, CHMOD: a bit for each watched set */
			};
			union {
				__u16 entry; /* the number of the entry of `files` that decided */
				__u16 mode;  /* CHMOD */
			};
			__u8 forbidden; /* enum pk_access_bit */
		} act;
	};
};
PK_WIRE_SIZE(pk_fact, 48);

struct pk_wire_record {
	struct pk_fact fact;
	__u64 time;
	__u64 life;
	__u64 image;
	__u32 slot;
	__u32 ppid;
	__u32 uid;
	__u32 tools;
	__u32 call;
	__u32 pad;
	char program[PK_PROGRAM_MAX];
};
PK_WIRE_SIZE(pk_wire_record, 160);

/* Sent only as far as `text` is used. */
struct pk_exec_record {
	struct pk_wire_record head;
	char command[PK_PROGRAM_MAX];
	char script[PK_PROGRAM_MAX];
	char text[PK_PATH_MAX + PK_ARGV_MAX + PK_ENV_MAX];
};

/* SYSCALL, FILE, MIGRATE, TAMPER and ENTERED. Sent only as far as `path` is used. */
struct pk_act_record {
	struct pk_wire_record head;
	__u64 args[PK_ARGUMENTS];
	char path[PK_PATH_MAX];
};

/* What userspace needs to answer a query that the gate held back. */
struct pk_query {
	struct pk_peer source; /* both as in the packet, so after any NAT */
	struct pk_peer dest;
	__be32 seq; /* TCP */
	__be32 ack_seq;
	__be16 id;
	__be16 flags;
	__be16 type;
	__be16 class;
	__u32 netns; /* the inode of the socket's network namespace; 0 if the hooks answer */
	__u32 pad;
};

/*
 * LOOKUP, ANSWER, and a CONNECT that was meant for a query or is denied for its hello. The name has
 * the case it had in the query.
 */
struct pk_dns_record {
	struct pk_wire_record head;
	struct pk_query query;
	char name[PK_TEXT_MAX];
	char origin[PK_TEXT_MAX]; /* backwards: the allowed name whose alias this is, if any */
};
