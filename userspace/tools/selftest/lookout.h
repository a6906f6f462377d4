/* What sees an act from outside, with no help from picket: a listener, or a watch on a file. */
#pragma once

#include <netinet/in.h>

#include "base/buf.h"

enum pk_lookout_kind {
	PK_LOOKOUT_NONE,
	PK_LOOKOUT_TCP,
	PK_LOOKOUT_UDP,
	PK_LOOKOUT_OPENS,
	PK_LOOKOUT_READS,
};

struct pk_lookout {
	enum pk_lookout_kind kind;
	const char *place; /* an endpoint, or a file */
};

/* Returns the descriptor of a socket of the lookout's family and type, and gives its address. */
int pk_lookout_socket(const struct pk_lookout *lookout, struct sockaddr_storage *address);

/* Returns the descriptor on which the evidence gathers. */
int pk_lookout_post(const struct pk_lookout *lookout);
/* Takes the evidence, appends it in words, and returns how many times it was reached. */
unsigned int pk_lookout_testify(const struct pk_lookout *lookout, int fd, struct pk_buf *out);
