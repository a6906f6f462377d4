/* From a survey to a policy that allows what was seen and little else. */
#pragma once

#include "tools/learn/survey.h"

#define PK_LEARNED_RULE "unlearned-destination"

/*
 * Writes the survey's policy with what was learned, as its difference from the nearest shipped
 * one. With `bind_exec`, or if the policy has one, that includes exec.allow. `notes` gets a line
 * for each thing that was left out or guessed.
 *
 * Each phase gets what was needed in it. The policy alone gets what was needed in no phase; if no
 * run was ever in none, it gets what every phase needed.
 */
int pk_draft_write(struct pk_survey *survey, bool bind_exec, struct pk_buf *out,
		   struct pk_buf *notes, struct pk_error *error);
