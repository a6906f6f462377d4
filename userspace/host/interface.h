/* Finds the host's end of a sandbox's veth or tap, and the addresses that lie behind it. */
#pragma once

#include "base/error.h"
#include "bpf/wire_interface.h"
#include "host/rtnetlink.h"

struct pk_interface {
	struct pk_interface_key key;
	char name[IF_NAMESIZE];
	bool learns_v4; /* as in struct pk_wire_interface */
	bool is_up;	/* at the sandbox's end, if pk_interfaces_find_behind() found it */
	size_t source_count;
	struct pk_cidr sources[PK_SOURCES_MAX];
};

/* In our own network namespace. Sources that `interface` has already are taken to be all. */
int pk_interface_find(const char *name, struct pk_interface *interface, struct pk_error *error);

/*
 * Appends a struct pk_interface for each way out of the network namespaces of these processes.
 * `shim` is a process on the host's side of them, or 0. It fails if some way out cannot be gated.
 */
int pk_interfaces_find_behind(const struct pk_buf *pids, uint32_t shim, struct pk_buf *interfaces,
			      struct pk_error *error);
