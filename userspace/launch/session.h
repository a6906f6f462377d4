/* One connection to the API. It has a process to itself, so each step may block. */
#pragma once

#include "api/request.h"
#include "journal/record.h"
#include "launch/peer.h"

#define PK_SESSION_FDS 4

struct pk_session {
	const char *state_dir; /* absolute */
	int connection;
	struct pk_peer_process peer;
	int fds[PK_SESSION_FDS]; /* that came with the request, or -1 */
	struct pk_api_request request;
	bool has_answered;
	bool was_cut_off; /* a daemon has died with a question of ours */
};

/* Sends the head of an answer. With a `length` of SIZE_MAX, it ends with the connection. */
int pk_answer_begin(int connection, int status, const char *type, size_t length);
void pk_answer_json(int connection, int status, const struct pk_buf *json);
void pk_answer_error(int connection, int error, const char *text);

/*
 * Asks the daemon, for the peer and about the request's sandbox. It waits for one that is away or
 * not ready, and asks again: so each question must be harmless to repeat.
 */
int pk_session_ask(struct pk_session *session, const char *command, const char *members,
		   struct pk_buf *result, struct pk_error *error);
/* The same, with the result parsed. */
int pk_session_ask_json(struct pk_session *session, const char *command, const char *members,
			cJSON **result, struct pk_error *error);
