#include "tools/selftest/findings.h"

#include <bpf/libbpf.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/phrase.h"
#include "tools/explain/plot.h"

#define FIXTURE \
	"a daemon of its own, in private mount and network namespaces; sandboxes run as nobody"

static const char *const results[PK_RESULTS] = {
	[PK_RESULT_NOT_TESTED] = "not tested",
	[PK_RESULT_PASSED] = "passed",
	[PK_RESULT_FAILED] = "failed",
};

static size_t count_of(const struct pk_findings *findings, enum pk_result result)
{
	size_t count = 0;

	for (size_t i = 0; i < findings->count; i++)
		count += findings->hearings[i].result == result;
	return count;
}

static bool is_all_cleaned(const struct pk_findings *findings)
{
	for (size_t i = 0; i < findings->count; i++)
		if (!findings->hearings[i].cleaned)
			return false;
	return findings->cleaned;
}

bool pk_findings_are_good(const struct pk_findings *findings)
{
	return count_of(findings, PK_RESULT_PASSED) && !count_of(findings, PK_RESULT_FAILED) &&
	       is_all_cleaned(findings);
}

static const char *leftover(const struct pk_findings *findings)
{
	if (!findings->cleaned)
		return findings->leftover.text;
	return is_all_cleaned(findings) ? NULL : "a sandbox could not be removed in time";
}

typedef void pair_fn(struct pk_buf *out, const char *key, const char *value);

static void write_versions(const struct pk_findings *findings, pair_fn *pair, struct pk_buf *out)
{
	struct utsname host;

	uname(&host);
	pair(out, "picket", PK_VERSION);
	pair(out, "kernel", host.release);
	pair(out, "libbpf", libbpf_version_string() + strlen("v"));
	pair(out, "tier", *findings->tier ? findings->tier : "none");
	pair(out, "policy", findings->policy);
}

static void write_line(struct pk_buf *out, const char *label, const char *text)
{
	if (!*text)
		return;
	pk_buf_printf(out, "  %-15s ", label);
	pk_text_display(out, text);
	pk_buf_putc(out, '\n');
}

static void write_side(struct pk_buf *out, const char *side, const struct pk_deed *deed,
		       const struct pk_deed_account *account)
{
	__autobuf struct pk_buf phrase = {};
	struct pk_record record;

	if (account->record.len &&
	    pk_record_parse(account->record.data, account->record.len, &record) == 0) {
		pk_buf_printf(&phrase, "#%llu %s: ", (unsigned long long)record.seq,
			      pk_record_type_name(record.type));
		pk_phrase_record(&phrase, &record);
		pk_record_release(&record);
	}
	write_line(out, side, deed->what);
	write_line(out, "  expected", pk_buf_str(&account->expected));
	write_line(out, "  actual", pk_buf_str(&account->actual));
	write_line(out, "  record", pk_buf_str(&phrase));
	write_line(out, "  observation", pk_buf_str(&account->observation));
}

static void write_details(struct pk_buf *out, const struct pk_hearing *hearing)
{
	const struct pk_trial *trial = hearing->trial;

	write_line(out, "reason", hearing->reason.text);
	write_line(out, "hypothesis", trial->hypothesis);
	write_line(out, "prerequisites", pk_hearing_prerequisites(hearing));
	write_side(out, "offence", &trial->offence, &hearing->offence);
	write_side(out, "twin", &trial->twin, &hearing->twin);
	write_line(out, "uncertain", trial->uncertain);
	write_line(out, "clean-up", hearing->cleaned ? "confirmed" : "NOT confirmed");
}

void pk_findings_write_text(const struct pk_findings *findings, struct pk_buf *out)
{
	pk_buf_puts(out, "selftest\n");
	write_versions(findings, write_line, out);
	write_line(out, "fixture", FIXTURE);

	for (size_t i = 0; i < findings->count; i++) {
		const struct pk_hearing *hearing = &findings->hearings[i];

		pk_buf_printf(out, "\n%s: %s\n", hearing->trial->name, results[hearing->result]);
		write_details(out, hearing);
	}

	pk_buf_printf(out, "\n%zu passed, %zu failed, %zu not tested; clean-up %s",
		      count_of(findings, PK_RESULT_PASSED), count_of(findings, PK_RESULT_FAILED),
		      count_of(findings, PK_RESULT_NOT_TESTED),
		      leftover(findings) ? "NOT confirmed: " : "confirmed");
	pk_text_display(out, leftover(findings) ?: "");
	pk_buf_putc(out, '\n');
}

static void write_json_side(struct pk_buf *out, const char *side, const struct pk_deed *deed,
			    const struct pk_deed_account *account)
{
	pk_json_object(out, side);
	pk_json_string(out, "fixture", deed->what);
	pk_json_string(out, "expected", account->expected.data);
	pk_json_string(out, "actual", account->actual.data);
	pk_json_raw(out, "record", account->record.data ?: "null");
	pk_json_string(out, "observation", account->observation.data);
	pk_json_object_end(out);
}

void pk_findings_write_json(const struct pk_findings *findings, struct pk_buf *out)
{
	pk_json_object(out, NULL);
	pk_json_int(out, "v", 1);
	pk_json_bool(out, "ok", pk_findings_are_good(findings));
	pk_json_uint(out, "passed", count_of(findings, PK_RESULT_PASSED));
	pk_json_uint(out, "failed", count_of(findings, PK_RESULT_FAILED));
	pk_json_uint(out, "not_tested", count_of(findings, PK_RESULT_NOT_TESTED));
	pk_json_object(out, "versions");
	write_versions(findings, pk_json_string, out);
	pk_json_object_end(out);
	pk_json_string(out, "fixture", FIXTURE);
	pk_json_bool(out, "cleanup_confirmed", !leftover(findings));
	pk_json_string(out, "leftover", leftover(findings));

	pk_json_array(out, "cases");
	for (size_t i = 0; i < findings->count; i++) {
		const struct pk_hearing *hearing = &findings->hearings[i];
		const struct pk_trial *trial = hearing->trial;

		pk_json_object(out, NULL);
		pk_json_string(out, "name", trial->name);
		pk_json_string(out, "result", results[hearing->result]);
		pk_json_string(out, "reason", *hearing->reason.text ? hearing->reason.text : NULL);
		pk_json_string(out, "hypothesis", trial->hypothesis);
		pk_json_string(out, "prerequisites", pk_hearing_prerequisites(hearing));
		write_json_side(out, "offence", &trial->offence, &hearing->offence);
		write_json_side(out, "twin", &trial->twin, &hearing->twin);
		pk_json_string(out, "uncertain", trial->uncertain);
		pk_json_bool(out, "cleanup_confirmed", hearing->cleaned);
		pk_json_double(out, "seconds", (double)hearing->duration / PK_SEC);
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
			   enum pk_result result, const char *reason, struct pk_buf *details)
{
	pk_buf_printf(out, "<testcase classname=\"picket.selftest\" name=\"%s\" time=\"%.3f\">\n",
		      name, (double)duration / PK_SEC);
	if (result != PK_RESULT_PASSED) {
		pk_buf_puts(out, result == PK_RESULT_FAILED ? "<failure" : "<skipped");
		write_attribute(out, "message", reason);
		pk_buf_puts(out, "/>\n");
	}
	pk_buf_puts(out, "<system-out>");
	pk_html_escape(out, details);
	pk_buf_puts(out, "</system-out>\n</testcase>\n");
}

/* A clean-up that failed is a test case of its own, since JUnit has no other place for it. */
void pk_findings_write_junit(const struct pk_findings *findings, struct pk_buf *out)
{
	bool dirty = leftover(findings) != NULL;
	__autobuf struct pk_buf details = {};

	pk_buf_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
		      "<testsuite name=\"picket selftest\" tests=\"%zu\" failures=\"%zu\" "
		      "errors=\"0\" skipped=\"%zu\">\n<properties>\n",
		      findings->count + dirty, count_of(findings, PK_RESULT_FAILED) + dirty,
		      count_of(findings, PK_RESULT_NOT_TESTED));
	write_versions(findings, write_property, out);
	write_property(out, "fixture", FIXTURE);
	pk_buf_puts(out, "</properties>\n");

	if (dirty)
		write_testcase(out, "clean-up", 0, PK_RESULT_FAILED, leftover(findings), &details);
	for (size_t i = 0; i < findings->count; i++) {
		const struct pk_hearing *hearing = &findings->hearings[i];

		pk_buf_reset(&details);
		write_details(&details, hearing);
		write_testcase(out, hearing->trial->name, hearing->duration, hearing->result,
			       hearing->reason.text, &details);
	}
	pk_buf_puts(out, "</testsuite>\n</testsuites>\n");
}
