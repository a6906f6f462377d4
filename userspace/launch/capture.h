/* The stdio of a call whose client gave no descriptors: pipes, and what comes out of them. */
#pragma once

#include <poll.h>

#include "api/request.h"

struct pk_capture {
	const struct pk_api_request *request;
	int ours[3];
	size_t given; /* of its input */
	struct pk_buf output[3];
	bool is_cut[3];
};

/* Sets the command's ends. */
int pk_capture_open(struct pk_capture *capture, const struct pk_api_request *request, int stdio[3]);
void pk_capture_close(struct pk_capture *capture);

/* The first says what to wait for, and the second acts on what poll() made of that. */
void pk_capture_watch(const struct pk_capture *capture, struct pollfd fds[3]);
void pk_capture_pump(struct pk_capture *capture, const struct pollfd fds[3]);

/* Takes what is in the pipes, and appends the members of the answer. */
void pk_capture_write(struct pk_capture *capture, struct pk_buf *out);
/* Leaves a process to read what the call left running may write, or that would get SIGPIPE. */
void pk_capture_discard_rest(struct pk_capture *capture);
