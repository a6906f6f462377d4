/* What OTLP's logs and metrics share: a channel to a collector, and attributes. */
#pragma once

#include "exporters/lib/proto.h"
#include "exporters/lib/sink.h"

enum pk_otlp_signal {
	PK_OTLP_LOGS,
	PK_OTLP_METRICS,
};

struct pk_otlp {
	struct pk_collector collector;
	bool json;
	bool gzip;
	bool retry_all;
	cJSON *resource; /* attributes */
};

/* Whether the settings and the environment leave this signal on. */
bool pk_otlp_wanted(const struct pk_sink_settings *settings, enum pk_otlp_signal signal);

/* What the settings leave open comes from the OTEL_* variables. */
int pk_otlp_prepare(struct pk_otlp *otlp, const struct pk_sink_settings *settings,
		    enum pk_otlp_signal signal, struct pk_error *error);
void pk_otlp_release(struct pk_otlp *otlp);
int pk_otlp_interval(const struct pk_sink_settings *settings, uint64_t *interval,
		     struct pk_error *error);

/* Sends log records, or metrics, each written as field 2. In JSON they have commas between. */
void pk_otlp_export(struct pk_otlp *otlp, enum pk_otlp_signal signal, const char *items, size_t len,
		    struct pk_result *result);

/* A KeyValue, as an item of the list `field`. */
void pk_otlp_attribute(struct pk_proto *proto, unsigned int field, const char *key,
		       const cJSON *value);
void pk_otlp_attribute_text(struct pk_proto *proto, unsigned int field, const char *key,
			    const char *text);
