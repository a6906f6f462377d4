/*
 * What can happen in a sandbox: the vocabulary that the hooks and the engine share. Recordings
 * store these numbers, so a new one goes at the end of its list.
 */
#pragma once

enum pk_event_kind {
	PK_EVENT_FORK,	    /* a new process; threads are only counted */
	PK_EVENT_EXEC,	    /* a process became another program */
	PK_EVENT_EXIT,	    /* the last thread of a process ended */
	PK_EVENT_CONNECT,   /* a connection was tried, or a datagram sent */
	PK_EVENT_FAILURE,   /* an allowed connection failed */
	PK_EVENT_LOOKUP,    /* a DNS query */
	PK_EVENT_ANSWER,    /* one address from a resolver's reply */
	PK_EVENT_SOCKET,    /* a socket that the gate cannot see */
	PK_EVENT_SAMPLE,    /* the use of resources */
	PK_EVENT_LIMIT,	    /* a use passed its limit */
	PK_EVENT_LOSS,	    /* events were dropped */
	PK_EVENT_SYSCALL,   /* an escape call, or one that a rule names */
	PK_EVENT_FILE,	    /* a file was opened or changed, and that matters */
	PK_EVENT_PRIVILEGE, /* a process gained privilege */
	PK_EVENT_MIGRATE,   /* a task left the sandbox's cgroup */
	PK_EVENT_TAMPER,    /* an act against picket itself */
	PK_EVENT_MISMATCH,  /* the sandbox is not what its policy expects */
	PK_EVENT_CHMOD,	    /* a file was made setuid, setgid or executable */
	PK_EVENT_DEVICE,    /* a GPU's device was opened */
	PK_EVENT_LISTEN,    /* a socket began to accept connections */
	PK_EVENT_PIPE,	    /* one program reads what another writes */
	PK_EVENT_SEND,	    /* a sequence waits for a connection, and an older one was used */
	PK_EVENT_SCRIPT,    /* an interpreter opened its script */
	PK_EVENT_KINDS,
};

/* Each is a true-or-false field of the rule language. */
enum pk_event_flag {
	PK_F_DENIED = 1 << 0,	  /* the policy forbids it, in observe mode too */
	PK_F_PREVENTED = 1 << 1,  /* and it did not happen */
	PK_F_TRUNCATED = 1 << 2,  /* a path, a name or argv was cut */
	PK_F_TOOL_SCOPE = 1 << 3, /* outside the lists of a tool that the process is in */
	PK_F_EXEC_SCOPE = 1 << 4, /* outside exec.allow */
	PK_F_MEMFD = 1 << 5,	  /* the program is a memfd */
	PK_F_DELETED = 1 << 6,	  /* the program's file has no name left */
	PK_F_SHEBANG = 1 << 7,	  /* the kernel ran a script through its interpreter */
	PK_F_METADATA = 1 << 8,	  /* to a cloud metadata address */
	PK_F_LOOPBACK = 1 << 9,	  /* to a loopback address */
	PK_F_OWN = 1 << 10,	  /* to a port of its own, on loopback or another local address */
	PK_F_LISTED = 1 << 11,	  /* denied by network.deny, and not by default */
	PK_F_RESOLVER = 1 << 12,  /* to a DNS server, where each query is judged apart */
	PK_F_PROXY = 1 << 13,	  /* reported by a filtering proxy */
	PK_F_PACKET = 1 << 14,	  /* a socket below IP */
	PK_F_FOREIGN = 1 << 15,	  /* an IP socket made outside the sandbox */
	PK_F_ADOPTED = 1 << 16,	  /* an exec that describes a process found running */
	PK_F_SEARCH = 1 << 17,	  /* a lookup of an allowed name under the wrong search domain */
	PK_F_ESCAPE = 1 << 18,	  /* one of the calls that lead out of a sandbox */
	PK_F_FAILED = 1 << 19,	  /* the kernel did not do what was asked */
	PK_F_OUTSIDE = 1 << 20,	  /* aimed at a process outside the sandbox */
	PK_F_WRITE = 1 << 21,	  /* it changes a file, or could */
	PK_F_CANARY = 1 << 22,	  /* the file is one of files.canaries */
	PK_F_SENSITIVE = 1 << 23, /* the file is a door to the host */
	PK_F_SOCKET_STDIO = 1 << 24, /* the program's input or output is an IP socket */
	PK_F_ENVIRONMENT = 1 << 25,  /* the door is a process's environment */
	PK_F_CONFINED = 1 << 26,     /* an escape call that cannot lead out of the sandbox */
	PK_F_ROUTINE = 1 << 27,	     /* ordinary programs do it unasked */
	PK_F_UNPERMITTED = 1 << 28,  /* the file's own permissions refuse it too */
	PK_F_FRESH = 1 << 29,	/* the program's file was made or changed since the sandbox began */
	PK_F_WATCHED = 1 << 30, /* an act that is reported only as the file is in a watched set */
	PK_F_WRITTEN = 1U << 31, /* the sandbox itself wrote the program's file */
};

enum pk_resource {
	PK_RES_PROCESSES,
	PK_RES_TASKS,
	PK_RES_DISK, /* bytes */
	PK_RES_FILES,
	PK_RES_EGRESS,	     /* bytes */
	PK_RES_INGRESS,	     /* bytes */
	PK_RES_MEMORY,	     /* bytes */
	PK_RES_CPU,	     /* nanoseconds */
	PK_RES_WALL,	     /* nanoseconds */
	PK_RES_FAILED_FORKS, /* refused at pids.max */
	PK_RESOURCES,
};

enum pk_operation {
	PK_OP_NONE,
	PK_OP_OPEN,
	PK_OP_CREATE,
	PK_OP_REMOVE,
	PK_OP_RENAME,
	PK_OP_LINK,
	PK_OP_TRUNCATE,
	PK_OP_CONNECT,
	PK_OP_SIGNAL,
	PK_OP_TRACE,
	PK_OP_BPF,
};

/* Files through which a process can act on the host. */
enum pk_door {
	PK_DOOR_NONE,
	PK_DOOR_RUNTIME_SOCKET,
	PK_DOOR_KERNEL_HELPER, /* names a program that the kernel will run on the host */
	PK_DOOR_SYSRQ,
	PK_DOOR_BLOCK_DEVICE,
	PK_DOOR_PROCESS_ROOT,
	PK_DOOR_PROCESS_MEMORY,
	PK_DOOR_PROCESS_ENVIRONMENT,
};

enum pk_gain {
	PK_GAIN_NONE,
	PK_GAIN_SETUID,
	PK_GAIN_SETGID,
	PK_GAIN_CAPABILITIES,
	PK_GAIN_UNEXPLAINED,
};

/* What is done to a file, and what a policy can forbid of one. */
enum pk_access_bit {
	PK_ACCESS_READ = 1 << 0,
	PK_ACCESS_WRITE = 1 << 1,
	PK_ACCESS_MOVE = 1 << 2,   /* forbidden of the directories above a denied path */
	PK_ACCESS_CANARY = 1 << 3, /* any access at all */
};

/* How a syscall can end. */
enum pk_outcome {
	PK_OUTCOME_DONE = 1 << 0,
	PK_OUTCOME_REFUSED = 1 << 1, /* with EACCES or EPERM */
	PK_OUTCOME_FAILED = 1 << 2,  /* with any other error */
};

enum pk_loopback {
	PK_LOOPBACK_OWN,
	PK_LOOPBACK_ANY,
	PK_LOOPBACK_NONE,
	PK_LOOPBACK_POD,
};

enum pk_server_names {
	PK_SERVER_NAMES_OFF,
	PK_SERVER_NAMES_WEB, /* as the next, on ports 80 and 443 alone */
	PK_SERVER_NAMES_CHECK,
	PK_SERVER_NAMES_REQUIRE,
};

/* What the start of a connection, in TLS or in HTTP, says of the host that it is for. */
enum pk_hello {
	PK_HELLO_NONE,
	PK_HELLO_NAMED,
	PK_HELLO_NAMELESS,
	PK_HELLO_UNREADABLE,
};

/* Whose acts the steps of a sequence must all be. */
enum pk_same {
	PK_SAME_SANDBOX,
	PK_SAME_CALL,
	PK_SAME_LINEAGE,
	PK_SAME_PROCESS,
};

/* What the hooks look at only if some rule does. */
enum pk_signal {
	PK_SIGNAL_PIPES = 1 << 0,
	PK_SIGNAL_WRITTEN = 1 << 1,
	PK_SIGNAL_LISTEN = 1 << 2,
	PK_SIGNAL_SCRIPTS = 1 << 3,
};

#define PK_ARGUMENTS 6 /* of a syscall */
#define PK_TOOLS_MAX 16
#define PK_TRIPWIRES_MAX 32
#define PK_SETS_MAX 32	      /* of watched files */
#define PK_STEPS_MAX 8	      /* of a sequence */
#define PK_SEQUENCES_MAX 8    /* that the hooks decide */
#define PK_STEP_LISTS_MAX 8   /* lists of destinations that those test */
#define PK_VARIABLES_MAX 16   /* of the environment, that rules name */
#define PK_VARIABLE_PREFIX 32 /* so much of such a name tells it from others */
#define PK_BUDGETS_MAX 32     /* entries of egress_to, the tools' included */
#define PK_RESOLVERS_MAX 8
#define PK_DNS_PORT 53
#define PK_HTTP_PORT 80
#define PK_HTTPS_PORT 443
#define PK_GRANTS_MAX 16384 /* addresses that one sandbox's lookups can hold open */
#define PK_GRANT_SETS 4	    /* allowed names that can share one address */
/* Runtimes and connection pools keep an answer well past its TTL. */
#define PK_GRANT_GRACE 600 /* seconds, also after each use */
#define PK_TTL_BELIEVED(ttl) ((ttl) < 86400 ? (ttl) : 86400)
#define PK_GRANT_SECONDS(ttl) (PK_TTL_BELIEVED(ttl) + PK_GRANT_GRACE)
/* Sizes, with the NUL. */
#define PK_PROGRAM_MAX 64
#define PK_RULE_ID_MAX 64
#define PK_CALL_ID_MAX 129

/* A policy's lists of destinations. Those of the tools come first. */
enum pk_dest_list {
	PK_LIST_ALLOW = PK_TOOLS_MAX,
	PK_LIST_DENY,
	PK_LIST_METADATA,
	PK_LIST_STEP, /* the first of those that tripwires test */
	PK_LISTS = PK_LIST_STEP + PK_STEP_LISTS_MAX,
};
