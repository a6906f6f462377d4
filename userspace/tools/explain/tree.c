/* The offender's ancestors, with every other process of the story hung from its parent. */
#include <string.h>

#include "tools/explain/story.h"

#define BRANCHES_MAX 256
#define RECENT_STEPS 160

/* A process that ran several programs is in the line once for each: this finds the last. */
static struct pk_branch *find(const struct pk_story *story, uint64_t pid)
{
	for (size_t i = story->branch_count; i-- > 0;)
		if (pk_get_count(story->tree[i].process, "pid") == pid)
			return &story->tree[i];
	return NULL;
}

static bool is_below(const struct pk_story *story, size_t at, const struct pk_branch *parent)
{
	return at < story->branch_count && story->tree[at].depth > parent->depth;
}

static struct pk_branch *hang(struct pk_story *story, const struct pk_branch *parent,
			      const cJSON *process)
{
	size_t at = parent ? (size_t)(parent - story->tree) + 1 : story->branch_count;

	if (story->branch_count == BRANCHES_MAX)
		return NULL;
	while (parent && is_below(story, at, parent))
		at++;
	memmove(&story->tree[at + 1], &story->tree[at],
		(story->branch_count++ - at) * sizeof(*story->tree));
	story->tree[at] = (struct pk_branch){process, parent ? parent->depth + 1 : 0, false, 0};
	return &story->tree[at];
}

static bool share(const cJSON *a, const cJSON *b, const char *key)
{
	return cJSON_Compare(pk_get(a, key), pk_get(b, key), true);
}

static struct pk_branch *elder_twin(const struct pk_story *story, size_t count,
				    const struct pk_branch *branch)
{
	struct pk_branch *eldest = NULL;

	for (size_t i = count; i-- > 0 && story->tree[i].depth >= branch->depth;)
		if (story->tree[i].depth == branch->depth &&
		    share(story->tree[i].process, branch->process, "argv"))
			eldest = &story->tree[i];
	return eldest;
}

/* A loop makes many children alike. */
static void fold(struct pk_story *story)
{
	size_t kept = 0;

	for (size_t i = 0; i < story->branch_count; i++) {
		const struct pk_branch *branch = &story->tree[i];
		struct pk_branch *twin = elder_twin(story, kept, branch);

		if (twin && !branch->offender && !is_below(story, i + 1, branch))
			twin->twins++;
		else
			story->tree[kept++] = *branch;
	}
	story->branch_count = kept;
}

static void hang_offender(struct pk_story *story)
{
	const cJSON *process = pk_get(story->verdict, "process");
	const cJSON *ancestors = pk_get(process, "ancestors");
	struct pk_branch *last = NULL;

	for (int i = MIN(cJSON_GetArraySize(ancestors), BRANCHES_MAX / 8); i-- > 0;) {
		const cJSON *ancestor = cJSON_GetArrayItem(ancestors, i);

		/* A launcher that became the program, with its arguments, tells nothing. */
		if (!last || !share(last->process, ancestor, "pid") ||
		    !share(last->process, ancestor, "argv"))
			last = hang(story, last, ancestor);
	}
	last = pk_get_count(process, "pid") ? hang(story, last, process) : NULL;
	if (last)
		last->offender = true;
}

int pk_story_grow_tree(struct pk_story *story)
{
	size_t recent = 0;

	story->tree = calloc(BRANCHES_MAX, sizeof(*story->tree));
	if (!story->tree)
		return -ENOMEM;
	hang_offender(story);

	if (story->step_count > RECENT_STEPS)
		recent = story->step_count - RECENT_STEPS;
	for (size_t i = 0; i < story->step_count; i++) {
		const cJSON *process = pk_get(story->steps[i].json, "process");
		uint64_t pid = pk_get_count(process, "pid");

		if (i < recent && !pk_get(story->steps[i].json, "rule"))
			continue;
		/* At its fork, a process is still its parent's program. */
		if (pid && !find(story, pid) &&
		    strcmp(pk_get_text(story->steps[i].json, "event"), "fork") != 0)
			hang(story, find(story, pk_get_count(process, "ppid")), process);
	}
	fold(story);
	return 0;
}
