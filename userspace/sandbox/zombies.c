#include "sandbox/zombies.h"

#include "sandbox/records.h"
#include "sandbox/sample.h"

/* What exits during the census is counted twice, so that the bound stays a bound. */
void pk_sandbox_census_begin(struct pk_sandbox *sandbox)
{
	sandbox->in_census = !sandbox->unclaimed && PK_LOAD(sandbox->slot->census_asked);
	if (sandbox->in_census)
		sandbox->zombies_before =
			__atomic_exchange_n(&sandbox->slot->zombies, 0, __ATOMIC_SEQ_CST);
}

void pk_sandbox_census_add(struct pk_sandbox *sandbox, uint64_t incarnation)
{
	sandbox->now.zombies += sandbox->in_census && sandbox->now.number == incarnation;
}

/* The last exits may have been missed, and no fork need follow that would ask about them. */
bool pk_sandbox_census_end(struct pk_sandbox *sandbox, int result)
{
	struct pk_slot *slot = sandbox->slot;
	int64_t exits, bound;
	bool again;

	if (!PK_TAKE(sandbox->in_census, false) || sandbox->unclaimed)
		return false;
	pk_records_trouble(sandbox, PK_TROUBLE_CENSUS, result);
	PK_STORE(slot->census_asked, false);
	exits = PK_LOAD(slot->zombies);
	PK_ADD(slot->zombies, result < 0 ? sandbox->zombies_before : (int64_t)sandbox->now.zombies);
	bound = PK_LOAD(slot->zombies) + PK_LOAD(pk_slot_whole(slot)->used[PK_RES_TASKS]);
	again = exits && (uint64_t)bound > sandbox->binding.policy->limits.of[PK_RES_TASKS];
	if (again)
		PK_STORE(slot->census_asked, true);
	if (PK_STAGE_IS_WATCHED(sandbox->now.stage))
		pk_sample_feed(sandbox);
	return again;
}
