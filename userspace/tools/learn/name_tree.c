#include "tools/learn/name_tree.h"

#include <ctype.h>

#include "base/text.h"

#define NUMBERED_MIN 3
#define STEADY_NAMES_MAX 32
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static void release_children(struct pk_name_node *node)
{
	for (struct pk_name_node *child = node->children; child; child = child->hh.next)
		release_children(child);
	HASH_CLEAR(hh, node->children);
}

void pk_name_tree_release(struct pk_name_tree *tree)
{
	release_children(&tree->root);
	pk_arena_release(&tree->arena);
}

size_t pk_runs_count(const uint64_t *bits, size_t runs)
{
	size_t count = 0;

	for (size_t i = 0; bits && i < pk_runs_words(runs); i++)
		count += (size_t)__builtin_popcountll(bits[i]);
	return count;
}

static void join(struct pk_name_tree *tree, uint64_t **to, const uint64_t *runs)
{
	if (!runs)
		return;
	*to = *to ?: PK_ARENA_NEW(&tree->arena, uint64_t, pk_runs_words(tree->runs));
	tree->failed |= !*to;
	for (size_t i = 0; *to && i < pk_runs_words(tree->runs); i++)
		(*to)[i] |= runs[i];
}

struct pk_name_node *pk_name_tree_add(struct pk_name_tree *tree, struct pk_name_node *parent,
				      const char *name, size_t len, const uint64_t *runs)
{
	struct pk_name_node *node;

	if (!parent)
		return NULL;
	HASH_FIND(hh, parent->children, name, len, node);
	if (!node) {
		node = PK_ARENA_NEW(&tree->arena, struct pk_name_node, 1);
		if (node && (node->name = pk_arena_strndup(&tree->arena, name, len)))
			HASH_ADD_KEYPTR(hh, parent->children, node->name, len, node);
		if (!node || !PK_HASH_ADDED(node->hh)) {
			tree->failed = true;
			return NULL;
		}
	}
	join(tree, &node->runs, runs);
	return node;
}

void pk_name_tree_end(struct pk_name_tree *tree, struct pk_name_node *node, const uint64_t *runs)
{
	if (node)
		join(tree, &node->ended, runs);
}

static void copy_into(struct pk_name_tree *tree, struct pk_name_node *parent, const char *name,
		      const struct pk_name_node *from)
{
	struct pk_name_node *to = pk_name_tree_add(tree, parent, name, strlen(name), from->runs);

	pk_name_tree_end(tree, to, from->ended);
	for (struct pk_name_node *child = from->children; child; child = child->hh.next)
		copy_into(tree, to, child->name, child);
}

static void put_numbered(const char *name, struct pk_buf *out)
{
	for (const char *at = name; *at; at++)
		if (!isdigit((unsigned char)*at))
			pk_buf_putc(out, *at);
		else if (!isdigit((unsigned char)at[1]))
			pk_buf_putc(out, '#');
}

/* What a program put before the random part: "tmp", or a word and the mark that follows it. */
static size_t stem_of(const char *name)
{
	size_t dot = *name == '.';
	size_t word = strspn(name + dot, LETTERS);

	if (pk_text_after(name + dot, "tmp"))
		return dot + strlen("tmp");
	return word && name[dot + word] && strchr("-_.", name[dot + word]) ? dot + word + 1 : 0;
}

/* Whether the name could give way to a pattern of that kind, which is then in `out`. */
static bool find_pattern(struct pk_name_tree *tree, const struct pk_name_node *node,
			 enum pk_variation variation, struct pk_buf *out)
{
	bool is_steady = pk_runs_count(node->runs, tree->runs) >= tree->steady;
	const char *name = node->name;

	pk_buf_reset(out);
	if (strpbrk(name, variation == PK_VARIES_WIDELY ? "*" : "*#"))
		return false;
	if (variation == PK_VARIES_IN_NUMBERS) {
		if (strpbrk(name, "0123456789"))
			put_numbered(name, out);
	} else if (variation == PK_VARIES_AFTER_STEM) {
		if (!is_steady && stem_of(name))
			pk_buf_printf(out, "%.*s*", (int)stem_of(name), name);
	} else if (is_steady == (variation == PK_VARIES_WIDELY)) {
		pk_buf_puts(out, *name == '.' ? ".*" : "*");
	}
	tree->failed |= out->failed;
	return out->len && !out->failed;
}

/* A steady name is no sign of variation, so it counts for a group only beside many others. */
static bool deserves_pattern(const struct pk_name_tree *tree, const struct pk_name_node *group,
			     enum pk_variation variation)
{
	size_t names = HASH_COUNT(group->children), steady = 0;

	if (variation == PK_VARIES_WIDELY)
		return names > STEADY_NAMES_MAX;
	for (struct pk_name_node *member = group->children; member; member = member->hh.next)
		steady += pk_runs_count(member->runs, tree->runs) >= tree->steady;
	return steady >= NUMBERED_MIN || pk_runs_count(group->ended, tree->runs) >= tree->quorum;
}

/* In `groups`, each pattern has its names below it, and ends in the runs of those not steady. */
static void merge_names(struct pk_name_tree *tree, struct pk_name_node *node,
			enum pk_variation variation)
{
	__cleanup(pk_name_tree_release) struct pk_name_tree groups = {.runs = tree->runs};
	__autobuf struct pk_buf pattern = {};

	for (struct pk_name_node *child = node->children; child; child = child->hh.next) {
		struct pk_name_node *group;

		if (!find_pattern(tree, child, variation, &pattern))
			continue;
		group = pk_name_tree_add(&groups, &groups.root, pattern.data, pattern.len, NULL);
		pk_name_tree_add(&groups, group, child->name, strlen(child->name), child->runs);
		if (pk_runs_count(child->runs, tree->runs) < tree->steady)
			pk_name_tree_end(&groups, group, child->runs);
	}
	tree->failed |= groups.failed;
	for (struct pk_name_node *group = groups.root.children; group; group = group->hh.next) {
		if (!deserves_pattern(tree, group, variation))
			continue;
		for (const struct pk_name_node *member = group->children; member;
		     member = member->hh.next) {
			struct pk_name_node *child;

			HASH_FIND(hh, node->children, member->name, strlen(member->name), child);
			if (!child)
				continue;
			HASH_DEL(node->children, child);
			copy_into(tree, node, group->name, child);
			release_children(child);
		}
	}
}

void pk_name_tree_generalize(struct pk_name_tree *tree, struct pk_name_node *node,
			     unsigned int variations)
{
	for (unsigned int variation = 1; variation <= variations; variation <<= 1)
		if (variations & variation && HASH_COUNT(node->children) > 1)
			merge_names(tree, node, variation);
	for (struct pk_name_node *child = node->children; child; child = child->hh.next)
		pk_name_tree_generalize(tree, child, variations);
}
