/* The options that choose sinks, which `picket daemon` and `picket export` share. */
#pragma once

#include "cli/cli.h"
#include "journal/record.h"

/* clang-format off */
#define PK_OPTIONS_EXPORT \
	{"metrics", 0, "ADDR:PORT", "serve Prometheus metrics, /healthz and /readyz"}, \
	{"webhook", 0, "URL", "POST the records, as JSON arrays"}, \
	{"slack", 0, "URL", "POST verdicts and gaps, as Slack messages"}, \
	{"otlp", 0, "URL", "send OTLP logs and metrics ('env': as OTEL_* say)"}, \
	{"syslog", 0, "URL", "send to udp://, tcp:// or tls://HOST, or unix:///PATH"}, \
	{"stdout", 0, NULL, "print the records, as JSON Lines"}, \
	{"sink-option", 0, "KEY=VALUE", "a setting of the sink before it, as severity=error"}, \
	{"export-config", 0, "FILE", "sinks and their settings, in JSON"}, \
	{"export-user", 0, "USER", "the exporter's user (default: an unused id)"}
/* clang-format on */

/*
 * Lays the options over *settings, an object as exporters/settings.h reads it, or NULL. It is
 * still NULL afterwards if nothing is to be exported. The caller deletes it, whatever the result.
 */
int pk_cli_export_settings(const struct pk_args *args, cJSON **settings, struct pk_error *error);

extern const struct pk_command pk_command_export;
