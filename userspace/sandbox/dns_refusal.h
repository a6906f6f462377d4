/* Answers a DNS query that the gate held back, so that the lookup fails at once. */
#pragma once

#include "bpf/wire.h"

/*
 * Over UDP the answer is NXDOMAIN, so that a search goes on to its next domain. Over TCP it is a
 * reset, to both ends. Each is sent as the other end would have, in the asker's network namespace.
 */
int pk_refusal_send(const struct pk_dns_record *lookup);
