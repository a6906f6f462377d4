#include "sandbox/lifecycle.h"

#define RECORDS (PK_DO_RECORD_KILL | PK_DO_RECORD_END)

static const struct step {
	enum pk_stage to;
	unsigned int effects;
} steps[PK_STAGES][PK_TRANSITIONS] = {
	[PK_STAGE_NEW][PK_ON_BEGIN] = {PK_STAGE_LIVE, PK_DO_START},
	[PK_STAGE_LIVE][PK_ON_KILL] = {PK_STAGE_KILLING, PK_DO_KILL},
	[PK_STAGE_LIVE][PK_ON_END] = {PK_STAGE_ENDED, PK_DO_RECORD_END},
	[PK_STAGE_KILLING][PK_ON_TIMEOUT] = {PK_STAGE_OVERDUE, RECORDS},
	[PK_STAGE_KILLING][PK_ON_EMPTY] = {PK_STAGE_KILLED, RECORDS | PK_DO_RENEW},
	[PK_STAGE_OVERDUE][PK_ON_EMPTY] = {PK_STAGE_KILLED, PK_DO_RENEW},
};

unsigned int pk_lifecycle_step(enum pk_stage *stage, enum pk_transition transition)
{
	const struct step *step = &steps[*stage][transition];

	if (step->effects)
		*stage = step->to;
	return step->effects;
}
