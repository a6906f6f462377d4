/* The syscalls that are traced by number, with their registers and no more. */
#pragma once

#include "base/macro.h"

enum pk_traced_role {
	PK_TRACED_ESCAPE,
	PK_TRACED_MOUNT,     /* an escape call that a user namespace confines */
	PK_TRACED_UNSHARE,   /* the same, if it asks for namespaces */
	PK_TRACED_CLONE,     /* and so is this */
	PK_TRACED_PEEK,	     /* at the process in its first argument */
	PK_TRACED_PTRACE,    /* if it attaches */
	PK_TRACED_MKNOD,     /* if it makes a device */
	PK_TRACED_MKNODAT,   /* the same, one argument on */
	PK_TRACED_EXEC,	     /* its return shows an exec whose own message was not sent */
	PK_TRACED_LISTEN,    /* on what bind() has named */
	PK_TRACED_LIBC_INIT, /* programs begin with it, and its message has their name */
};

struct pk_traced_call {
	const char *name;
	enum pk_traced_role role;
};

/* Ends with a zeroed row. */
extern const struct pk_traced_call pk_traced_calls[];

/* -ENOSYS if this architecture has no such call. */
int pk_traced_call_number(const char *name);
/* NULL for a number that has no name. */
const char *pk_traced_call_name(uint64_t number);
/* NULL for a call that only an operator has added to the trace. */
const struct pk_traced_call *pk_traced_call_find(uint64_t number);
