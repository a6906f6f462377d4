/* What sees an act from outside, with no help from picket: a listener, or a watch on a file. */
#pragma once

#include <netinet/in.h>

#include "base/buf.h"

enum pk_witness_kind {
	PK_WITNESS_NONE,
	PK_WITNESS_TCP,
	PK_WITNESS_UDP,
	PK_WITNESS_OPENS,
	PK_WITNESS_READS,
};

struct pk_witness {
	enum pk_witness_kind kind;
	const char *place; /* an endpoint, or a file */
};

/* Returns the descriptor of a socket of the witness's family and type, and gives its address. */
int pk_witness_socket(const struct pk_witness *witness, struct sockaddr_storage *address);

/* Returns the descriptor on which the evidence gathers. */
int pk_witness_post(const struct pk_witness *witness);
/* Takes the evidence, appends it in words, and returns how many times it was reached. */
unsigned int pk_witness_testify(const struct pk_witness *witness, int fd, struct pk_buf *out);
