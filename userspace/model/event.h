/* One thing that happened in a sandbox, as the engine sees it. */
#pragma once

#include "base/addr.h"
#include "bpf/events.h"

struct pk_usage {
	uint64_t of[PK_RESOURCES];
};

/* Strings are borrowed, may hold any bytes, and are NULL where unknown. */
struct pk_event {
	enum pk_event_kind kind;
	uint32_t flags; /* enum pk_event_flag */
	uint64_t time;	/* monotonic; events from different CPUs may be slightly out of order */
	uint32_t count; /* how many like events this stands for: at least 1 */
	uint32_t error; /* an errno, for the kinds that can fail */

	/*
	 * Who did it; pid is 0 if no process did. These come from the kernel with every event, so
	 * they hold even when the process's exec was lost. `image` is set by each exec and
	 * inherited by fork: what is remembered about a pid is current only while it matches.
	 */
	uint32_t pid;
	uint32_t ppid;
	uint32_t uid;
	uint32_t tools; /* bit i: inside the scope of the policy's tool i */
	uint64_t image;
	const char *program;  /* the file's name; for a multi-call binary, the applet's */
	const char *call;     /* the id of the call that the process is of */
	uint64_t call_number; /* the kernel's, as several calls can have one id; or 0 */
	const char
		*decided_by; /* a sequence or a `deny` rule that the hooks found it to complete */
	bool is_hooked; /* they tested it under the present policy, so no `decided_by` means none */
	uint8_t traced; /* 1 if the sandbox's own kernel told of the act, or of who did it */
	const char *novelty; /* what the baseline lacks, as a clause; the engine fills it in */

	union {
		struct {
			const char *exe;
			const char *command; /* the name it was run by, if in a system directory */
			const char *script; /* the name of the script, or of `python -m`'s module */
			const char *argv;   /* NUL-terminated strings, end to end */
			uint32_t argv_len;
			const char *env; /* a line NAME=VALUE for each that some rule names */
			/* The inodes of its input and output, for each that is a pipe. */
			uint64_t input_pipe;
			uint64_t output_pipe;
		} exec;
		/* The engine makes these. The event's process is the one that reads. */
		struct {
			const char *feeder;
			const char *feeder_command;
			uint32_t feeder_pid;
		} pipe;
		struct {
			uint32_t status; /* as wait() gives it */
		} exit;
		/* CONNECT, FAILURE, LOOKUP (dest is the resolver), ANSWER, SOCKET, LISTEN and SEND.
		 */
		struct {
			struct pk_endpoint dest;
			uint8_t protocol;     /* IPPROTO_* */
			uint8_t hello;	      /* CONNECT: enum pk_hello, if it is denied for that */
			uint16_t family;      /* SOCKET: AF_* */
			uint32_t ttl;	      /* ANSWER: seconds */
			const char *name;     /* in lower case, with no final dot */
			const char *alias_of; /* LOOKUP: the allowed name that led to this one */
		} net;
		/* Totals so far, for the sandbox, or for the one tool in `tools`. */
		struct {
			struct pk_usage sample;
			struct pk_usage growth; /* of late: the engine fills it in */
		};
		/* SYSCALL, FILE, PRIVILEGE, MIGRATE, TAMPER, CHMOD, DEVICE and SCRIPT. */
		struct {
			const char *syscall;
			const char *path; /* MIGRATE: the name of the cgroup */
			uint64_t args[PK_ARGUMENTS];
			uint64_t result; /* 0 if it failed */
			uint32_t target; /* a pid */
			uint8_t bits;	 /* of the caller: 64 or 32 */
			uint8_t operation;
			uint8_t door;
			uint8_t gain;
			uint8_t forbidden;   /* enum pk_access_bit */
			uint32_t namespaces; /* CLONE_NEW* */
			const char *entry;   /* the path of the entry that denies it, if one does */
			const char *sets;    /* the names of the file's watched sets, with blanks
						between */
			uint16_t mode;	     /* CHMOD: the permissions that it has now */
			/* For a denied act on a file. The engine fills these in. */
			const char *mistake;
			const char *exception;
		} act;
		struct {
			const char *expected; /* a key of `expect` */
			const char *found;
		} mismatch;
		/* From the kernel as it happens, or made by the engine from a sample. */
		struct {
			enum pk_resource resource;
			uint64_t used;
			uint64_t limit;
			const char *budget; /* an entry of `egress_to`, as it is written */
		} limit;
	};
};

/* A later release may have stored one that this build has no words for. */
static inline bool pk_event_is_known(const struct pk_event *event)
{
	return event->kind < PK_EVENT_KINDS &&
	       (event->kind != PK_EVENT_LIMIT || event->limit.resource < PK_RESOURCES);
}

/* How much of some room it may fill: a sandbox's own kernel must leave a part to the host's gate.
 */
static inline uint64_t pk_event_share(const struct pk_event *event, uint64_t room)
{
	return event->traced && event->kind != PK_EVENT_CONNECT ? room - room / 4 : room;
}
