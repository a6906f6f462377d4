/*
 * Attaches a pair of programs to an interface, ahead of any others and without touching those: by
 * tcx links where the kernel has them, and else as clsact filters. Either way a directory among the
 * pins stands for the pair, so that the next daemon and `picket detach` find it.
 */
#pragma once

#include "base/buf.h"
#include "bpf/wire_interface.h"

enum pk_tc_direction {
	PK_TC_EGRESS,
	PK_TC_INGRESS,
	PK_TC_DIRECTIONS,
};

/* A pair that is there already is replaced, with no instant between. -ENODEV: it has gone. */
int pk_tc_attach(int pins, const struct pk_interface_key *key,
		 const int programs[PK_TC_DIRECTIONS]);
int pk_tc_detach(int pins, const struct pk_interface_key *key);
/* Appends a struct pk_interface_key for each pair. */
int pk_tc_list(int pins, struct pk_buf *keys);
