/* Records in words. Whatever these append is one line, and inert in a terminal. */
#pragma once

#include "journal/record.h"

/* What happened, without the time, the type or the sandbox. */
void pk_format_record(struct pk_buf *out, const struct pk_record *record);
/* The same, for where its call has been named already. */
void pk_format_within_call(struct pk_buf *out, const struct pk_record *record);
/* A call's id, and its tool if it has one. */
void pk_format_call(struct pk_buf *out, const cJSON *call);
/* A process's command line, or failing that its program. */
void pk_format_command(struct pk_buf *out, const cJSON *process);
/* A value of any type. */
void pk_format_value(struct pk_buf *out, const cJSON *value);
/* A figure of `usage` or `limits`, in the unit that its key implies. */
void pk_format_amount(struct pk_buf *out, const char *key, double value);
/* Local time, to the millisecond. */
void pk_format_time(struct pk_buf *out, uint64_t time);
