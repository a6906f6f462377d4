/* What sees an act from outside, with no help from picket: a listener, or a watch on a file. */
#pragma once

#include <netinet/in.h>

#include "base/buf.h"

enum pk_target_kind {
	PK_TARGET_NONE,
	PK_TARGET_TCP,
	PK_TARGET_UDP,
	PK_TARGET_OPENS,
	PK_TARGET_READS,
};

struct pk_target {
	enum pk_target_kind kind;
	const char *place; /* an endpoint, or a file */
};

/* Returns the descriptor of a socket of the target's family and type, and gives its address. */
int pk_target_socket(const struct pk_target *target, struct sockaddr_storage *address);

/* Returns a descriptor that queues all that reaches the target. */
int pk_target_open(const struct pk_target *target);
/* Returns how many times it was reached, and appends that in words. */
unsigned int pk_target_count(const struct pk_target *target, int fd, struct pk_buf *out);
