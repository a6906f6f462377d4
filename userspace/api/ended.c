#include "api/ended.h"

#include "base/text.h"
#include "journal/name.h"
#include "journal/reader.h"

#define FIRST_LOOK 4096

bool pk_record_is_for(const struct pk_record *record, uid_t user)
{
	return !user || pk_get_count(record->json, "sandbox.owner") == user;
}

/* An `end` record is the report, behind the members that every record has. */
static void unwrap(const struct pk_record *record, struct pk_buf *report)
{
	__cleanup(cJSON_Deletep) cJSON *json = cJSON_Duplicate(record->json, true);
	__autofree char *text = NULL;

	while (json && json->child && !pk_streq(json->child->string, "outcome"))
		cJSON_DeleteItemFromArray(json, 0);
	text = cJSON_PrintUnformatted(json);
	pk_buf_reset(report);
	pk_buf_puts(report, text ?: "");
}

static void find_last_end(int dir, uint64_t after, const char *name, uid_t user,
			  struct pk_buf *report)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;

	if (pk_reader_new(dir, &(struct pk_cursor){.seq = after}, &reader) < 0)
		return;
	pk_reader_narrow(reader, "\"type\":\"end\"");
	while (pk_reader_next(reader, &record) > 0)
		if (record->type == PK_RECORD_END && pk_record_is_for(record, user) &&
		    pk_name_matches(pk_get(record->json, "sandbox"), name))
			unwrap(record, report);
}

/* A harness mostly asks about one that has just ended, so look at the newest records first. */
int pk_ended_report(const char *state_dir, const char *name, uid_t user, struct pk_buf *report,
		    struct pk_error *error)
{
	__autoclose int dir = pk_reader_open_dir(state_dir, error);
	struct pk_cursor end = {};

	if (dir < 0)
		return dir;
	pk_reader_find_end(dir, &end);
	for (uint64_t back = FIRST_LOOK;; back *= 16) {
		find_last_end(dir, end.seq - MIN(back, end.seq), name, user, report);
		if (report->len)
			return 0;
		if (back >= end.seq)
			return pk_fail(error, -ESRCH,
				       "no sandbox is called '%s', now or in the journal", name);
	}
}
