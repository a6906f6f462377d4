#pragma once

#include "exporters/lib/otlp.h"
#include "exporters/metrics/metrics.h"

/* Sends a snapshot of the metrics at intervals, in a thread of its own. It starts zeroed. */
struct pk_pusher {
	struct pk_worker worker;
	struct pk_otlp otlp;
	uint64_t interval;
	struct pk_metrics *metrics; /* set before its worker starts */
};

int pk_pusher_prepare(struct pk_pusher *pusher, const struct pk_sink_settings *settings,
		      struct pk_error *error);
