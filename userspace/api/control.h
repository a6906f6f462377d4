/*
 * The daemon's control socket, for root alone. A connection carries one line each way: a JSON
 * object with "command", then one with "result", or with "error" and "errno".
 */
#pragma once

#include <sys/un.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/loop.h"
#include "journal/record.h"

#define PK_CONTROL_SOCKET "control.sock"
#define PK_CONTROL_REQUEST_MAX 16384

struct pk_control;

struct pk_control_handler {
	/* Whether this connection, which is root's, may give commands. */
	bool (*admits)(void *context, int connection);
	/* Appends the result, as one JSON value; or returns what pk_control_defer() does. */
	int (*answer)(void *context, const char *command, const cJSON *request,
		      struct pk_buf *result, struct pk_error *error);
	void *context;
};

/* Replaces any socket that an earlier daemon left. Borrows `state_dir`. */
int pk_control_listen(struct event_base *loop, int state_dir,
		      const struct pk_control_handler *handler, struct pk_control **result,
		      struct pk_error *error);
void pk_control_free(struct pk_control *control);

/* For a handler whose answer comes later: it gets a ticket, to give to the second. */
int pk_control_defer(struct pk_control *control, uint64_t *ticket);
/* With `result` NULL, it is the error. The client may be gone, and `control` may be NULL. */
void pk_control_reply(struct pk_control *control, uint64_t ticket, const char *result,
		      const char *error);

/* An error that the client can tell from others by its code. */
void pk_control_refuse(struct pk_control *control, uint64_t ticket, int code, const char *error);

/* Appends the line that answers a request, unless that is deferred. */
void pk_control_answer(const struct pk_control_handler *handler, const char *text, size_t len,
		       struct pk_buf *reply);

/* Sends a command, with further members in JSON, and appends the result's text. */
int pk_control_ask(const char *state_dir, const char *command, const char *members,
		   struct pk_buf *result, struct pk_error *error);

/* The same, but a refusal has the daemon's own code, and a daemon that dies is -ECONNRESET. */
int pk_control_ask_exactly(const char *state_dir, const char *command, const char *members,
			   struct pk_buf *result, struct pk_error *error);

/* Of a socket in the state directory. Goes by descriptor, as a path may have only 107 bytes. */
struct sockaddr_un pk_socket_address(int state_dir, const char *name);
