/* The offender's ancestors, with every other process of the explanation hung from its parent. */
#include <string.h>

#include "tools/explain/explanation.h"

#define BRANCHES_MAX 256
#define RECENT_STEPS 160

/* A process that ran several programs is in the line once for each: this finds the last. */
static struct pk_tree_node *find(const struct pk_explanation *explanation, uint64_t pid)
{
	for (size_t i = explanation->node_count; i-- > 0;)
		if (pk_get_count(explanation->tree[i].process, "pid") == pid)
			return &explanation->tree[i];
	return NULL;
}

static bool is_below(const struct pk_explanation *explanation, size_t at,
		     const struct pk_tree_node *parent)
{
	return at < explanation->node_count && explanation->tree[at].depth > parent->depth;
}

static struct pk_tree_node *hang(struct pk_explanation *explanation,
				 const struct pk_tree_node *parent, const cJSON *process)
{
	size_t at = parent ? (size_t)(parent - explanation->tree) + 1 : explanation->node_count;

	if (explanation->node_count == BRANCHES_MAX)
		return NULL;
	while (parent && is_below(explanation, at, parent))
		at++;
	memmove(&explanation->tree[at + 1], &explanation->tree[at],
		(explanation->node_count++ - at) * sizeof(*explanation->tree));
	explanation->tree[at] =
		(struct pk_tree_node){process, parent ? parent->depth + 1 : 0, false, 0};
	return &explanation->tree[at];
}

static bool share(const cJSON *a, const cJSON *b, const char *key)
{
	return cJSON_Compare(pk_get(a, key), pk_get(b, key), true);
}

static struct pk_tree_node *elder_twin(const struct pk_explanation *explanation, size_t count,
				       const struct pk_tree_node *node)
{
	struct pk_tree_node *eldest = NULL;

	for (size_t i = count; i-- > 0 && explanation->tree[i].depth >= node->depth;)
		if (explanation->tree[i].depth == node->depth &&
		    share(explanation->tree[i].process, node->process, "argv"))
			eldest = &explanation->tree[i];
	return eldest;
}

/* A loop makes many children alike. */
static void fold(struct pk_explanation *explanation)
{
	size_t kept = 0;

	for (size_t i = 0; i < explanation->node_count; i++) {
		const struct pk_tree_node *node = &explanation->tree[i];
		struct pk_tree_node *twin = elder_twin(explanation, kept, node);

		if (twin && !node->offender && !is_below(explanation, i + 1, node))
			twin->twins++;
		else
			explanation->tree[kept++] = *node;
	}
	explanation->node_count = kept;
}

static void hang_offender(struct pk_explanation *explanation)
{
	const cJSON *process = pk_get(explanation->verdict, "process");
	const cJSON *ancestors = pk_get(process, "ancestors");
	struct pk_tree_node *last = NULL;

	for (int i = MIN(cJSON_GetArraySize(ancestors), BRANCHES_MAX / 8); i-- > 0;) {
		const cJSON *ancestor = cJSON_GetArrayItem(ancestors, i);

		/* A launcher that became the program, with its arguments, tells nothing. */
		if (!last || !share(last->process, ancestor, "pid") ||
		    !share(last->process, ancestor, "argv"))
			last = hang(explanation, last, ancestor);
	}
	last = pk_get_count(process, "pid") ? hang(explanation, last, process) : NULL;
	if (last)
		last->offender = true;
}

int pk_explain_build_tree(struct pk_explanation *explanation)
{
	size_t recent = 0;

	explanation->tree = calloc(BRANCHES_MAX, sizeof(*explanation->tree));
	if (!explanation->tree)
		return -ENOMEM;
	hang_offender(explanation);

	if (explanation->step_count > RECENT_STEPS)
		recent = explanation->step_count - RECENT_STEPS;
	for (size_t i = 0; i < explanation->step_count; i++) {
		const cJSON *process = pk_get(explanation->steps[i].json, "process");
		uint64_t pid = pk_get_count(process, "pid");

		if (i < recent && !pk_get(explanation->steps[i].json, "rule"))
			continue;
		if (pk_verdict_is_on_call(explanation->verdict) &&
		    !share(explanation->steps[i].json, explanation->verdict, "call.id"))
			continue;
		/* At its fork, a process is still its parent's program. */
		if (pid && !find(explanation, pid) &&
		    strcmp(pk_get_text(explanation->steps[i].json, "event"), "fork") != 0)
			hang(explanation, find(explanation, pk_get_count(process, "ppid")),
			     process);
	}
	fold(explanation);
	return 0;
}
