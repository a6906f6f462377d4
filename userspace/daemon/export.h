/* Keeps an exporter running beside the daemon. Nothing that it does can hold the daemon up. */
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "journal/record.h"

struct pk_export;

/* Appends the members of an answer, as exporters/metrics/feed.h has them. */
typedef void pk_export_answer_fn(void *context, struct pk_buf *out);

/* Whether the exporter is installed, and could start with these settings. It waits for its word. */
int pk_export_check(const cJSON *settings, struct pk_error *error);

/*
 * The journal must be open. Check the settings with pk_export_check() beforehand: from here on,
 * an exporter that fails says why, and is tried again.
 */
int pk_export_start(struct event_base *loop, const char *state_dir, const cJSON *settings,
		    pk_export_answer_fn *answer, void *context, struct pk_export **export,
		    struct pk_error *error);
/* Lets go of the event loop. The exporter runs on, without live figures. */
void pk_export_leave_loop(struct pk_export *export);
/* Close the journal first. It gives the exporter a moment to deliver the last records. */
void pk_export_stop(struct pk_export *export);
