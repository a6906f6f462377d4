#include <cjson/cJSON.h>
#include <ctype.h>
#include <iconv.h>
#include <math.h>

#include "base/text.h"
#include "policy/doc.h"

#define EXACT_MAX (UINT64_C(1) << 53)
#define DIGITS "0123456789"

PK_DEFINE_CLEANUP(cJSON *, cJSON_Delete)

/* The text is UTF-8, and *end is a NUL. */
struct parser {
	struct pk_arena *arena;
	struct pk_error *error;
	const char *at;
	const char *end;
	struct pk_place place;
};

#define FAIL(p, ...) pk_doc_fail((p)->error, &(p)->place, __VA_ARGS__)

static int no_memory(struct parser *p)
{
	return pk_fail_errno(p->error, -ENOMEM, "cannot read %s", p->place.file);
}

static void advance(struct parser *p, size_t len)
{
	for (; len; len--, p->at++) {
		if (*p->at == '\n' || (*p->at == '\r' && p->at[1] != '\n')) {
			p->place.line++;
			p->place.column = 1;
		} else if ((*p->at & 0xc0) != 0x80) {
			p->place.column++;
		}
	}
}

static int skip_blanks(struct parser *p)
{
	for (;;) {
		const char *close;

		advance(p, strspn(p->at, " \t\r\n"));
		if (p->at[0] != '/' || (p->at[1] != '/' && p->at[1] != '*'))
			return 0;
		if (p->at[1] == '/') {
			advance(p, strcspn(p->at, "\r\n"));
			continue;
		}
		close = strstr(p->at + 2, "*/");
		if (!close)
			return FAIL(p, "this comment is never closed");
		advance(p, (size_t)(close + 2 - p->at));
	}
}

static int unexpected(struct parser *p, const char *wanted)
{
	uint32_t c = 0;

	if (p->at == p->end)
		return FAIL(p, "expected %s, but the file ends", wanted);
	if (!pk_utf8_decode(p->at, (size_t)(p->end - p->at), &c))
		return FAIL(p, "expected %s, but found a byte that is not UTF-8", wanted);
	if (c == '\'' || (c >= 0x2018 && c <= 0x201e))
		return FAIL(p, "expected %s; text goes between straight double quotes", wanted);
	if (c == '#')
		return FAIL(p, "expected %s; a comment starts with //, not #", wanted);
	if (c > ' ' && c < 0x7f)
		return FAIL(p, "expected %s, but found '%c'", wanted, *p->at);
	return FAIL(p, "expected %s, but found the character U+%04X", wanted, c);
}

/* Returns the length of the character or escape at the cursor. */
static int check_character(struct parser *p)
{
	uint32_t c = 0;
	size_t len = pk_utf8_decode(p->at, (size_t)(p->end - p->at), &c);

	if (p->at == p->end || c == '\n' || c == '\r')
		return FAIL(p, "the closing quote is missing");
	if (!len)
		return FAIL(p, "this text is not UTF-8; save the file as UTF-8");
	if (c < ' ')
		return FAIL(p, "a control character in text must be written as an escape");
	if (c != '\\')
		return (int)len;

	if (p->at[1] && strchr("\"\\/bfnrt", p->at[1]))
		return 2;
	if (p->at[1] != 'u' || strspn(p->at + 2, DIGITS "abcdefABCDEF") < 4)
		return FAIL(p, "unknown escape; a backslash is written \\\\");
	if (pk_text_after(p->at, "\\u0000"))
		return FAIL(p, "\\u0000 is not allowed in text");
	return 6;
}

static int parse_string(struct parser *p, const char **text)
{
	__cleanup(cJSON_Deletep) cJSON *decoded = NULL;
	struct pk_place place = p->place;
	const char *start = p->at;

	advance(p, 1);
	while (*p->at != '"') {
		int len = check_character(p);

		if (len < 0)
			return len;
		advance(p, (size_t)len);
	}
	advance(p, 1);

	decoded = cJSON_ParseWithLength(start, (size_t)(p->at - start));
	if (!decoded)
		return pk_doc_fail(p->error, &place, "this text holds half of a surrogate pair");
	*text = pk_arena_strdup(p->arena, decoded->valuestring);
	return *text ? 0 : no_memory(p);
}

static bool is_number(const char *text)
{
	size_t len;

	text += *text == '-';
	len = strspn(text, DIGITS);
	if (!len || (len > 1 && *text == '0'))
		return false;
	text += len;
	if (*text == '.' && isdigit((unsigned char)text[1]))
		text += 1 + strspn(text + 1, DIGITS);
	if (*text == 'e' || *text == 'E') {
		text += 1 + (text[1] == '+' || text[1] == '-');
		return *text && !text[strspn(text, DIGITS)];
	}
	return !*text;
}

/* A number, true, false or null. */
static int parse_word(struct parser *p, struct pk_node *node)
{
	size_t len = 0;

	while (isalnum((unsigned char)p->at[len]) || (p->at[len] && strchr("+-._", p->at[len])))
		len++;
	if (!len)
		return unexpected(p, "a value");
	node->text = pk_arena_strndup(p->arena, p->at, len);
	if (!node->text)
		return no_memory(p);

	node->truth = pk_streq(node->text, "true");
	if (node->truth || pk_streq(node->text, "false")) {
		node->type = PK_NODE_BOOL;
	} else if (is_number(node->text)) {
		node->type = PK_NODE_NUMBER;
		node->number = strtod(node->text, NULL);
		if (fabsl(strtold(node->text, NULL)) > (long double)EXACT_MAX)
			return FAIL(p, "%.40s is above 2^53, the largest exact number in JSON",
				    node->text);
	} else if (!pk_streq(node->text, "null")) {
		return FAIL(p,
			    "%.40s is not a number, true, false or null; text needs double quotes",
			    node->text);
	}
	advance(p, len);
	return 0;
}

static int parse_key(struct parser *p, const struct pk_node *object, struct pk_node *member)
{
	const struct pk_node *twin;
	int r;

	if (*p->at != '"')
		return unexpected(p, "a key in double quotes, or '}'");
	if (object->count == PK_DOC_KEYS_MAX)
		return FAIL(p, "an object may have at most %d keys", PK_DOC_KEYS_MAX);
	member->key_place = p->place;
	r = parse_string(p, &member->key);
	if (r < 0)
		return r;
	twin = pk_node_get(object, member->key);
	if (twin)
		return pk_doc_fail(p->error, &member->key_place,
				   "duplicate key \"%.80s\", first given on line %u", member->key,
				   twin->key_place.line);
	r = skip_blanks(p);
	if (r < 0)
		return r;
	if (*p->at != ':')
		return unexpected(p, "':' after the key");
	advance(p, 1);
	return 0;
}

static int parse_value(struct parser *p, struct pk_node *node, int depth);

static int parse_children(struct parser *p, struct pk_node *node, int depth)
{
	bool object = node->type == PK_NODE_OBJECT;
	char close = object ? '}' : ']';

	if (depth == PK_DOC_DEPTH_MAX)
		return FAIL(p, "nesting is deeper than the limit of %d", PK_DOC_DEPTH_MAX);
	do {
		struct pk_node *child;
		int r;

		advance(p, 1);
		r = skip_blanks(p);
		if (r < 0)
			return r;
		if (*p->at == close)
			break;
		child = PK_ARENA_NEW(p->arena, struct pk_node, 1);
		if (!child)
			return no_memory(p);
		r = object ? parse_key(p, node, child) : 0;
		r = r ?: parse_value(p, child, depth + 1);
		if (r < 0)
			return r;
		pk_node_append(node, child);
	} while (*p->at == ',');

	if (*p->at != close)
		return unexpected(p, object ? "',' or '}'" : "',' or ']'");
	advance(p, 1);
	return 0;
}

/* Takes the blanks on both sides too. */
static int parse_value(struct parser *p, struct pk_node *node, int depth)
{
	int r = skip_blanks(p);

	if (r < 0)
		return r;
	node->place = p->place;
	if (*p->at == '{' || *p->at == '[') {
		node->type = *p->at == '{' ? PK_NODE_OBJECT : PK_NODE_LIST;
		r = parse_children(p, node, depth);
	} else if (*p->at == '"') {
		node->type = PK_NODE_STRING;
		r = parse_string(p, &node->text);
	} else {
		r = parse_word(p, node);
	}
	return r ?: skip_blanks(p);
}

/* A document starts with an ASCII character, so its zero byte tells the order without a mark. */
static const char *utf16_order(const char *text, size_t len)
{
	if (len < 2)
		return NULL;
	if (memcmp(text, "\xff\xfe", 2) == 0 || (text[0] && !text[1]))
		return "UTF-16LE";
	if (memcmp(text, "\xfe\xff", 2) == 0 || (!text[0] && text[1]))
		return "UTF-16BE";
	return NULL;
}

static int to_utf8(const char *text, size_t len, struct pk_buf *out)
{
	const char *order = utf16_order(text, len);
	size_t size = 2 * len;
	char *room = pk_buf_reserve(out, size);
	char *from = (char *)text;
	iconv_t converter;
	size_t result;

	if (!room)
		return -ENOMEM;
	if (!order) {
		pk_buf_append(out, text, len);
		return 0;
	}
	converter = iconv_open("UTF-8", order);
	if ((intptr_t)converter == -1)
		return -EILSEQ;
	result = iconv(converter, &from, &len, &room, &size);
	iconv_close(converter);
	pk_buf_truncate(out, (size_t)(room - out->data));
	return result == (size_t)-1 ? -EILSEQ : 0;
}

int pk_doc_parse(struct pk_arena *arena, const char *file, const char *text, size_t len,
		 struct pk_node **root, struct pk_error *error)
{
	struct parser p = {.arena = arena, .error = error, .place = {file, 1, 1}};
	struct pk_node *node = PK_ARENA_NEW(arena, struct pk_node, 1);
	const char *name = pk_arena_strdup(arena, file);
	__autobuf struct pk_buf utf8 = {};
	int r;

	if (len > PK_DOC_SIZE_MAX)
		return FAIL(&p, "the file is larger than the limit of %u MiB",
			    PK_DOC_SIZE_MAX >> 20);
	r = to_utf8(text, len, &utf8);
	if (!node || !name || r == -ENOMEM)
		return no_memory(&p);
	if (r < 0)
		return FAIL(&p,
			    "the file looks like UTF-16 but cannot be decoded; save it as UTF-8");

	p.place.file = name;
	p.at = pk_text_after(utf8.data, "\xef\xbb\xbf") ?: utf8.data;
	p.end = utf8.data + utf8.len;
	if (p.at + strspn(p.at, " \t\r\n") == p.end)
		return FAIL(&p, "the file is empty");
	r = parse_value(&p, node, 0);
	if (r < 0)
		return r;
	if (p.at != p.end)
		return FAIL(&p, "there is text after the end of the document");
	*root = node;
	return 0;
}
