/* The sinks that take records. Each is defined in the file of its name. */
#pragma once

#include "exporters/lib/sink.h"

extern const struct pk_sink_class pk_sink_webhook;
extern const struct pk_sink_class pk_sink_slack;
extern const struct pk_sink_class pk_sink_otlp_logs;
extern const struct pk_sink_class pk_sink_syslog;
extern const struct pk_sink_class pk_sink_stdout;
