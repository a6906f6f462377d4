/* Answers a DNS query that the gate held back, so that the lookup fails at once. */
#pragma once

#include "sandbox/state.h"

/*
 * Any other record is passed over. Over UDP the answer is NXDOMAIN, so that a search goes on to its
 * next domain. Over TCP it is a reset, to both ends. Each is sent as the other end would have, in
 * the asker's network namespace.
 */
void pk_refusal_answer(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
		       size_t size);
