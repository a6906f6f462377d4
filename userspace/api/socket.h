/* The API's socket, from both ends. */
#pragma once

#include <sys/types.h>

#include "api/request.h"

/* The descriptors of a picket-api that the daemon has started. It ends when the second does. */
enum {
	PK_API_LISTENER_FD = 3,
	PK_API_LIFELINE_FD,
};

#define PK_NO_GROUP ((gid_t)-1)

/* Takes a name or a number. NULL is PK_NO_GROUP. */
int pk_api_find_group(const char *name, gid_t *group, struct pk_error *error);
/* Replaces any that was there. Anyone may connect, to be told whether it may do more. */
int pk_api_listen(int state_dir, struct pk_error *error);

struct pk_api_question {
	const char *method;
	const char *name;    /* of a sandbox, for a path below /v1/sandboxes; or NULL */
	const char *rest;    /* of the path; all of it if there is no name */
	const char *members; /* of the body, as JSON; or NULL */
	const int *fds;	     /* that go with it */
	size_t fd_count;
};

/* Returns the connection, from which the second reads the answer's body. */
int pk_api_send(const char *state_dir, const struct pk_api_question *question,
		struct pk_error *error);
/* With `body` NULL, it stops before a good answer's body. */
int pk_api_receive(int connection, struct pk_buf *body, struct pk_error *error);
/* Both of those, and again for a while if it is told to wait. */
int pk_api_ask(const char *state_dir, const struct pk_api_question *question, struct pk_buf *body,
	       struct pk_error *error);
