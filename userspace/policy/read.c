#include "policy/read.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"

#define WORD_MAX 40
#define CHOICES_MAX 64

static const char *const type_names[] = {
	[PK_NODE_NULL] = "null",   [PK_NODE_BOOL] = "true or false", [PK_NODE_NUMBER] = "a number",
	[PK_NODE_STRING] = "text", [PK_NODE_LIST] = "a list",	     [PK_NODE_OBJECT] = "an object",
};

int pk_read_no_memory(struct pk_doc_reader *reader)
{
	return pk_fail(reader->error, -ENOMEM, "out of memory");
}

void *pk_read_keep(struct pk_doc_reader *reader, const struct pk_buf *buf)
{
	char *copy = buf->failed ? NULL : PK_ARENA_NEW(reader->arena, char, buf->len + 1);

	return copy ? memcpy(copy, pk_buf_str(buf), buf->len) : NULL;
}

int pk_read_warn(struct pk_doc_reader *reader, const struct pk_node *node, const char *format, ...)
{
	struct pk_strings *warnings = &reader->policy->warnings;
	struct pk_error placed;
	char text[512];
	va_list args;

	if (warnings->count == PK_WARNINGS_MAX)
		return 0;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	pk_doc_fail(&placed, &node->place, "%s", text);

	if (!warnings->items)
		warnings->items = PK_ARENA_NEW(reader->arena, const char *, PK_WARNINGS_MAX);
	if (!warnings->items)
		return pk_read_no_memory(reader);
	warnings->items[warnings->count] = pk_arena_strdup(reader->arena, placed.text);
	return warnings->items[warnings->count++] ? 0 : pk_read_no_memory(reader);
}

/* Edits from one word to the other, where a swap of neighbours is one and case is free. */
static size_t distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, WORD_MAX);
	size_t columns = strnlen(b, WORD_MAX);
	size_t d[WORD_MAX + 1][WORD_MAX + 1] = {};

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				d[i][j] = i + j;
				continue;
			}
			d[i][j] = d[i - 1][j - 1] + (strncasecmp(a + i - 1, b + j - 1, 1) != 0);
			d[i][j] = MIN(d[i][j], MIN(d[i - 1][j], d[i][j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				d[i][j] = MIN(d[i][j], d[i - 2][j - 2] + 1);
		}
	}
	return d[rows][columns];
}

int pk_read_unknown(struct pk_doc_reader *reader, const struct pk_place *place, const char *what,
		    const char *word, const struct pk_strings *known)
{
	size_t least = MAX(strlen(word) / 3, 1) + 1;
	__autobuf struct pk_buf all = {};
	const char *nearest = NULL;

	for (size_t i = 0; i < known->count; i++) {
		const char *candidate = known->items[i];
		size_t edits = candidate ? distance(word, candidate) : SIZE_MAX;

		if (edits < least) {
			least = edits;
			nearest = candidate;
		}
		if (candidate)
			pk_buf_printf(&all, "%s%s", all.len ? ", " : "", candidate);
	}
	if (nearest)
		return pk_doc_fail(reader->error, place,
				   "unknown %s \"%.80s\"; did you mean \"%s\"?", what, word,
				   nearest);
	return pk_doc_fail(reader->error, place, "unknown %s \"%.80s\"; the choices are: %s", what,
			   word, pk_buf_str(&all));
}

int pk_read_mismatch(struct pk_doc_reader *reader, const struct pk_node *node, const char *wanted)
{
	const char *key_quote = node->key ? "\"" : "";
	const char *quote = node->type == PK_NODE_STRING ? "\"" : "";

	return pk_read_fail(reader, node, "%s%.80s%s must be %s, not %s%.80s%s", key_quote,
			    node->key ?: "this", key_quote, wanted, quote,
			    node->text ?: type_names[node->type], quote);
}

int pk_read_expect(struct pk_doc_reader *reader, const struct pk_node *node, enum pk_node_type type)
{
	return node->type == type ? 0 : pk_read_mismatch(reader, node, type_names[type]);
}

int pk_read_check_key(struct pk_doc_reader *reader, const struct pk_node *member,
		      const struct pk_key *keys)
{
	const char *names[CHOICES_MAX];
	struct pk_strings known = {names, 0};

	for (; keys->name && known.count < CHOICES_MAX; keys++) {
		if (pk_streq(keys->name, member->key))
			return 0;
		names[known.count++] = keys->name;
	}
	return pk_read_unknown(reader, &member->key_place, "key", member->key, &known);
}

int pk_read_object(struct pk_doc_reader *reader, const struct pk_node *node,
		   const struct pk_key *keys, void *target)
{
	int r = pk_read_expect(reader, node, PK_NODE_OBJECT);

	pk_node_for_each(member, node)
		r = r ?: pk_read_check_key(reader, member, keys);
	for (; !r && keys->name; keys++) {
		const struct pk_node *member = pk_node_get(node, keys->name);

		if (member && member->type != PK_NODE_NULL && keys->read)
			r = keys->read(reader, member, (char *)target + keys->offset);
	}
	return r;
}

int pk_read_list(struct pk_doc_reader *reader, const struct pk_node *node, pk_read_fn *read,
		 size_t size, void *items, size_t *count)
{
	bool lone = node->type != PK_NODE_LIST;
	const struct pk_node *item = lone ? node : node->first;
	size_t total = lone ? 1 : node->count;
	char *array = pk_arena_alloc(reader->arena, total, size);

	if (!array)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < total; i++, item = item->next) {
		int r = read(reader, item, array + i * size);

		if (r < 0)
			return r;
	}
	memcpy(items, &array, sizeof(array));
	*count = total;
	return 0;
}

int pk_read_choice(struct pk_doc_reader *reader, const struct pk_node *node, const char *what,
		   const char *const *choices, size_t count)
{
	struct pk_strings known = {(const char **)choices, count};
	int r = pk_read_expect(reader, node, PK_NODE_STRING);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++)
		if (choices[i] && pk_streq(choices[i], node->text))
			return (int)i;
	return pk_read_unknown(reader, &node->place, what, node->text, &known);
}

int pk_read_range(struct pk_doc_reader *reader, const struct pk_node *node, uint64_t least,
		  uint64_t most, uint64_t *value)
{
	char wanted[80] = "a whole number, 0 or more";

	if (node->type == PK_NODE_NUMBER && node->number >= (double)least &&
	    node->number <= (double)most && node->number == floor(node->number)) {
		*value = (uint64_t)node->number;
		return 0;
	}
	if (least || most != UINT64_MAX)
		snprintf(wanted, sizeof(wanted), "a whole number from %" PRIu64 " to %" PRIu64,
			 least, most);
	return pk_read_mismatch(reader, node, wanted);
}

int pk_read_check_name(struct pk_doc_reader *reader, const struct pk_place *place, const char *name)
{
	size_t len = 0;

	while (isalnum((unsigned char)name[len]) || (name[len] && strchr("-_.", name[len])))
		len++;
	if (len && len < PK_RULE_ID_MAX && !name[len])
		return 0;
	return pk_doc_fail(
		reader->error, place,
		"\"%.80s\" is no valid name: use 1 to %d letters, digits, '-', '_' or '.'", name,
		PK_RULE_ID_MAX - 1);
}

int pk_read_bool(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	*(bool *)target = node->truth;
	return pk_read_expect(reader, node, PK_NODE_BOOL);
}

int pk_read_string(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	*(const char **)target = node->text;
	return pk_read_expect(reader, node, PK_NODE_STRING);
}

int pk_read_strings(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *strings = target;

	return pk_read_list(reader, node, pk_read_string, sizeof(*strings->items), &strings->items,
			    &strings->count);
}

int pk_read_note(struct pk_doc_reader *reader, const struct pk_node *node,
		 void *target __maybe_unused)
{
	return pk_read_expect(reader, node, PK_NODE_STRING);
}

int pk_read_count(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 0, UINT64_MAX, target);
}

static int read_units(struct pk_doc_reader *reader, const struct pk_node *node,
		      int (*parse)(const char *, uint64_t *), const char *wanted, uint64_t *value)
{
	int r = node->type == PK_NODE_STRING ? parse(node->text, value) : -EINVAL;

	if (r == -ERANGE)
		return pk_read_fail(reader, node, "\"%.80s\" is too large", node->text);
	return r < 0 ? pk_read_mismatch(reader, node, wanted) : 0;
}

int pk_read_size(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	if (node->type == PK_NODE_NUMBER)
		return pk_read_count(reader, node, target);
	return read_units(reader, node, pk_units_parse_size,
			  "a size such as \"512MiB\" or \"1.5GB\"", target);
}

int pk_read_duration(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return read_units(reader, node, pk_units_parse_duration,
			  "a duration with its unit, such as \"10s\" or \"1h30m\"", target);
}

int pk_read_period(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_duration(reader, node, target);

	return r || *(uint64_t *)target ? r : pk_read_mismatch(reader, node, "longer than zero");
}
