/* The settings of one sink, as exporters/settings.c reads them. */
#pragma once

#include "journal/filter.h"

#define PK_SINKS_MAX 16
#define PK_SINK_NAME 48

enum pk_sink_kind {
	PK_SINK_WEBHOOK,
	PK_SINK_SLACK,
	PK_SINK_OTLP,
	PK_SINK_SYSLOG,
	PK_SINK_STDOUT,
	PK_SINK_KINDS,
};

/* What is not given is NULL or 0. */
struct pk_sink_settings {
	enum pk_sink_kind kind;
	char name[PK_SINK_NAME];
	struct pk_filter filter;
	const char *severity;
	const char *start;
	const char *format;
	uint64_t batch_records;
	uint64_t batch_bytes;
	uint64_t timeout;

	const char *url;
	const char *url_file;
	const char *ca_file;
	const char *cert_file;
	const char *key_file;
	const char *token_file;
	const char *headers_file;
	const char *secret_file;
	const char *compression;

	const char *protocol;
	const char *retry;
	const char *signals;
	uint64_t interval;

	const char *header;
	const char *facility;
	uint64_t message_bytes;
};

#define PK_SYSLOG_FACILITIES                                                                       \
	"kern|user|mail|daemon|auth|syslog|lpr|news|uucp|cron|authpriv|ftp|ntp|audit|alert|clock|" \
	"local0|local1|local2|local3|local4|local5|local6|local7"
