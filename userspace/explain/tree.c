/* The offender's ancestors, with every other process of the story hung from its parent. */
#include <string.h>

#include "explain/story.h"

#define BRANCHES_MAX 64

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
	story->tree[at] = (struct pk_branch){process, parent ? parent->depth + 1 : 0, false};
	return &story->tree[at];
}

static void hang_offender(struct pk_story *story)
{
	const cJSON *process = pk_get(story->verdict, "process");
	const cJSON *ancestors = pk_get(process, "ancestors");
	struct pk_branch *last = NULL;

	for (int i = MIN(cJSON_GetArraySize(ancestors), BRANCHES_MAX / 2); i-- > 0;)
		last = hang(story, last, cJSON_GetArrayItem(ancestors, i));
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

	if (story->step_count > PK_STEPS_SHOWN)
		recent = story->step_count - PK_STEPS_SHOWN;
	for (size_t i = recent; i < story->step_count; i++) {
		const cJSON *process = pk_get(story->steps[i].json, "process");
		uint64_t pid = pk_get_count(process, "pid");

		/* At its fork, a process is still its parent's program. */
		if (pid && !find(story, pid) &&
		    strcmp(pk_get_text(story->steps[i].json, "event"), "fork") != 0)
			hang(story, find(story, pk_get_count(process, "ppid")), process);
	}
	return 0;
}
