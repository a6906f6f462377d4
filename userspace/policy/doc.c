#include "policy/doc.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"

#define PRINT_WIDTH 100

int pk_doc_fail(struct pk_error *error, const struct pk_place *place, const char *format, ...)
{
	char cause[sizeof(error->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);

	if (!place->line)
		return pk_fail(error, -EINVAL, "%s: %s", place->file, cause);
	return pk_fail(error, -EINVAL, "%s:%u:%u: %s", place->file, place->line, place->column,
		       cause);
}

int pk_doc_load(struct pk_arena *arena, const char *path, struct pk_node **root,
		struct pk_error *error)
{
	__autobuf struct pk_buf text = {};
	int r = pk_fs_read(AT_FDCWD, path, PK_DOC_SIZE_MAX, &text);

	/* The parser words the refusal of a file that is too large. */
	if (r < 0 && r != -EFBIG)
		return pk_fail_errno(error, r, "cannot read %s", path);
	return pk_doc_parse(arena, path, pk_buf_str(&text), text.len, root, error);
}

struct pk_node *pk_node_get(const struct pk_node *object, const char *key)
{
	if (!object || object->type != PK_NODE_OBJECT)
		return NULL;
	pk_node_for_each(member, object)
		if (pk_streq(member->key, key))
			return member;
	return NULL;
}

void pk_node_append(struct pk_node *parent, struct pk_node *child)
{
	*(parent->last ? &parent->last->next : &parent->first) = child;
	parent->last = child;
	parent->count++;
	child->next = NULL;
}

struct pk_node *pk_node_add(struct pk_arena *arena, struct pk_node *parent, const char *key,
			    enum pk_node_type type)
{
	struct pk_node *node = PK_ARENA_NEW(arena, struct pk_node, 1);

	if (!node)
		return NULL;
	*node = (struct pk_node){
		.type = type, .key = key, .place = parent->place, .key_place = parent->place};
	pk_node_append(parent, node);
	return node;
}

struct pk_node *pk_node_add_text(struct pk_arena *arena, struct pk_node *parent, const char *key,
				 const char *text)
{
	const char *copy = pk_arena_strdup(arena, text);
	struct pk_node *node = copy ? pk_node_add(arena, parent, key, PK_NODE_STRING) : NULL;

	if (node)
		node->text = copy;
	return node;
}

struct pk_node *pk_node_ensure(struct pk_arena *arena, struct pk_node *object, const char *key,
			       enum pk_node_type type)
{
	struct pk_node *member = pk_node_get(object, key) ?: pk_node_add(arena, object, key, type);

	if (member && member->type == PK_NODE_NULL)
		member->type = type;
	return member;
}

void pk_node_remove(struct pk_node *parent, struct pk_node *child)
{
	struct pk_node *before = NULL;

	for (struct pk_node *at = parent->first; at != child; at = at->next)
		before = at;
	*(before ? &before->next : &parent->first) = child->next;
	if (parent->last == child)
		parent->last = before;
	parent->count--;
}

struct pk_node *pk_node_find(const struct pk_node *list, const char *id)
{
	for (struct pk_node *item = list ? list->first : NULL; item; item = item->next) {
		const struct pk_node *own = pk_node_get(item, "id");

		if (own && own->type == PK_NODE_STRING && pk_streq(own->text, id))
			return item;
	}
	return NULL;
}

bool pk_node_equal(const struct pk_node *a, const struct pk_node *b)
{
	enum pk_node_type type = a ? a->type : PK_NODE_NULL;

	if (type != (b ? b->type : PK_NODE_NULL))
		return false;
	if (!a || !b || type == PK_NODE_NULL)
		return true;
	if (type != PK_NODE_LIST && type != PK_NODE_OBJECT)
		return pk_streq(a->text, b->text);
	if (a->count != b->count)
		return false;
	for (a = a->first, b = b->first; a && b; a = a->next, b = b->next)
		if (!pk_streq(a->key ?: "", b->key ?: "") || !pk_node_equal(a, b))
			return false;
	return true;
}

static bool is_listed(const char *const *keys, const char *key)
{
	while (*keys && !pk_streq(*keys, key))
		keys++;
	return *keys;
}

struct pk_node *pk_node_copy(struct pk_arena *arena, const struct pk_node *node,
			     const char *const *except)
{
	struct pk_node *copy = PK_ARENA_NEW(arena, struct pk_node, 1);

	if (!copy)
		return NULL;
	*copy = *node;
	copy->first = copy->last = copy->next = NULL;
	copy->count = 0;
	pk_node_for_each(child, node) {
		struct pk_node *child_copy;

		if (except && is_listed(except, child->key))
			continue;
		child_copy = pk_node_copy(arena, child, NULL);
		if (!child_copy)
			return NULL;
		pk_node_append(copy, child_copy);
	}
	return copy;
}

void pk_node_merge(struct pk_node *base, struct pk_node *over)
{
	struct pk_node *next = base->next;

	if (base->type != PK_NODE_OBJECT || over->type != PK_NODE_OBJECT) {
		*base = *over;
		base->next = next;
		return;
	}

	base->place = over->place;
	for (struct pk_node *member = over->first; member; member = next) {
		struct pk_node *inherited = pk_node_get(base, member->key);

		next = member->next;
		if (inherited)
			pk_node_merge(inherited, member);
		else
			pk_node_append(base, member);
	}
}

static void write_string(const char *text, struct pk_buf *out)
{
	__autobuf struct pk_buf quoted = {};

	pk_json_string(&quoted, NULL, text);
	pk_buf_puts(out, pk_buf_str(&quoted));
	out->failed |= quoted.failed;
}

static void write_flat(const struct pk_node *node, const char *gap, struct pk_buf *out)
{
	bool object = node->type == PK_NODE_OBJECT;

	if (node->type == PK_NODE_STRING) {
		write_string(node->text, out);
		return;
	}
	if (!object && node->type != PK_NODE_LIST) {
		pk_buf_puts(out, node->type == PK_NODE_NULL ? "null" : node->text);
		return;
	}

	pk_buf_putc(out, object ? '{' : '[');
	pk_node_for_each(child, node) {
		if (object) {
			write_string(child->key, out);
			pk_buf_printf(out, ":%s", gap);
		}
		write_flat(child, gap, out);
		if (child->next)
			pk_buf_printf(out, ",%s", gap);
	}
	pk_buf_putc(out, object ? '}' : ']');
}

void pk_node_write(const struct pk_node *node, struct pk_buf *out)
{
	write_flat(node, "", out);
}

void pk_node_write_member(const char *key, const struct pk_node *node, struct pk_buf *out)
{
	__autobuf struct pk_buf json = {};

	pk_node_write(node, &json);
	pk_json_raw(out, key, pk_buf_str(&json));
	out->failed |= json.failed;
}

/* A list of plain values, with as many on a line as fit. */
static void print_filled(const struct pk_node *list, int depth, struct pk_buf *out)
{
	size_t line = out->len + 1;

	pk_buf_putc(out, '[');
	pk_node_for_each(item, list) {
		size_t start = out->len;

		pk_buf_putc(out, ' ');
		write_flat(item, " ", out);
		if (item == list->first || out->len - line > PRINT_WIDTH) {
			pk_buf_truncate(out, start);
			line = start;
			pk_buf_printf(out, "\n%*s", 2 * depth + 2, "");
			write_flat(item, " ", out);
		}
		pk_buf_puts(out, item->next ? "," : "\n");
	}
	pk_buf_printf(out, "%*s]", 2 * depth, "");
}

/* `line` is where the current line starts in `out`. */
static void print(const struct pk_node *node, int depth, size_t line, struct pk_buf *out)
{
	bool object = node->type == PK_NODE_OBJECT;
	size_t start = out->len;

	write_flat(node, " ", out);
	if (!node->first || (depth && out->len - line < PRINT_WIDTH))
		return;

	pk_buf_truncate(out, start);
	if (!object && !node->first->first) {
		print_filled(node, depth, out);
		return;
	}
	pk_buf_puts(out, object ? "{\n" : "[\n");
	pk_node_for_each(child, node) {
		line = out->len;
		pk_buf_printf(out, "%*s", 2 * depth + 2, "");
		if (object) {
			write_string(child->key, out);
			pk_buf_puts(out, ": ");
		}
		print(child, depth + 1, line, out);
		pk_buf_puts(out, child->next ? ",\n" : "\n");
	}
	pk_buf_printf(out, "%*s%c", 2 * depth, "", object ? '}' : ']');
}

void pk_node_print(const struct pk_node *node, struct pk_buf *out)
{
	print(node, 0, out->len, out);
	pk_buf_putc(out, '\n');
}
