/*
 * The TCP connections that pass an interface. Each interface has tables of its own, so that no
 * sandbox can crowd another's connections out.
 */
#pragma once

#include "bpf/lib/dns_stream.h"
#include "bpf/lib/server_name.h"
#include "bpf/wire_interface.h"

/* A full table gives up those that have been silent for so long. */
#define UNOPENED_IDLE (3 * SECOND)
#define OPEN_IDLE (3600 * SECOND)

struct stream_key {
	struct pk_peer inside;
	struct pk_peer outside;
};

/* An outward packet begins with the two ends. */
static __always_inline const struct stream_key *key_of(const struct packet *packet)
{
	return (const struct stream_key *)packet;
}

enum stream_mark {
	STREAM_OPEN = 1 << 0, /* the other end has acknowledged a SYN */
	STREAM_FIN_OUT = 1 << 1,
	STREAM_FIN_IN = 1 << 2,
	STREAM_PEER_RESET = 1 << 3, /* it is refused, and the peer has been told */
	STREAM_BEGUN = 1 << 4,	    /* the sandbox has sent more than the SYN */
	STREAM_FIN_ACKED = 1 << 5,  /* so the sandbox has nothing left to send again */
};

struct stream {
	struct flow flow; /* it has no marks until the rest is filled in */
	__u64 id;	  /* its key in `frame_dns` */
	__u64 used_at;
	__be32 first_seq;
	__u32 fin_seq; /* of the sandbox's FIN */
	__u32 marks;
	__u32 busy; /* a hook is reading its bytes */
	struct connection connection;
};

/* The two models stay empty. Userspace makes others like them. */
struct stream_table {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct stream_key);
	__type(value, struct stream);
} model_streams __weak SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, SIZED_AT_LOAD);
	__type(key, struct pk_interface_key);
	__array(values, struct stream_table);
} stream_tables __weak SEC(".maps");

struct hello_table {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct stream_key);
	__type(value, struct hello);
} model_hellos __weak SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, SIZED_AT_LOAD);
	__type(key, struct pk_interface_key);
	__array(values, struct hello_table);
} hello_tables __weak SEC(".maps");

/* These are too large for such a table. A connection that loses its entry is reset. */
PK_MAP(frame_dns, LRU_HASH, __u64, struct dns_stream, SIZED_AT_LOAD, 0);

/* What new entries are copied from, as the stack is too small. */
union blank {
	struct stream stream;
	struct hello hello;
	struct dns_stream dns;
};

PK_MAP(blanks, ARRAY, __u32, union blank, 1, BPF_F_RDONLY_PROG);

static __always_inline void *add_blank(void *map, const void *key)
{
	union blank *blank = bpf_map_lookup_elem(&blanks, &(__u32){0});

	return blank && bpf_map_update_elem(map, key, blank, BPF_ANY) == 0
		       ? bpf_map_lookup_elem(map, key)
		       : NULL;
}

static __always_inline bool is_closed(const struct stream *stream)
{
	return stream->marks & STREAM_FIN_ACKED && stream->marks & STREAM_FIN_IN;
}

static long drop_if_idle(void *table, const struct stream_key *key, struct stream *stream,
			 __u64 *now)
{
	bool is_open = stream->marks & STREAM_OPEN && !is_closed(stream) &&
		       !(stream->flow.marks & FLOW_REFUSED);

	if ((__s64)(*now - stream->used_at) > (__s64)(is_open ? OPEN_IDLE : UNOPENED_IDLE))
		bpf_map_delete_elem(table, key);
	return 0;
}

static long drop_if_unused(void *hellos, const struct stream_key *key, struct hello *hello,
			   struct pk_interface_key *place)
{
	void *table = bpf_map_lookup_elem(&stream_tables, place);

	if (table && !bpf_map_lookup_elem(table, key))
		bpf_map_delete_elem(hellos, key);
	return 0;
}

/* Makes room in both tables, at most once a second. Returns whether it tried. */
__global int sweep_streams(struct pk_wire_interface *interface)
{
	__u64 now = bpf_ktime_get_coarse_ns();
	struct pk_interface_key place;
	void *table;

	if (!interface || now - interface->swept <= SECOND)
		return false;
	interface->swept = now;
	place = interface->key;
	table = bpf_map_lookup_elem(&stream_tables, &place);
	if (table)
		bpf_for_each_map_elem(table, drop_if_idle, &now, 0);
	table = bpf_map_lookup_elem(&hello_tables, &place);
	if (table)
		bpf_for_each_map_elem(table, drop_if_unused, &place, 0);
	return true;
}

/* In the place of any other with this key. NULL if there is no room. */
static __always_inline void *add_entry(void *table, struct pk_wire_interface *interface,
				       const struct stream_key *key)
{
	return add_blank(table, key) ?: sweep_streams(interface) ? add_blank(table, key) : NULL;
}

static __always_inline struct stream *add_stream(void *table, struct pk_wire_interface *interface,
						 const struct stream_key *key)
{
	struct stream *stream = add_entry(table, interface, key);

	if (stream)
		stream->used_at = bpf_ktime_get_coarse_ns();
	return stream;
}

static __always_inline struct hello *add_hello(struct pk_wire_interface *interface,
					       const struct stream_key *key)
{
	void *hellos = bpf_map_lookup_elem(&hello_tables, &interface->key);

	return hellos ? add_entry(hellos, interface, key) : NULL;
}

static __always_inline struct hello *find_hello(struct pk_wire_interface *interface,
						const struct stream_key *key)
{
	void *hellos = bpf_map_lookup_elem(&hello_tables, &interface->key);

	return hellos ? bpf_map_lookup_elem(hellos, key) : NULL;
}

static __always_inline void remove_hello(struct pk_wire_interface *interface,
					 const struct stream_key *key)
{
	void *hellos = bpf_map_lookup_elem(&hello_tables, &interface->key);

	if (hellos)
		bpf_map_delete_elem(hellos, key);
}

/* One from an earlier incarnation is none. */
static __always_inline struct stream *find_stream(void *table, const struct pk_slot *slot,
						  const struct stream_key *key)
{
	struct stream *stream = bpf_map_lookup_elem(table, key);
	__u64 now = bpf_ktime_get_coarse_ns();

	if (!stream || !stream->flow.marks || stream->flow.life != slot->life)
		return NULL;
	if (stream->used_at != now)
		stream->used_at = now;
	return stream;
}

static __always_inline void mark_stream(struct stream *stream, __u32 mark)
{
	if (!(stream->marks & mark))
		__sync_fetch_and_or(&stream->marks, mark);
}

static __always_inline void follow_outward(struct stream *stream, const struct packet *packet,
					   __u32 len)
{
	if (!packet->syn)
		mark_stream(stream, STREAM_BEGUN);
	if (packet->fin) {
		stream->fin_seq = bpf_ntohl(packet->seq) + len;
		mark_stream(stream, STREAM_FIN_OUT);
	}
}

static __always_inline void follow_inward(struct stream *stream, const struct packet *packet)
{
	if (packet->ack && (packet->syn || stream->flow.marks & FLOW_SERVER))
		mark_stream(stream, STREAM_OPEN);
	if (packet->fin)
		mark_stream(stream, STREAM_FIN_IN);
	if (stream->marks & STREAM_FIN_OUT && bpf_ntohl(packet->ack_seq) == stream->fin_seq + 1)
		mark_stream(stream, STREAM_FIN_ACKED);
}

/* Whether this segment, which has been followed, is the connection's last. */
static __always_inline bool ends_stream(const struct stream *stream, const struct packet *packet)
{
	return packet->rst || (!packet->fin && is_closed(stream));
}

/* What was read of its hello goes first: a hook that still holds the stream then lets nothing by.
 */
static __always_inline void remove_stream(void *table, struct pk_wire_interface *interface,
					  const struct stream_key *key, struct stream *stream)
{
	if (stream->flow.marks & FLOW_HELLO)
		remove_hello(interface, key);
	bpf_map_delete_elem(table, key);
}
