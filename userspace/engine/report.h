/* What the agent is told at the end: what was refused, what raised an alert, and why it died. */
#pragma once

#include "base/codec.h"
#include "model/view.h"
#include "policy/policy.h"

#define PK_DENIALS_MAX 128
#define PK_ALERTS_PER_RULE 8
#define PK_ALERTS_MAX 64

/* `entry` is a JSON object, as in the report's `denied`. `context` is that of the verdicts. */
typedef void pk_denial_fn(void *context, const struct pk_event *event, const char *entry);

/* A zeroed one is empty. */
struct pk_report {
	char *killed_for;
	char *reason;
	char *remedy;
	char *killed_in; /* the id of the call whose event it was */
	struct pk_denial *denials;
	uint64_t denials_omitted; /* attempts */
	struct pk_alert *alerts;
	uint64_t alerts_omitted;
};

void pk_report_release(struct pk_report *report);
/* For any denied act. */
void pk_report_note_denial(struct pk_report *report, const struct pk_policy *policy,
			   struct pk_view *view);
/* Appends the entry for this one event. */
void pk_report_write_denial(const struct pk_policy *policy, struct pk_view *view,
			    struct pk_buf *out);
/* The kill of all that the report is about. `remedy` may be NULL. */
void pk_report_note_kill(struct pk_report *report, const struct pk_verdict *verdict,
			 const char *remedy);
/* Any other verdict. */
void pk_report_note_alert(struct pk_report *report, const struct pk_verdict *verdict);
bool pk_report_has_alert(const struct pk_report *report, const char *rule);
void pk_report_write(const struct pk_report *report, size_t budget, struct pk_buf *out);
void pk_report_code(struct pk_report *report, struct pk_codec *codec);
