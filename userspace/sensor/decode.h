/* From the hooks' records to the engine's events. */
#pragma once

#include "bpf/wire_record.h"
#include "model/event.h"

/* An event, with room for the strings that cannot be borrowed from the record. */
struct pk_decoded {
	struct pk_event event;
	char program[PK_PROGRAM_MAX];
	char env[PK_ENV_MAX];
	char text[PK_ARGV_MAX + 1];
};

/* Returns false for a record that is not an event. The record must outlast the event. */
bool pk_decode_record(const struct pk_wire_record *record, size_t size, struct pk_decoded *decoded);
/* The path of a pk_act_record, or NULL if it has none. */
const char *pk_decode_path(const struct pk_wire_record *record, size_t size);

struct pk_endpoint pk_decode_peer(const struct pk_peer *peer);
void pk_encode_resolvers(const struct pk_endpoint *endpoints, size_t count,
			 struct pk_resolvers *resolvers);
