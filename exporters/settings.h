/*
 * What to export, and where. The one form is a JSON object: flags are turned into it, a file holds
 * it, and the daemon hands it to the exporter.
 */
#pragma once

#include "base/addr.h"
#include "exporters/lib/sink_settings.h"

/* Strings are borrowed from the JSON. */
struct pk_export_settings {
	const char *user;
	const char *metrics;
	struct pk_endpoint metrics_at;
	uint64_t metrics_sandboxes;
	struct pk_sink_settings sinks[PK_SINKS_MAX];
	size_t sink_count;
};

int pk_export_settings_parse(const cJSON *json, struct pk_export_settings *settings,
			     struct pk_error *error);

const char *pk_sink_kind_name(enum pk_sink_kind kind);
