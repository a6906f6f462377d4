#include "sandbox/restore.h"

#include <string.h>

#include "sandbox/enforce.h"
#include "sandbox/incarnation.h"
#include "sandbox/links.h"
#include "sandbox/rebind.h"
#include "sandbox/records.h"

int pk_restore_read(const struct pk_sandbox_env *env, uint64_t cgroup_id, struct pk_saved *saved)
{
	int r = env->journal ? pk_saved_read(env->saved_dir, cgroup_id, saved) : -ENOENT;

	return r == 0 && saved->boot != env->boot[0] ? -ENOENT : r;
}

static void report_loss(struct pk_sandbox *sandbox, int r)
{
	__autobuf struct pk_buf text = {};

	pk_buf_puts(&text, "its saved state ");
	if (r == -ENOENT)
		pk_buf_puts(&text, "is missing");
	else if (r == -EBADMSG)
		pk_buf_puts(&text, "is damaged");
	else if (r == -EPROTONOSUPPORT)
		pk_buf_puts(&text, "is of a later version");
	else
		pk_buf_printf(&text, "cannot be read (%s)", strerror(-r));
	pk_buf_puts(&text, ": the gate and the kernel's counts go on, but its score, the rules' "
			   "counts and its report start again");
	pk_records_gap(sandbox->env, sandbox, 0, pk_buf_str(&text));
}

/* `*result` is how the reading of `saved` went, and becomes how its loading did. */
static int resume(struct pk_sandbox *sandbox, uint64_t number, struct pk_saved *saved, int *result)
{
	bool matches = *result == 0 && saved->now.number == number;
	int r = pk_incarnation_open(sandbox, number, matches ? saved : NULL);

	if (r == -ENOMEM)
		return r;
	*result = r ?: *result;
	sandbox->now.state_lost = !matches;
	if (!sandbox->has_room) {
		sandbox->now.recorded = matches ? pk_records_find(sandbox) : 0;
		return 0;
	}
	/* A start or an end that was saved may not have reached the journal. The slot knows. */
	if (number == sandbox->slot->life) {
		if (!PK_STAGE_HAS_KILL(sandbox->now.stage))
			sandbox->now.stage = PK_STAGE_LIVE;
		pk_records_start(sandbox);
	}
	pk_enforce_resume(sandbox);
	return 0;
}

/* With no room in the kernel, the saved state is all that there is. */
static int restore_without_room(struct pk_sandbox *sandbox, struct pk_saved *saved, int result)
{
	struct pk_slot *slot = sandbox->slot;
	uint64_t number;

	slot->life = PK_ADD(sandbox->env->shared->lives, 1);
	number = result == 0 ? saved->now.number : slot->life;
	if (result == 0 && saved->now.stage != PK_STAGE_KILLED) {
		slot->life = number;
		slot->introduced = saved->now.stage != PK_STAGE_NEW;
		for (size_t i = 0; i < PK_COUNTED; i++)
			pk_slot_whole(slot)->used[i] = (int64_t)saved->now.usage.of[i];
	}
	return resume(sandbox, number, saved, &result);
}

int pk_restore(struct pk_sandbox *sandbox)
{
	__cleanup(pk_saved_release) struct pk_saved saved = {};
	const struct pk_slot *slot = sandbox->slot;
	const struct pk_cause *cause = &slot->cause;
	/* The slot keeps the cause of its last kill, whose record may be owed, or its report asked.
	 */
	bool was_killed =
		cause->life && cause->life != slot->life && (cause->time || !slot->introduced);
	int result = -ENOENT;
	bool was_read;
	int r = 0;

	/* Only an earlier daemon's sandboxes cost a read, and those come before the loop runs. */
	if (!sandbox->env->started)
		result = pk_restore_read(sandbox->env, sandbox->cgroup_id, &saved);
	was_read = result == 0;
	sandbox->has_file = result != -ENOENT;
	if (!sandbox->has_room)
		return restore_without_room(sandbox, &saved, result);
	if (was_read && saved.links && saved.now.number == slot->life &&
	    pk_links_restore(sandbox, saved.links) < 0) {
		result = -EBADMSG;
		was_read = false;
	}
	if (was_killed)
		r = resume(sandbox, cause->life, &saved, &result);
	if (r == 0 && slot->introduced)
		r = resume(sandbox, slot->life, &saved, &result);
	else if (!was_killed)
		r = pk_incarnation_open(sandbox, slot->life, NULL);
	if (r < 0)
		return r;
	pk_rebind_take_over(sandbox, was_read ? &saved : NULL);
	/* After a crash, the newest sandboxes have no file yet, and one gap speaks for all. */
	if ((was_killed || slot->introduced) && result < 0 &&
	    (result != -ENOENT || sandbox->env->all_was_saved))
		report_loss(sandbox, result);
	return 0;
}
