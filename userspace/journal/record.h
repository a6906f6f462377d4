/* One line of the journal, and what its readers share: types, severities and access to fields. */
#pragma once

#include <cjson/cJSON.h>

#include "base/buf.h"

/* The longest line, with its newline. */
#define PK_RECORD_MAX ((size_t)1 << 20)

/* The exporter saves its counters in this order, so a new type goes last but one. */
enum pk_record_type {
	PK_RECORD_START,
	PK_RECORD_END,
	PK_RECORD_EVENT,
	PK_RECORD_ALERT,
	PK_RECORD_FREEZE,
	PK_RECORD_THAW,
	PK_RECORD_KILL,
	PK_RECORD_GAP,
	PK_RECORD_CALL,
	PK_RECORD_PHASE,
	PK_RECORD_OTHER, /* written by a later version */
};

enum pk_severity {
	PK_SEVERITY_INFO,
	PK_SEVERITY_WARNING,
	PK_SEVERITY_ERROR,
	PK_SEVERITY_CRITICAL,
	PK_SEVERITIES,
};

struct pk_record {
	uint64_t seq;
	uint64_t time; /* nanoseconds since 1970 */
	enum pk_record_type type;
	const char *line; /* borrowed; has no newline, and no terminator */
	size_t len;
	cJSON *json;
	bool synthetic; /* a gap that is in no file: a reader made it for what it missed */
};

PK_DEFINE_CLEANUP(cJSON *, cJSON_Delete)

enum pk_record_type pk_record_type_of(const char *name);
const char *pk_record_type_name(enum pk_record_type type);
enum pk_severity pk_record_severity(const struct pk_record *record);
const char *pk_severity_name(enum pk_severity severity);
bool pk_record_is_verdict(const struct pk_record *record);
/* Such a `kill` ends one call, and its sandbox lives on. */
bool pk_record_is_call_kill(const struct pk_record *record);

/* Appends a whole line. */
void pk_record_write(struct pk_buf *out, uint64_t seq, uint64_t time, const char *type,
		     const char *members);
void pk_record_write_gap(struct pk_buf *out, uint64_t seq, uint64_t time, const char *reason,
			 uint64_t lost);

/* Returns -EBADMSG for anything but one JSON object in clean UTF-8, with seq, time and type. */
int pk_record_parse(const char *line, size_t len, struct pk_record *record);
void pk_record_release(struct pk_record *record);

/*
 * `path` is keys joined by dots, as "sandbox.name", or "" for `json` itself. What is missing, or is
 * of another type, comes back as NULL, "" and 0. A count is a number brought into range.
 */
const cJSON *pk_get(const cJSON *json, const char *path);
const char *pk_get_text(const cJSON *json, const char *path);
const char *pk_get_text_or_null(const cJSON *json, const char *path);
double pk_get_number(const cJSON *json, const char *path);
uint64_t pk_get_count(const cJSON *json, const char *path);

/* Whether a verdict, given or only observed, is on its call alone. */
bool pk_verdict_is_on_call(const cJSON *verdict);

/* Whether a row of `ps` is of a sandbox that picket has no room for, and so has no figures of. */
bool pk_row_lacks_room(const cJSON *row);
