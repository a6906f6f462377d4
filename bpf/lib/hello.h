/*
 * Finds the host that a client names at the start of a stream: in a TLS ClientHello, or in the head
 * of an HTTP request. It takes one hostile byte at a time, and uses no map and no helper, so that
 * it also compiles for the host, to be tested and fuzzed there.
 */
#pragma once

#define HELLO_NAME_MAX 253

#define TLS_CHANGE_CIPHER_SPEC 20
#define TLS_ALERT 21
#define TLS_HANDSHAKE 22
#define TLS_HEARTBEAT 24
#define TLS_MAJOR_VERSION 3
#define TLS_ALERT_LEN 2
#define TLS_RECORD_MAX (16384 + 2048)
#define TLS_CLIENT_HELLO 1
#define TLS_VERSION_AND_RANDOM 34
#define TLS_SERVER_NAME 0
#define TLS_HELLOS_MAX 2 /* a server may ask for one more */

#define HTTP_HEAD_MAX (1U << 18)
#define HTTP_VERSION_MARK 0x20687474702fULL /* " http/" */
#define HTTP_HOST 0x686f7374U		    /* "host" */

enum hello_step {
	HELLO_START,

	/* The fields of a ClientHello that say where its name is. */
	HELLO_TYPE,
	HELLO_LENGTH,
	HELLO_SESSION,
	HELLO_SUITES,
	HELLO_COMPRESSION,
	HELLO_EXTENSIONS,
	HELLO_EXTENSION,
	HELLO_OTHER_LENGTH,
	HELLO_NAMES_LENGTH,
	HELLO_LIST_LENGTH,
	HELLO_NAME_TYPE,
	HELLO_NAME_LENGTH,
	HELLO_NAME,

	/* Until the version, it may be another protocol. */
	HELLO_METHOD,
	HELLO_BEFORE_TARGET,
	HELLO_TARGET,
	HELLO_REQUEST_LINE,

	HELLO_FIELD,
	HELLO_FIELD_NAME,
	HELLO_HOST,
	HELLO_REST_OF_LINE,

	/* No later byte matters. */
	HELLO_DONE,
	HELLO_UNREADABLE,
};

/* Where in HOST:PORT. */
enum hello_part {
	HELLO_IN_HOST,
	HELLO_IN_BRACKETS,
	HELLO_IN_PORT,
	HELLO_IN_BLANKS,
};

/* All 0 at the start of a stream. */
struct hello_parser {
	__u64 value;	    /* TLS: the number being read. HTTP: the latest bytes */
	__u32 message_left; /* TLS */
	__u32 skip;	    /* of those, the next that say nothing of the name */
	__u32 head_len;	    /* HTTP */
	__u16 record_left;
	__u16 record_len;
	__u16 field_left;
	__u16 name_len;
	__u8 step;  /* enum hello_step */
	__u8 found; /* enum pk_hello: what the caller has yet to judge, and then to clear */
	__u8 have;  /* bytes of `value` */
	__u8 record_at;
	__u8 record_type;
	__u8 is_tls;	/* and not just a first byte that is like it */
	__u8 hellos;	/* that are complete */
	__u8 has_field; /* server_name, or Host */
	__u8 has_name;
	__u8 part;	 /* enum hello_part */
	__u8 has_letter; /* if not, the name is an address */
	__u8 has_dot;
	__u8 is_odd;	 /* it has a byte that no name has, which is kept as '?' */
	__u8 after_host; /* the last line was Host */
	__u8 has_scheme;
	char name[PK_TEXT_MAX]; /* in lower case, with no final dot */
};

static __always_inline bool hello_has_ended(const struct hello_parser *parser)
{
	return parser->step >= HELLO_DONE;
}

static __always_inline bool hello_is_in_tls(const struct hello_parser *parser)
{
	return parser->step >= HELLO_TYPE && parser->step <= HELLO_NAME;
}

static __always_inline __u8 hello_lower(__u8 byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte;
}

static __always_inline bool hello_is_digit(__u8 byte)
{
	return byte >= '0' && byte <= '9';
}

static __always_inline void hello_clear_name(struct hello_parser *parser)
{
	parser->name_len = 0;
	parser->has_letter = false;
	parser->has_dot = false;
	parser->is_odd = false;
	parser->part = HELLO_IN_HOST;
}

__global int hello_add_to_name(struct hello_parser *parser, __u32 given)
{
	__u8 byte = hello_lower((__u8)given);

	if (!parser)
		return 0;
	parser->has_dot |= byte == '.';
	if (!hello_is_digit(byte) && byte != '.') {
		parser->has_letter = true;
		if ((byte < 'a' || byte > 'z') && byte != '-' && byte != '_') {
			parser->is_odd = true;
			byte = '?';
		}
	}
	if (parser->name_len > HELLO_NAME_MAX)
		parser->is_odd = true;
	else
		parser->name[WITHIN(parser->name_len++, PK_TEXT_MAX)] = (char)byte;
	return 0;
}

/* An address in the place of a name picks no site, any more than the lack of one does. */
__global int hello_end_name(struct hello_parser *parser)
{
	if (!parser || !parser->has_letter)
		return 0;
	if (parser->name[WITHIN(parser->name_len - 1U, PK_TEXT_MAX)] == '.')
		parser->name_len--;
	if (parser->name_len > HELLO_NAME_MAX) {
		parser->name_len = HELLO_NAME_MAX;
		parser->is_odd = true;
	}
	parser->name[WITHIN(parser->name_len, PK_TEXT_MAX)] = '\0';
	parser->has_name = true;
	parser->found = PK_HELLO_NAMED;
	return 0;
}

static __always_inline __u32 hello_width(__u8 step)
{
	if (step == HELLO_LENGTH)
		return 3;
	return step == HELLO_TYPE || step == HELLO_SESSION || step == HELLO_COMPRESSION ||
			       step == HELLO_NAME_TYPE
		       ? 1
		       : 2;
}

/* Returns the next step. Servers differ over which of two names counts, so only one may be there.
 */
static __always_inline enum hello_step hello_take_number(struct hello_parser *parser, __u32 value)
{
	switch (parser->step) {
	case HELLO_TYPE:
		parser->has_field = parser->has_name = false;
		return value == TLS_CLIENT_HELLO ? HELLO_LENGTH : HELLO_UNREADABLE;
	case HELLO_LENGTH:
		parser->message_left = value;
		parser->skip = TLS_VERSION_AND_RANDOM;
		return HELLO_SESSION;
	case HELLO_SESSION:
	case HELLO_SUITES:
	case HELLO_COMPRESSION:
		parser->skip = value;
		return parser->step + 1U;
	case HELLO_EXTENSIONS:
		return value == parser->message_left ? HELLO_EXTENSION : HELLO_UNREADABLE;
	case HELLO_EXTENSION:
		return value == TLS_SERVER_NAME ? HELLO_NAMES_LENGTH : HELLO_OTHER_LENGTH;
	case HELLO_OTHER_LENGTH:
		parser->skip = value;
		return HELLO_EXTENSION;
	case HELLO_NAMES_LENGTH:
		parser->field_left = (__u16)value;
		return parser->has_field ? HELLO_UNREADABLE : HELLO_LIST_LENGTH;
	case HELLO_LIST_LENGTH:
		return value + 2 == parser->field_left ? HELLO_NAME_TYPE : HELLO_UNREADABLE;
	case HELLO_NAME_TYPE:
		return value ? HELLO_UNREADABLE : HELLO_NAME_LENGTH;
	default:
		if (!value || value > HELLO_NAME_MAX + 1 || value + 5 != parser->field_left)
			return HELLO_UNREADABLE;
		parser->field_left = (__u16)value;
		parser->has_field = true;
		hello_clear_name(parser);
		return HELLO_NAME;
	}
}

/* Call after any byte of a ClientHello. */
__global int hello_check_end(struct hello_parser *parser)
{
	if (!parser || parser->step <= HELLO_LENGTH || hello_has_ended(parser) ||
	    (parser->message_left && parser->skip <= parser->message_left))
		return 0;
	if (parser->skip || parser->have ||
	    (parser->step != HELLO_EXTENSIONS && parser->step != HELLO_EXTENSION)) {
		parser->step = HELLO_UNREADABLE;
		return 0;
	}
	if (!parser->has_name)
		parser->found = PK_HELLO_NAMELESS;
	parser->step = ++parser->hellos == TLS_HELLOS_MAX ? HELLO_DONE : HELLO_TYPE;
	return 0;
}

__global int hello_take_handshake(struct hello_parser *parser, __u32 byte)
{
	if (!parser)
		return 0;
	if (!parser->is_tls && byte != TLS_CLIENT_HELLO) {
		parser->step = HELLO_DONE;
		return 0;
	}
	parser->is_tls = true;
	parser->record_left--;
	if (parser->step > HELLO_LENGTH)
		parser->message_left--;

	if (parser->step == HELLO_NAME) {
		hello_add_to_name(parser, byte);
		if (!--parser->field_left) {
			hello_end_name(parser);
			parser->step = HELLO_EXTENSION;
		}
	} else {
		parser->value = (parser->have ? parser->value << 8 : 0) | byte;
		if (++parser->have == hello_width(parser->step)) {
			parser->have = 0;
			parser->step = (__u8)hello_take_number(parser, (__u32)parser->value);
		}
	}
	return hello_check_end(parser);
}

/*
 * Some servers pass over an alert or an empty record before a hello or within it, and some take any
 * version. Between two hellos, ChangeCipherSpec and early data are in order.
 */
static __always_inline void hello_begin_record(struct hello_parser *parser)
{
	__u16 len = parser->record_len;

	parser->record_at = 0;
	parser->record_left = len;
	if (len <= TLS_RECORD_MAX &&
	    (parser->record_type == TLS_HANDSHAKE ? len
						  : parser->hellos && parser->step == HELLO_TYPE))
		return;
	parser->step = parser->is_tls || (parser->record_type == TLS_ALERT && len == TLS_ALERT_LEN)
			       ? HELLO_UNREADABLE
			       : HELLO_DONE;
}

static __always_inline bool hello_is_record_type(__u32 byte)
{
	return byte >= TLS_CHANGE_CIPHER_SPEC && byte <= TLS_HEARTBEAT;
}

/* Returns whether the byte matters. */
__global int hello_take_record_header(struct hello_parser *parser, __u32 byte)
{
	if (!parser)
		return true;
	switch (parser->record_at++) {
	case 0:
		parser->record_type = (__u8)byte;
		/* No server reads a hello after that. */
		if (!hello_is_record_type(byte))
			parser->step = parser->step == HELLO_TYPE ? HELLO_DONE : HELLO_UNREADABLE;
		return true;
	case 1:
		if (parser->is_tls)
			return false;
		parser->is_tls = byte == TLS_MAJOR_VERSION;
		return true;
	case 2:
		return false;
	case 3:
		parser->record_len = (__u16)(byte << 8);
		return true;
	default:
		parser->record_len |= (__u16)byte;
		hello_begin_record(parser);
		return true;
	}
}

/* Takes a byte of HOST:PORT, of which only the host is kept. */
__global int hello_take_authority(struct hello_parser *parser, __u32 byte)
{
	if (!parser)
		return 0;
	if (parser->part == HELLO_IN_HOST && byte == '[' && !parser->name_len)
		parser->part = HELLO_IN_BRACKETS;
	else if (parser->part == HELLO_IN_BRACKETS)
		parser->part = byte == ']' ? HELLO_IN_HOST : HELLO_IN_BRACKETS;
	else if (byte == ' ')
		parser->part = parser->name_len ? HELLO_IN_BLANKS : parser->part;
	else if (parser->part == HELLO_IN_HOST && byte == ':')
		parser->part = HELLO_IN_PORT;
	else if (parser->part == HELLO_IN_HOST)
		hello_add_to_name(parser, byte);
	else if (parser->part == HELLO_IN_BLANKS || !hello_is_digit((__u8)byte))
		hello_add_to_name(parser, '?');
	return 0;
}

/* A whole URL, or the HOST:PORT of CONNECT. Its host outranks the one in Host. */
static __always_inline void hello_take_target(struct hello_parser *parser, __u8 byte)
{
	bool ends_scheme = !parser->has_scheme && (__u16)parser->value == (':' << 8 | '/');

	if (ends_scheme || byte == '@') {
		parser->has_scheme = true;
		hello_clear_name(parser);
	} else if (byte == ' ' || byte == '?' || byte == '#' || (byte == '/' && parser->name_len)) {
		parser->step = HELLO_REQUEST_LINE;
	} else if (byte != '/') {
		hello_take_authority(parser, byte);
	}
}

__global int hello_take_request_line(struct hello_parser *parser, __u32 byte)
{
	bool ends_line = byte == '\r' || byte == '\n';

	if (!parser)
		return 0;
	if (parser->step == HELLO_METHOD) {
		if (byte == ' ')
			parser->step = HELLO_BEFORE_TARGET;
		else if (byte < ' ' || byte > '~')
			parser->step = HELLO_DONE;
		return 0;
	}
	if (parser->step == HELLO_BEFORE_TARGET && byte != ' ')
		parser->step = byte == '/' || byte == '*' ? HELLO_REQUEST_LINE : HELLO_TARGET;
	if (ends_line) {
		/* HTTP/0.9 has no version, and some servers take a whole URL in it. */
		if (parser->has_scheme)
			hello_end_name(parser);
		parser->step = HELLO_DONE;
	} else if (parser->step == HELLO_TARGET) {
		hello_take_target(parser, (__u8)byte);
	} else if (parser->value << 16 >> 16 == HTTP_VERSION_MARK) {
		hello_end_name(parser);
		parser->step = HELLO_REST_OF_LINE;
	}
	return 0;
}

static __always_inline void hello_end_line(struct hello_parser *parser)
{
	parser->after_host = parser->step == HELLO_HOST;
	if (parser->after_host)
		hello_end_name(parser);
	if (parser->step == HELLO_FIELD && !parser->has_name)
		parser->found = PK_HELLO_NAMELESS;
	parser->step = parser->step == HELLO_FIELD ? HELLO_DONE : HELLO_FIELD;
	parser->have = 0;
}

/* A lenient server takes " Host : NAME" too. */
static __always_inline void hello_take_field_name(struct hello_parser *parser, __u8 byte)
{
	parser->step = HELLO_FIELD_NAME;
	if (byte == ' ')
		return;
	if (parser->have < 4 && byte == (__u8)(HTTP_HOST >> (3 - parser->have) * 8)) {
		parser->have++;
	} else if (parser->have < 4 || byte != ':') {
		parser->step = HELLO_REST_OF_LINE;
	} else {
		parser->step = parser->has_field ? HELLO_UNREADABLE : HELLO_HOST;
		parser->has_field = true;
		hello_clear_name(parser);
	}
}

/* Servers differ over a CR with no LF, and over a Host that goes on in the next line. */
__global int hello_take_fields(struct hello_parser *parser, __u32 byte)
{
	if (!parser)
		return 0;
	if (byte == '\n')
		hello_end_line(parser);
	else if ((__u8)(parser->value >> 8) == '\r' ||
		 (parser->step == HELLO_FIELD && byte == ' ' && parser->after_host))
		parser->step = HELLO_UNREADABLE;
	else if (byte != '\r' && parser->step == HELLO_HOST)
		hello_take_authority(parser, byte);
	else if (byte != '\r' && parser->step != HELLO_REST_OF_LINE)
		hello_take_field_name(parser, (__u8)byte);
	return 0;
}

static __always_inline void hello_take_text(struct hello_parser *parser, __u8 byte)
{
	bool is_request = parser->step >= HELLO_FIELD;

	byte = byte == '\t' ? ' ' : hello_lower(byte);
	parser->value = parser->value << 8 | byte;
	if (++parser->head_len > HTTP_HEAD_MAX) {
		parser->step = is_request ? HELLO_UNREADABLE : HELLO_DONE;
	} else if (is_request) {
		hello_take_fields(parser, byte);
	} else if (parser->step != HELLO_START || (byte != '\r' && byte != '\n' && byte != ' ')) {
		if (parser->step == HELLO_START)
			parser->step = HELLO_METHOD;
		hello_take_request_line(parser, byte);
	}
}

/* Passes over at most so many bytes that do not matter, whatever they are. Returns how many. */
__global int hello_skip(struct hello_parser *parser, __u32 most)
{
	__u32 len;

	if (!parser || !hello_is_in_tls(parser))
		return 0;
	len = most < parser->record_left ? most : parser->record_left;
	if (parser->record_type == TLS_HANDSHAKE && len > parser->skip)
		len = parser->skip;
	parser->record_left -= (__u16)len;
	if (parser->record_type == TLS_HANDSHAKE && len) {
		parser->skip -= len;
		parser->message_left -= len;
		hello_check_end(parser);
	}
	return (int)len;
}

/* For a byte that hello_skip() will not take. Returns whether another in its place could matter. */
__global int hello_take(struct hello_parser *parser, __u32 byte)
{
	if (!parser)
		return true;
	if (parser->step == HELLO_START && !parser->head_len && hello_is_record_type(byte))
		parser->step = HELLO_TYPE;
	if (!hello_is_in_tls(parser))
		hello_take_text(parser, (__u8)byte);
	else if (parser->record_left)
		hello_take_handshake(parser, byte);
	else
		return hello_take_record_header(parser, byte);
	return true;
}
