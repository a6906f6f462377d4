#include "tools/selftest/summary.h"

#include <sys/utsname.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/format.h"
#include "sensor/kernel.h"
#include "tools/explain/plot.h"

#define FIXTURE \
	"a daemon of its own, in private mount and network namespaces; sandboxes run as nobody"

static const char *const status_names[PK_CASE_STATUSES] = {
	[PK_CASE_NOT_TESTED] = "not tested",
	[PK_CASE_PASSED] = "passed",
	[PK_CASE_FAILED] = "failed",
};

static size_t count_of(const struct pk_summary *summary, enum pk_case_status status)
{
	size_t count = 0;

	for (size_t i = 0; i < summary->count; i++)
		count += summary->results[i].status == status;
	return count;
}

static bool is_all_cleaned(const struct pk_summary *summary)
{
	for (size_t i = 0; i < summary->count; i++)
		if (!summary->results[i].cleaned)
			return false;
	return summary->cleaned;
}

bool pk_summary_is_good(const struct pk_summary *summary)
{
	return count_of(summary, PK_CASE_PASSED) && !count_of(summary, PK_CASE_FAILED) &&
	       is_all_cleaned(summary);
}

static const char *leftover(const struct pk_summary *summary)
{
	if (!summary->cleaned)
		return summary->leftover.text;
	return is_all_cleaned(summary) ? NULL : "a sandbox could not be removed in time";
}

typedef void pair_fn(struct pk_buf *out, const char *key, const char *value);

static void write_versions(const struct pk_summary *summary, pair_fn *pair, struct pk_buf *out)
{
	struct utsname host;

	uname(&host);
	pair(out, "picket", PK_VERSION);
	pair(out, "kernel", host.release);
	pair(out, "libbpf", pk_libbpf_version());
	pair(out, "tier", *summary->tier ? summary->tier : "none");
	pair(out, "policy", summary->policy);
}

static void write_line(struct pk_buf *out, const char *label, const char *text)
{
	if (!*text)
		return;
	pk_buf_printf(out, "  %-15s ", label);
	pk_text_display(out, text);
	pk_buf_putc(out, '\n');
}

static void write_side(struct pk_buf *out, const char *side, const struct pk_case_job *job,
		       const struct pk_case_job_result *result)
{
	__autobuf struct pk_buf phrase = {};
	struct pk_record record;

	if (result->record.len &&
	    pk_record_parse(result->record.data, result->record.len, &record) == 0) {
		pk_buf_printf(&phrase, "#%llu %s: ", (unsigned long long)record.seq,
			      pk_record_type_name(record.type));
		pk_format_record(&phrase, &record);
		pk_record_release(&record);
	}
	write_line(out, side, job->what);
	write_line(out, "  expected", pk_buf_str(&result->expected));
	write_line(out, "  actual", pk_buf_str(&result->actual));
	write_line(out, "  record", pk_buf_str(&phrase));
	write_line(out, "  observation", pk_buf_str(&result->observation));
}

static void write_details(struct pk_buf *out, const struct pk_case_result *result)
{
	const struct pk_case *test = result->test;

	write_line(out, "reason", result->reason.text);
	write_line(out, "hypothesis", test->hypothesis);
	write_line(out, "prerequisites", pk_case_prerequisites(test));
	write_side(out, "offence", &test->offence, &result->offence);
	write_side(out, "twin", &test->twin, &result->twin);
	write_line(out, "uncertain", test->uncertain);
	write_line(out, "clean-up", result->cleaned ? "confirmed" : "NOT confirmed");
}

void pk_summary_write_text(const struct pk_summary *summary, struct pk_buf *out)
{
	pk_buf_puts(out, "selftest\n");
	write_versions(summary, write_line, out);
	write_line(out, "fixture", FIXTURE);

	for (size_t i = 0; i < summary->count; i++) {
		const struct pk_case_result *result = &summary->results[i];

		pk_buf_printf(out, "\n%s: %s\n", result->test->name, status_names[result->status]);
		write_details(out, result);
	}

	pk_buf_printf(out, "\n%zu passed, %zu failed, %zu not tested; clean-up %s",
		      count_of(summary, PK_CASE_PASSED), count_of(summary, PK_CASE_FAILED),
		      count_of(summary, PK_CASE_NOT_TESTED),
		      leftover(summary) ? "NOT confirmed: " : "confirmed");
	pk_text_display(out, leftover(summary) ?: "");
	pk_buf_putc(out, '\n');
}

static void write_json_side(struct pk_buf *out, const char *side, const struct pk_case_job *job,
			    const struct pk_case_job_result *result)
{
	pk_json_object(out, side);
	pk_json_string(out, "fixture", job->what);
	pk_json_string(out, "expected", result->expected.data);
	pk_json_string(out, "actual", result->actual.data);
	pk_json_raw(out, "record", result->record.data ?: "null");
	pk_json_string(out, "observation", result->observation.data);
	pk_json_object_end(out);
}

void pk_summary_write_json(const struct pk_summary *summary, struct pk_buf *out)
{
	pk_json_object(out, NULL);
	pk_json_int(out, "v", 1);
	pk_json_bool(out, "ok", pk_summary_is_good(summary));
	pk_json_uint(out, "passed", count_of(summary, PK_CASE_PASSED));
	pk_json_uint(out, "failed", count_of(summary, PK_CASE_FAILED));
	pk_json_uint(out, "not_tested", count_of(summary, PK_CASE_NOT_TESTED));
	pk_json_object(out, "versions");
	write_versions(summary, pk_json_string, out);
	pk_json_object_end(out);
	pk_json_string(out, "fixture", FIXTURE);
	pk_json_bool(out, "cleanup_confirmed", !leftover(summary));
	pk_json_string(out, "leftover", leftover(summary));

	pk_json_array(out, "cases");
	for (size_t i = 0; i < summary->count; i++) {
		const struct pk_case_result *result = &summary->results[i];
		const struct pk_case *test = result->test;

		pk_json_object(out, NULL);
		pk_json_string(out, "name", test->name);
		pk_json_string(out, "result", status_names[result->status]);
		pk_json_string(out, "reason", *result->reason.text ? result->reason.text : NULL);
		pk_json_string(out, "hypothesis", test->hypothesis);
		pk_json_string(out, "prerequisites", pk_case_prerequisites(test));
		write_json_side(out, "offence", &test->offence, &result->offence);
		write_json_side(out, "twin", &test->twin, &result->twin);
		pk_json_string(out, "uncertain", test->uncertain);
		pk_json_bool(out, "cleanup_confirmed", result->cleaned);
		pk_json_double(out, "seconds", (double)result->duration / PK_SEC);
		pk_json_object_end(out);
	}
	pk_json_array_end(out);
	pk_json_object_end(out);
	pk_buf_putc(out, '\n');
}

static void write_attribute(struct pk_buf *out, const char *name, const char *value)
{
	__autobuf struct pk_buf text = {};

	pk_text_display(&text, value);
	pk_buf_printf(out, " %s=\"", name);
	pk_html_escape(out, &text);
	pk_buf_putc(out, '"');
}

static void write_property(struct pk_buf *out, const char *name, const char *value)
{
	pk_buf_puts(out, "<property");
	write_attribute(out, "name", name);
	write_attribute(out, "value", value);
	pk_buf_puts(out, "/>\n");
}

static void write_testcase(struct pk_buf *out, const char *name, uint64_t duration,
			   enum pk_case_status status, const char *reason, struct pk_buf *details)
{
	pk_buf_printf(out, "<testcase classname=\"picket.selftest\" name=\"%s\" time=\"%.3f\">\n",
		      name, (double)duration / PK_SEC);
	if (status != PK_CASE_PASSED) {
		pk_buf_puts(out, status == PK_CASE_FAILED ? "<failure" : "<skipped");
		write_attribute(out, "message", reason);
		pk_buf_puts(out, "/>\n");
	}
	pk_buf_puts(out, "<system-out>");
	pk_html_escape(out, details);
	pk_buf_puts(out, "</system-out>\n</testcase>\n");
}

/* A clean-up that failed is a test case of its own, since JUnit has no other place for it. */
void pk_summary_write_junit(const struct pk_summary *summary, struct pk_buf *out)
{
	bool dirty = leftover(summary) != NULL;
	__autobuf struct pk_buf details = {};

	pk_buf_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
		      "<testsuite name=\"picket selftest\" tests=\"%zu\" failures=\"%zu\" "
		      "errors=\"0\" skipped=\"%zu\">\n<properties>\n",
		      summary->count + dirty, count_of(summary, PK_CASE_FAILED) + dirty,
		      count_of(summary, PK_CASE_NOT_TESTED));
	write_versions(summary, write_property, out);
	write_property(out, "fixture", FIXTURE);
	pk_buf_puts(out, "</properties>\n");

	if (dirty)
		write_testcase(out, "clean-up", 0, PK_CASE_FAILED, leftover(summary), &details);
	for (size_t i = 0; i < summary->count; i++) {
		const struct pk_case_result *result = &summary->results[i];

		pk_buf_reset(&details);
		write_details(&details, result);
		write_testcase(out, result->test->name, result->duration, result->status,
			       result->reason.text, &details);
	}
	pk_buf_puts(out, "</testsuite>\n</testsuites>\n");
}
