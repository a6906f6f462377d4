/* The hooks' reader of hellos, fed as the gate feeds it. */
#pragma once

#include <errno.h>

#include "base/buf.h"
#include "host.h"

#define HELLO_FIRST_SEQ 0xffffffc0U /* so that the numbers wrap */
#define HELLO_SERVER_SEQ 7000U

struct __sk_buff {
	const __u8 *data;
	__u32 len;
};

static inline long bpf_skb_load_bytes(const struct __sk_buff *skb, __u32 offset, void *to,
				      __u32 len)
{
	if (offset > skb->len || len > skb->len - offset)
		return -EFAULT;
	memcpy(to, skb->data + offset, len);
	return 0;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "bpf/lib/hello_stream.h"
#pragma GCC diagnostic pop

/* The server sends bytes from its own position `at`, and has had the client's up to `acked`. */
static inline void hello_host_reply(struct hello_stream *stream, __u32 acked, __u32 at,
				    const void *bytes, size_t len)
{
	hello_hear(&(struct __sk_buff){bytes, (__u32)len}, stream,
		   &(struct hello_segment){HELLO_SERVER_SEQ + at, HELLO_FIRST_SEQ + acked,
					   .len = (__u32)len, .ack = true});
}

static inline void hello_host_open(struct hello_stream *stream)
{
	struct __sk_buff empty = {};

	memset(stream, 0, sizeof(*stream));
	hello_admit(&empty, stream, &(struct hello_segment){HELLO_FIRST_SEQ, .syn = true});
	hello_hear(&empty, stream,
		   &(struct hello_segment){HELLO_SERVER_SEQ, HELLO_FIRST_SEQ, .syn = true,
					   .ack = true});
}

/* Adds a word for each finding: the name, "-" for none, or "!". Returns false for a drop. */
static inline bool hello_host_send(struct hello_stream *stream, __u32 at, const void *bytes,
				   size_t len, struct pk_buf *found)
{
	struct hello_segment segment = {HELLO_FIRST_SEQ + at, .len = (__u32)len};
	struct __sk_buff skb = {bytes, (__u32)len};
	int finding;

	if (!hello_admit(&skb, stream, &segment))
		return false;
	while ((finding = hello_read(&skb, stream, &segment)) && finding != PK_HELLO_UNREADABLE)
		pk_buf_printf(found, "%s ", finding == PK_HELLO_NAMED ? stream->parser.name : "-");
	pk_buf_puts(found, finding ? "!" : "");
	return !finding;
}
