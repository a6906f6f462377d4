/*
 * Queries are judged as they leave, and replies are read as they arrive, before the socket has
 * them. So the gate knows an address before the program does, with or without a daemon.
 */
#pragma once

#include "bpf/lib/common.h"
#include "bpf/lib/dns_message.h"
#include "bpf/lib/flow.h"
#include "bpf/lib/packet.h"

#define DNS_WORK_PER_CPU 4
#define DNS_PENDING_FOR (60 * SECOND)

/* A query that really left, for one of the sandbox's resolvers. */
struct pending_key {
	__u64 socket;
	__u64 name;
	__u16 id;
	__u16 type;
	__u32 pad;
};

struct pending {
	__u64 sent;
	__u64 set;    /* 0 for a denied name, in observe mode: only a later policy can allow it */
	__u64 serial; /* of the policy that gave the set */
	__u32 pid;
	__u16 by_denied_alias;
	__u16 of_alias; /* the name is allowed only as that */
};

PK_MAP(queries, LRU_HASH, struct pending_key, struct pending, SIZED_AT_LOAD, 0);

/*
 * A balancer at the socket, such as Cilium's, sends a query to one of the resolver's backends, and
 * the reply comes from there. These are the addresses that each socket's queries went to.
 */
PK_MAP(backends, LRU_HASH, struct caller_key, __u8, SIZED_AT_LOAD, 0);

/* If it was ever pointed anywhere else, a packet's address may be one that the sandbox chose. */
static __always_inline bool asks_only_resolvers(const struct flow *flow)
{
	return (flow->marks & (FLOW_RESOLVER | FLOW_VETTED | FLOW_TAINTED | FLOW_OTHER_DNS |
			       FLOW_TRANSLATED)) == (FLOW_RESOLVER | FLOW_TRANSLATED);
}

/* For a packet of a socket that is marked as bound for a DNS server. */
__global int note_backend(struct __sk_buff *skb, struct flow *flow, struct packet *packet)
{
	struct caller_key key = {.socket = bpf_get_socket_cookie(skb)};

	if (!flow || !packet || same_peer(&flow->dest, &packet->dest))
		return 0;
	key.peer = packet->dest;
	bpf_map_update_elem(&backends, &key, &(__u8){true}, BPF_ANY);
	__sync_fetch_and_or(&flow->marks, FLOW_TRANSLATED);
	return 0;
}

__global int is_from_backend(struct __sk_buff *skb, struct flow *flow, struct packet *packet)
{
	struct caller_key key = {.socket = bpf_get_socket_cookie(skb)};

	if (!flow || !packet || !asks_only_resolvers(flow))
		return false;
	key.peer = packet->source;
	return bpf_map_lookup_elem(&backends, &key) != NULL;
}

/* A name that an allowed one is an alias of may be looked up in its place. */
struct alias_key {
	__u64 life;
	__u64 name;
};

struct alias {
	__u64 expires;
	struct pk_text_key origin; /* the allowed name, as a key of `names` */
};

/* A resolver that follows an alias by itself does so at once, even if the TTL is 0. */
#define ALIAS_GRACE 2

PK_MAP(aliases, LRU_HASH, struct alias_key, struct alias, SIZED_AT_LOAD, 0);

struct dns_work {
	__u32 busy;
	__u32 slot;
	__u64 socket;
	__u32 pid;
	__u32 tools;
	__u32 cut;	/* the message was longer than `message` holds */
	__u32 granting; /* the second pass over the answers */
	__u32 malformed;
	__u32 index;
	__u64 wanted; /* the hash of the name that the chain of aliases has led to */
	struct pending_key question;
	struct pending pending;
	struct pk_wire_name access;
	struct pk_text_key key;
	struct alias asked; /* the name that a reply is about, and how long its aliases last */
	struct pk_grant no_grant; /* all 0, but for its slot */
	struct pk_dns_record record;
	struct dns_message message;
};

/* These hooks can be preempted or interrupted by themselves, so one for each CPU is not enough. */
PK_MAP(dns_work, PERCPU_ARRAY, __u32, struct dns_work, DNS_WORK_PER_CPU, 0);

__global int dns_work_reserve(void)
{
	for (__u32 i = 0; i < DNS_WORK_PER_CPU; i++) {
		__u32 index = i;
		struct dns_work *work = bpf_map_lookup_elem(&dns_work, &index);

		if (work && !__sync_lock_test_and_set(&work->busy, true))
			return (int)i;
	}
	return -EBUSY;
}

/* `inside` is the sandbox's end of the packet. */
static __always_inline struct dns_work *dns_work_get(struct __sk_buff *skb, struct pk_slot *slot,
						     const struct packet *packet,
						     const struct pk_peer *inside)
{
	struct sock *sk = (struct sock *)address_of(skb->sk);
	__u32 index = (__u32)dns_work_reserve();
	struct dns_work *work = bpf_map_lookup_elem(&dns_work, &index);

	if (!work) {
		count_loss(slot);
		return NULL;
	}
	if (packet->is_frame) {
		work->record.query.netns = 0;
		work->socket = socket_at_port(slot, inside);
	} else {
		work->record.query.netns = BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum);
		work->socket = bpf_get_socket_cookie(skb);
	}
	work->index = index;
	work->slot = slot->index;
	work->cut = false;
	return work;
}

static __always_inline void dns_work_put(struct dns_work *work)
{
	__sync_lock_test_and_set(&work->busy, false);
}

/* `most` is a power of two. Linux 6.1 cannot tell from a test that a size is not 0. */
static __always_inline long load_bytes(struct __sk_buff *skb, __u32 offset, void *to, __u64 size,
				       __u32 most)
{
	if (!size)
		return -EINVAL;
	return bpf_skb_load_bytes(skb, offset, to, (__u32)WITHIN(size - 1, most) + 1);
}

static __always_inline void dns_load(struct __sk_buff *skb, struct dns_work *work, __u32 offset,
				     __u32 len)
{
	__u64 size = AT_MOST(len, DNS_MESSAGE_MAX);

	work->cut = len > DNS_MESSAGE_MAX;
	work->message.len = (__u32)size;
	if (load_bytes(skb, offset, work->message.bytes, size, DNS_MESSAGE_MAX) < 0)
		work->message.len = 0;
}

static long reverse_step(__u32 i, struct dns_work **context)
{
	struct dns_work *work = *context;
	struct dns_name *name = &work->message.name;

	work->key.text[AT_MOST(i, DNS_NAME_TEXT_MAX)] =
		dns_lower(name->text[WITHIN(name->len - 1 - i, PK_TEXT_MAX)]);
	return 0;
}

/* What the policy says of the name just read. Backwards, a wildcard is a prefix. */
__global int judge_name(__u32 work_index)
{
	struct dns_work *work = bpf_map_lookup_elem(&dns_work, &work_index);
	struct pk_slot *slot = work ? slot_at(work->slot) : NULL;
	struct dns_work *context = work;
	struct pk_wire_name *found;
	__u64 len;

	if (!slot)
		return 0;
	len = AT_MOST(work->message.name.len, DNS_NAME_TEXT_MAX);
	bpf_loop((__u32)len, reverse_step, &context, 0);
	work->key.text[len] = '\0';
	work->key.policy = (__u16)slot->policy;
	work->key.bits = (__u32)(sizeof(work->key.policy) + len + 1) * 8;
	found = bpf_map_lookup_elem(&names, &work->key);
	work->access = found ? *found : (struct pk_wire_name){};
	return 0;
}

/* If the question is for an alias's target, takes the allowed name for it. Returns whether so. */
__global int judge_as_alias(__u32 work_index, __u32 if_current)
{
	struct dns_work *work = bpf_map_lookup_elem(&dns_work, &work_index);
	struct pk_slot *slot = work ? slot_at(work->slot) : NULL;
	struct pk_wire_name *found;
	struct alias_key key;
	struct alias *alias;

	if (!slot)
		return false;
	key = (struct alias_key){slot->life, work->question.name};
	alias = bpf_map_lookup_elem(&aliases, &key);
	if (!alias || (if_current && alias->expires < bpf_ktime_get_ns()))
		return false;
	bpf_probe_read_kernel(&work->key, sizeof(work->key), &alias->origin);
	work->key.policy = (__u16)slot->policy;
	found = bpf_map_lookup_elem(&names, &work->key);
	if (!found)
		return false;
	work->access = *found;
	bpf_probe_read_kernel_str(work->record.origin, sizeof(work->key.text), work->key.text);
	return true;
}

__global int note_alias(__u32 work_index)
{
	struct dns_work *work = bpf_map_lookup_elem(&dns_work, &work_index);
	struct pk_slot *slot = work ? slot_at(work->slot) : NULL;
	struct alias_key key;
	__u64 expires;

	if (!slot)
		return 0;
	key = (struct alias_key){slot->life, work->wanted};
	expires = bpf_ktime_get_ns() +
		  (PK_TTL_BELIEVED(work->message.record.ttl) + ALIAS_GRACE) * SECOND;
	work->asked.expires = min(work->asked.expires, expires);
	bpf_map_update_elem(&aliases, &key, &work->asked, BPF_ANY);
	return 0;
}

static __always_inline void keep_question(struct dns_work *work)
{
	struct dns_message *message = &work->message;

	work->record.origin[0] = '\0';
	work->question = (struct pending_key){.socket = work->socket,
					      .name = message->name.hash,
					      .id = dns_u16(message, 0),
					      .type = message->record.type};
	bpf_probe_read_kernel(work->record.name, PK_TEXT_MAX, message->name.text);
}

__global int dns_expect_reply(struct dns_work *work, __u64 set, __u64 serial)
{
	struct pending pending = {.sent = bpf_ktime_get_ns(), .set = set, .serial = serial};
	struct pending_key key;

	if (!work)
		return 0;
	key = work->question;
	pending.pid = work->pid;
	pending.of_alias = work->record.origin[0] != '\0';
	return (int)bpf_map_update_elem(&queries, &key, &pending, BPF_ANY);
}

/* The high bit asks for the drop to be kept from the sender. */
enum {
	DROP,
	PASS,
	DROP_QUIETLY
};

/* Judges the query in `work`, bound for `resolver`, and returns what to do with its packet. */
__global int dns_query(struct pk_slot *slot, struct dns_work *work, struct packet *packet,
		       struct pk_peer *resolver)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_fact *fact;
	__u32 flags = PK_F_DENIED;
	bool well_formed, reported;

	if (!policy || !work || !packet || !resolver)
		return DROP;
	well_formed = dns_is_query(&work->message);
	keep_question(work);
	judge_name(work->index);
	if (well_formed)
		flags = pk_decide_name(work->access.access, work->tools & policy->binds_network);
	if (well_formed && pk_is_merely_unlisted(flags) && judge_as_alias(work->index, true)) {
		if (pk_decide_name(work->access.access, work->tools & policy->binds_network))
			work->record.origin[0] = '\0';
		else
			flags = 0;
	}
	if (flags) {
		__sync_fetch_and_add(&slot->denials, 1);
		flags |= policy->observe ? 0 : PK_F_PREVENTED;
	}

	fact = &work->record.head.fact;
	*fact = (struct pk_fact){
		.kind = PK_EVENT_LOOKUP, .flags = flags, .count = 1, .pid = work->pid};
	/* Anything else that is sent to a DNS server is just a denied attempt to reach it. */
	if (!well_formed)
		fact->kind = PK_EVENT_CONNECT;
	fact->net.peer = *resolver;
	fact->net.protocol = packet->protocol;
	work->record.query.source = packet->source;
	work->record.query.dest = packet->dest;
	work->record.query.seq = packet->seq;
	work->record.query.ack_seq = packet->ack_seq;
	work->record.query.id = bpf_htons(work->question.id);
	work->record.query.flags = bpf_htons(dns_u16(&work->message, 2));
	work->record.query.type = bpf_htons(work->question.type);
	work->record.query.class = bpf_htons(work->message.record.class);
	reported = report_long(slot, &work->record.head, sizeof(work->record));

	/* Userspace answers a socket's denied query. If it cannot, the send fails instead. */
	if (flags & PK_F_PREVENTED || slot->contained)
		return well_formed && (packet->is_frame || (reported && shared.monitor))
			       ? DROP_QUIETLY
			       : DROP;

	if (well_formed)
		dns_expect_reply(work, flags ? 0 : work->access.set, policy->serial);
	return PASS;
}

__global int place_answer(struct pk_grant *grant, struct dns_work *work, __u32 ttl)
{
	__u64 now = bpf_ktime_get_ns();
	__u64 place;

	if (!grant || !work)
		return 0;
	place = WITHIN(pk_grant_place(grant, work->question.name, work->pending.set, now),
		       PK_GRANT_SETS);
	pk_grant_put(grant, place, work->question.name, work->pending.set,
		     now + PK_GRANT_SECONDS(ttl) * SECOND);
	grant->serials[place] = work->pending.serial;
	__sync_fetch_and_or(&grant->fresh, 1U << place);
	return (int)place;
}

/* Opens an address to the ports of the name that was asked for, for the TTL and the grace. */
static __always_inline void grant(struct pk_slot *slot, struct dns_work *work, struct pk_peer *peer,
				  __u32 ttl)
{
	struct grant_place place;
	struct pk_grant *entry = grant_of(slot, peer, &place.grant);

	if (!entry && slot->grants < PK_GRANTS_MAX) {
		work->no_grant.slot = slot->index;
		if (bpf_map_update_elem(&grants, &place.grant, &work->no_grant, BPF_NOEXIST) == 0)
			__sync_fetch_and_add(&slot->grants, 1);
		entry = bpf_map_lookup_elem(&grants, &place.grant);
	}
	if (!entry) {
		count_loss(slot);
		return;
	}
	place.index = (__u32)place_answer(entry, work, ttl);
	if ((settings.reloads || settings.server_names) &&
	    bpf_map_update_elem(&grant_names, &place, &work->asked.origin, BPF_ANY)) {
		bpf_map_delete_elem(&grant_names, &place);
		count_loss(slot);
	}
}

__global int dns_take_address(__u32 work_index)
{
	struct dns_work *work = bpf_map_lookup_elem(&dns_work, &work_index);
	struct pk_slot *slot = work ? slot_at(work->slot) : NULL;
	struct dns_record *record;
	struct pk_fact *fact;
	const __u8 *data;

	if (!slot)
		return 0;
	record = &work->message.record;
	data = &work->message.bytes[WITHIN(record->data, DNS_MESSAGE_MAX)];
	fact = &work->record.head.fact;
	*fact = (struct pk_fact){.kind = PK_EVENT_ANSWER, .count = 1, .pid = work->pending.pid};
	fact->net.detail = record->ttl;
	if (record->type == DNS_TYPE_A)
		peer_set_v4(&fact->net.peer, bpf_htonl(dns_u32(&work->message, record->data)));
	else
		bpf_probe_read_kernel(fact->net.peer.addr, sizeof(fact->net.peer.addr), data);

	/* Metadata addresses and network.deny outrank a grant, when it comes to be used. */
	if (!work->pending.by_denied_alias && (work->pending.set || settings.reloads))
		grant(slot, work, &fact->net.peer, record->ttl);
	/* No tripwire is on answers, and the stack has no room to ask. */
	send_long(slot, &work->record.head, sizeof(work->record),
		  ration(slot, fact, sizeof(work->record)));
	return 0;
}

/* Follows the chain of aliases from the question. A record for any other name is passed over. */
static __always_inline bool dns_take_record(struct dns_work *work)
{
	struct dns_message *message = &work->message;
	bool on_chain;

	if (!dns_read_record(message)) {
		work->malformed = !work->cut;
		return false;
	}
	on_chain = message->name.hash == work->wanted;

	if (message->record.type == DNS_TYPE_CNAME) {
		work->malformed = !dns_read_alias(message);
		if (work->malformed || !on_chain)
			return !work->malformed;
		work->wanted = message->name.hash;
		judge_name(work->index);
		if (work->access.access.flags & PK_F_LISTED)
			work->pending.by_denied_alias = true;
		if (work->granting && work->pending.set && !work->pending.by_denied_alias)
			note_alias(work->index);
	} else if (message->record.type == DNS_TYPE_A || message->record.type == DNS_TYPE_AAAA) {
		if (on_chain && work->granting)
			dns_take_address(work->index);
	}
	return true;
}

static long answer_step(__u32 i, struct dns_work **context)
{
	return !dns_take_record(*context);
}

/* The first pass only checks, so that a message that goes wrong half way opens nothing. */
__global int dns_reply(struct dns_work *work)
{
	struct dns_work *context = work;
	struct pending *pending;
	struct pending_key key;
	__u32 answers;
	__u16 flags;

	if (!work || !dns_read_question(&work->message))
		return 0;
	keep_question(work);
	key = work->question;
	flags = dns_u16(&work->message, 2);
	pending = bpf_map_lookup_elem(&queries, &key);
	if (!pending || !(flags & DNS_FLAG_REPLY) || flags & DNS_RCODE_MASK ||
	    bpf_ktime_get_ns() - pending->sent > DNS_PENDING_FOR)
		return 0;
	work->pending = *pending;
	if (!work->pending.of_alias || !judge_as_alias(work->index, false))
		judge_name(work->index);
	bpf_probe_read_kernel(&work->asked.origin, sizeof(work->asked.origin), &work->key);
	work->asked.expires = ~0ULL;
	work->malformed = false;
	answers = work->message.cursor;

	for (__u32 pass = 0; pass < 2 && !work->malformed; pass++) {
		work->granting = pass;
		work->wanted = key.name;
		work->message.cursor = answers;
		bpf_loop(dns_u16(&work->message, 6), answer_step, &context, 0);
	}
	if (!work->malformed)
		bpf_map_delete_elem(&queries, &key);
	return 0;
}

__global int dns_datagram_out(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet,
			      struct pk_peer *resolver, __u32 pid)
{
	struct dns_work *work;
	int verdict;

	if (!slot || !packet)
		return DROP;
	work = dns_work_get(skb, slot, packet, &packet->source);
	if (!work)
		return DROP;
	work->pid = pid;
	work->tools = tools_of(slot, pid);
	/* With UDP_SEGMENT, one packet here is many on the wire. */
	dns_load(skb, work, packet->payload, skb->gso_size ? 0 : payload_len(skb, packet));
	verdict = dns_query(slot, work, packet, resolver);
	dns_work_put(work);
	return verdict;
}

__global int dns_datagram_in(struct __sk_buff *skb, struct pk_slot *slot, struct packet *packet)
{
	struct dns_work *work;

	if (!slot || !packet)
		return DROP;
	work = dns_work_get(skb, slot, packet, &packet->dest);
	if (!work)
		return DROP;
	dns_load(skb, work, packet->payload, payload_len(skb, packet));
	dns_reply(work);
	dns_work_put(work);
	return PASS;
}
