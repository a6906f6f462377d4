/*
 * Reads DNS messages, which are hostile input. This uses no map and no helper but bpf_loop(), so
 * that it also compiles for the host, to be tested and fuzzed there.
 */
#pragma once

#define DNS_MESSAGE_MAX 4096
#define DNS_QUERY_MAX 512
#define DNS_HEADER_LEN 12
#define DNS_NAME_TEXT_MAX 253
#define DNS_NAME_STEPS_MAX 384 /* every byte of the longest name, and a pointer for each label */

#define DNS_FLAG_REPLY 0x8000
#define DNS_OPCODE_MASK 0x7800
#define DNS_RCODE_MASK 0x000f
#define DNS_TYPE_A 1
#define DNS_TYPE_CNAME 5
#define DNS_TYPE_AAAA 28
#define DNS_TYPE_OPT 41
#define DNS_CLASS_IN 1

#define FNV_BASIS 0xcbf29ce484222325ULL
#define FNV_PRIME 0x100000001b3ULL

struct dns_name {
	__u64 hash; /* of the text, in lower case */
	__u32 len;
	__u32 end; /* the offset of what follows it in the message */
	__u32 cursor;
	__u8 label_left;
	__u8 complete;
	__u16 pad;
	char text[PK_TEXT_MAX]; /* a dot or an unprintable byte within a label becomes '?' */
};

/* One resource record. Its owner is left in `name`. */
struct dns_record {
	__u32 ttl;
	__u32 data; /* its offset */
	__u16 data_len;
	__u16 type;
	__u16 class;
	__u16 pad;
};

struct dns_message {
	__u32 len;
	__u32 cursor;
	struct dns_name name;
	struct dns_record record;
	__u8 bytes[DNS_MESSAGE_MAX];
};

static __always_inline __u8 dns_u8(const struct dns_message *message, __u32 offset)
{
	return message->bytes[WITHIN(offset, DNS_MESSAGE_MAX)];
}

static __always_inline __u16 dns_u16(const struct dns_message *message, __u32 offset)
{
	return (__u16)(dns_u8(message, offset) << 8 | dns_u8(message, offset + 1));
}

static __always_inline __u32 dns_u32(const struct dns_message *message, __u32 offset)
{
	return (__u32)dns_u16(message, offset) << 16 | dns_u16(message, offset + 2);
}

static __always_inline char dns_lower(char c)
{
	return c >= 'A' && c <= 'Z' ? (char)(c + 'a' - 'A') : c;
}

static __always_inline long dns_name_add(struct dns_name *name, char c)
{
	if (name->len >= DNS_NAME_TEXT_MAX)
		return 1;
	name->text[WITHIN(name->len++, PK_TEXT_MAX)] = c;
	name->hash = (name->hash ^ (__u8)dns_lower(c)) * FNV_PRIME;
	return 0;
}

static long dns_name_step(__u32 step, struct dns_message **context)
{
	struct dns_message *message = *context;
	struct dns_name *name = &message->name;
	__u32 at = name->cursor++;
	__u8 byte = dns_u8(message, at);

	if (at >= message->len)
		return 1;
	if (name->label_left) {
		name->label_left--;
		return dns_name_add(name,
				    byte <= ' ' || byte > '~' || byte == '.' ? '?' : (char)byte);
	}
	if (byte >= 0xc0) {
		/* A pointer leads back, and never into the header. */
		name->cursor = dns_u16(message, at) & 0x3fffU;
		name->end = name->end ? name->end : at + 2;
		return at + 2 > message->len || name->cursor >= at || name->cursor < DNS_HEADER_LEN;
	}
	if (byte > 63)
		return 1;
	if (!byte) {
		name->end = name->end ? name->end : at + 1;
		name->complete = true;
		return 1;
	}
	name->label_left = byte;
	return name->len ? dns_name_add(name, '.') : 0;
}

__global int dns_read_name(struct dns_message *message, __u32 offset)
{
	struct dns_message *context = message;
	struct dns_name *name;

	if (!message)
		return false;
	name = &message->name;
	name->hash = FNV_BASIS;
	name->len = 0;
	name->end = 0;
	name->cursor = offset;
	name->label_left = 0;
	name->complete = false;
	bpf_loop(DNS_NAME_STEPS_MAX, dns_name_step, &context, 0);
	name->text[WITHIN(name->len, PK_TEXT_MAX)] = '\0';
	return name->complete;
}

/* Reads the one question of a standard query or its reply, into `name` and `record`. */
__global int dns_read_question(struct dns_message *message)
{
	__u32 end;

	if (!message || message->len < DNS_HEADER_LEN || dns_u16(message, 2) & DNS_OPCODE_MASK ||
	    dns_u16(message, 4) != 1 || !dns_read_name(message, DNS_HEADER_LEN))
		return false;
	end = message->name.end;
	message->record.type = dns_u16(message, end);
	message->record.class = dns_u16(message, end + 2);
	message->cursor = end + 4;
	/* The cursor stopped at the end, unless the name looped back on itself through a pointer.
	 */
	return message->name.cursor == end && message->cursor <= message->len;
}

/* Whether this is a question and nothing more, but for EDNS's one record, which the root owns. */
static __always_inline bool dns_is_query(struct dns_message *message)
{
	__u32 end;

	if (!dns_read_question(message) || message->len > DNS_QUERY_MAX ||
	    dns_u16(message, 2) & DNS_FLAG_REPLY || dns_u32(message, 6))
		return false;
	end = message->cursor;
	if (!dns_u16(message, 10))
		return end == message->len;
	return dns_u16(message, 10) == 1 && !dns_u8(message, end) &&
	       dns_u16(message, end + 1) == DNS_TYPE_OPT &&
	       end + 11 + dns_u16(message, end + 9) == message->len;
}

/* Reads the record at the cursor, and moves past it. */
__global int dns_read_record(struct dns_message *message)
{
	struct dns_record *record;
	__u32 at;

	if (!message || !dns_read_name(message, message->cursor))
		return false;
	record = &message->record;
	at = message->name.end;
	record->type = dns_u16(message, at);
	record->class = dns_u16(message, at + 2);
	record->ttl = dns_u32(message, at + 4);
	record->ttl = record->ttl >> 31 ? 0 : record->ttl;
	record->data_len = dns_u16(message, at + 8);
	record->data = at + 10;
	message->cursor = record->data + record->data_len;
	if (message->cursor > message->len)
		return false;

	if (record->class != DNS_CLASS_IN)
		record->type = 0;
	return !(record->type == DNS_TYPE_A && record->data_len != 4) &&
	       !(record->type == DNS_TYPE_AAAA && record->data_len != 16);
}

/* Reads the target of the CNAME just read into `name`. */
static __always_inline bool dns_read_alias(struct dns_message *message)
{
	return dns_read_name(message, message->record.data) && message->name.end == message->cursor;
}
