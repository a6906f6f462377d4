#include "sandbox/usage.h"

void pk_usage_read_account(struct pk_account *account, const struct pk_limits *limits,
			   struct pk_usage *usage)
{
	for (unsigned int i = 0; i < PK_COUNTED; i++) {
		int64_t used = PK_LOAD(account->used[i]);

		usage->of[i] = (uint64_t)MAX(used, 0);
		if (account->over >> i & 1 && usage->of[i] <= limits->of[i])
			__atomic_and_fetch(&account->over, ~(1U << i), __ATOMIC_SEQ_CST);
	}
}

/* The clock stands while the sandbox is empty. */
static uint64_t wall_time(struct pk_slot *slot)
{
	uint64_t since = PK_LOAD(pk_slot_whole(slot)->since);
	uint64_t until = PK_LOAD(slot->emptied) ?: pk_clock_now();
	uint64_t began = since + PK_LOAD(slot->idle);

	return since && until > began ? until - began : 0;
}

void pk_usage_refresh(struct pk_sandbox *sandbox)
{
	struct pk_incarnation *now = &sandbox->now;
	struct pk_usage *usage = &now->usage;
	struct pk_slot *slot = sandbox->slot;
	uint64_t denials;

	if (!PK_STAGE_IS_WATCHED(now->stage) || now->number != slot->life)
		return;
	pk_usage_read_account(pk_slot_whole(slot), &sandbox->binding.policy->limits, usage);
	usage->of[PK_RES_PROCESSES] = MAX(usage->of[PK_RES_PROCESSES], now->listed_processes);
	usage->of[PK_RES_TASKS] = MAX(usage->of[PK_RES_TASKS], now->listed_tasks) + now->zombies;
	usage->of[PK_RES_WALL] = wall_time(slot);
	usage->of[PK_RES_FAILED_FORKS] = PK_LOAD(slot->failed_forks);
	now->oom_kills = PK_LOAD(slot->oom_kills);
	denials = MAX(PK_LOAD(slot->denials), now->denials);
	sandbox->env->totals.denials += denials - now->denials;
	now->denials = denials;
	now->peak_processes = MAX(MAX(now->peak_processes, usage->of[PK_RES_PROCESSES]),
				  (uint64_t)slot->peak_processes);
	now->peak_tasks =
		MAX(MAX(now->peak_tasks, usage->of[PK_RES_TASKS]), (uint64_t)slot->peak_tasks);
}

void pk_usage_set_cpu(struct pk_sandbox *sandbox, uint64_t usec)
{
	uint64_t used = usec * PK_USEC;

	sandbox->now.usage.of[PK_RES_CPU] = used - MIN(sandbox->slot->cpu_before, used);
}
