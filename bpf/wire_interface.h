/* What crosses between userspace and the gate at an interface. The rules of wire.h hold here. */
#pragma once

#include "bpf/wire.h"

#define PK_SOURCES_MAX 16
#define PK_STREAMS_MAX 4096 /* TCP connections through one interface */
#define PK_HELLOS_MAX 2048  /* of those, whose server name is yet to be read */

struct pk_interface_key {
	__u32 netns; /* its inode */
	__u32 index;
};

/* Addresses that the sandbox may send from. */
struct pk_source {
	__u32 addr[4];
	__u32 mask[4];
};

/* The host's end of a veth or a tap. */
struct pk_wire_interface {
	struct pk_interface_key key;
	__u64 cgroup; /* of the sandbox, whose slot may pass to another */
	__u32 slot;
	__u32 source_count;
	struct pk_source sources[PK_SOURCES_MAX];
	__u32 learns_v4; /* of its IPv4 sources it has only one: the first that it uses, or a lease
			  */

	/* The hooks write these. */
	__be32 own_v4;
	__be32 dhcp_transaction;
	__u32 has_sockets; /* some of what passes is counted by the gate on the sandbox's cgroup */
	__u64 swept;	   /* when its table of connections was last searched for room */
};
