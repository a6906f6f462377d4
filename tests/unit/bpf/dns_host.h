/* The hooks' DNS reader, with stand-ins for what the kernel gives it. */
#pragma once

#include "host.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "bpf/lib/dns_message.h"
#pragma GCC diagnostic pop

/* The kernel's work area is never cleared: `stale` stands for what an earlier message left. */
static inline void dns_host_load(struct dns_message *message, const void *bytes, size_t len,
				 int stale)
{
	memset(message, stale, sizeof(*message));
	message->len = len < DNS_MESSAGE_MAX ? (__u32)len : DNS_MESSAGE_MAX;
	memcpy(message->bytes, bytes, message->len);
}
