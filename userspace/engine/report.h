/* What the agent is told at the end: what was refused, what raised an alert, and why it died. */
#pragma once

#include "base/codec.h"
#include "model/view.h"
#include "policy/policy.h"

#define PK_DENIALS_MAX 128
#define PK_ALERTS_PER_RULE 8
#define PK_ALERTS_MAX 64

/* A zeroed one is empty. */
struct pk_report {
	char *killed_for;
	char *reason;
	char *remedy;
	struct pk_denial *denials;
	uint64_t denials_omitted; /* attempts */
	struct pk_alert *alerts;
	uint64_t alerts_omitted;
};

void pk_report_release(struct pk_report *report);
/* For any denied act. */
void pk_report_note_denial(struct pk_report *report, const struct pk_policy *policy,
			   struct pk_view *view);
void pk_report_note_verdict(struct pk_report *report, const struct pk_verdict *verdict);
void pk_report_write(const struct pk_report *report, size_t budget, struct pk_buf *out);
void pk_report_code(struct pk_report *report, struct pk_codec *codec);
