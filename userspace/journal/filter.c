#include "journal/filter.h"

#include <fnmatch.h>

#include "base/text.h"

int pk_filter_add_types(struct pk_filter *filter, const char *names, struct pk_error *error)
{
	__autofree char *copy = strdup(names);
	__autobuf struct pk_buf known = {};
	char *rest = copy;

	if (!copy)
		return pk_fail(error, -ENOMEM, "out of memory");
	for (char *name; (name = strsep(&rest, ","));) {
		enum pk_record_type type = pk_record_type_of(name + strspn(name, " "));

		if (type != PK_RECORD_OTHER) {
			filter->types |= 1U << type;
			continue;
		}
		for (type = 0; type < PK_RECORD_OTHER; type++)
			pk_buf_printf(&known, "%s%s", type ? ", " : "", pk_record_type_name(type));
		return pk_fail(error, -EINVAL, "'%s' is not a type of record (%s)", name,
			       pk_buf_str(&known));
	}
	return 0;
}

int pk_filter_set_severity(struct pk_filter *filter, const char *name, struct pk_error *error)
{
	for (enum pk_severity severity = 0; severity < PK_SEVERITIES; severity++) {
		if (pk_streq(name, pk_severity_name(severity))) {
			filter->severity = severity;
			return 0;
		}
	}
	return pk_fail(error, -EINVAL, "'%s' is not a severity (info, warning, error, critical)",
		       name);
}

static bool is_empty(const char **patterns)
{
	return !patterns || !*patterns;
}

/* A name such as "job[1]" is no glob to the one who pastes it. */
static bool any_matches(const char **patterns, const char *text)
{
	for (; *text && *patterns; patterns++)
		if (pk_streq(*patterns, text) || fnmatch(*patterns, text, 0) == 0)
			return true;
	return false;
}

bool pk_filter_matches(const struct pk_filter *filter, const struct pk_record *record)
{
	const cJSON *json = record->json;

	if (filter->types && !(filter->types & 1U << record->type))
		return false;
	if (pk_record_severity(record) < filter->severity)
		return false;
	if (record->time < filter->since || (filter->until && record->time > filter->until))
		return false;
	if (!is_empty(filter->rules) && !any_matches(filter->rules, pk_get_text(json, "rule")))
		return false;
	if (!is_empty(filter->calls) && !any_matches(filter->calls, pk_get_text(json, "call.id")))
		return false;
	return is_empty(filter->sandboxes) ||
	       any_matches(filter->sandboxes, pk_get_text(json, "sandbox.name")) ||
	       any_matches(filter->sandboxes, pk_get_text(json, "sandbox.id"));
}

static bool any_may_match(const char **patterns, const struct pk_archive_summary *summary,
			  enum pk_archive_key key)
{
	if (is_empty(patterns))
		return true;
	for (; *patterns; patterns++)
		if (strpbrk(*patterns, "*?[\\") ||
		    pk_archive_summary_may_have(summary, key, *patterns))
			return true;
	return false;
}

bool pk_filter_may_match(const struct pk_filter *filter, const struct pk_archive_summary *summary)
{
	return (!filter->types || filter->types & summary->types) &&
	       summary->gravest >= filter->severity && summary->latest >= filter->since &&
	       (!filter->until || summary->earliest <= filter->until) &&
	       any_may_match(filter->rules, summary, PK_ARCHIVE_RULE) &&
	       any_may_match(filter->calls, summary, PK_ARCHIVE_CALL) &&
	       any_may_match(filter->sandboxes, summary, PK_ARCHIVE_SANDBOX);
}
