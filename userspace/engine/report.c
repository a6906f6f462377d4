#include "engine/report.h"

#include <utlist.h>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/remedy.h"
#include "model/describe.h"
#include "model/members.h"

/* Room for the names of the lists and the counts of what was left out. */
#define FRAME_BYTES 128

struct pk_denial {
	UT_hash_handle hh;
	uint64_t key;
	uint64_t count;
	char members[]; /* all but the count, as JSON */
};

struct pk_alert {
	struct pk_alert *next;
	bool first_of_rule;
	char rule[PK_RULE_ID_MAX];
	char json[];
};

void pk_report_release(struct pk_report *report)
{
	free(report->killed_for);
	free(report->reason);
	free(report->remedy);
	free(report->killed_in);
	PK_HASH_DESTROY(hh, report->denials, free);
	while (report->alerts)
		free(PK_TAKE(report->alerts, report->alerts->next));
}

static const char *cause_of(const struct pk_event *event)
{
	static const char *const hello_causes[] = {
		[PK_HELLO_NAMED] = "the server name is not allowed",
		[PK_HELLO_NAMELESS] = "the connection names no server",
		[PK_HELLO_UNREADABLE] = "the server name cannot be read",
	};

	if (event->flags & PK_F_METADATA)
		return "a cloud metadata address";
	if (event->flags & PK_F_LISTED)
		return "denied by the policy";
	if (event->kind == PK_EVENT_CONNECT && event->net.hello &&
	    !(event->flags & PK_F_TOOL_SCOPE))
		return hello_causes[MIN(event->net.hello, PK_HELLO_UNREADABLE)];
	if (event->flags & PK_F_TOOL_SCOPE)
		return "outside the scope of tool {tool}";
	if (event->flags & PK_F_PROXY)
		return "refused by the proxy";
	switch (event->kind) {
	case PK_EVENT_FILE:
		return "the file is outside the policy's lists";
	case PK_EVENT_EXEC:
		return "the program is not allowed";
	case PK_EVENT_SOCKET:
		return "a socket below IP would bypass the gate";
	case PK_EVENT_LOOKUP:
		return "the name is not allowed";
	default:
		return (event->flags & (PK_F_LOOPBACK | PK_F_OWN)) == PK_F_LOOPBACK
			       ? "a loopback port that is not allowed"
			       : "the destination is not allowed";
	}
}

static void write_path(struct pk_view *view, struct pk_buf *out)
{
	__autobuf struct pk_buf text = {};

	pk_describe(view->event->kind == PK_EVENT_FILE ? "{path}" : "{exe}", view, 0, &text);
	pk_json_string(out, "path", pk_buf_str(&text));
	pk_json_bool(out, "prevented", view->event->flags & PK_F_PREVENTED);
}

static void write_dest(struct pk_view *view, struct pk_buf *out)
{
	const struct pk_event *event = view->event;
	bool lookup = event->kind == PK_EVENT_LOOKUP;
	__autobuf struct pk_buf text = {};

	if (lookup)
		pk_describe("{name}", view, 0, &text);
	else
		pk_describe_dest(&event->net.dest, view->name, false, &text);
	pk_json_string(out, "dest", pk_buf_str(&text));
	pk_json_string(out, "name", view->name);
	if (lookup)
		pk_json_raw(out, "port", "null");
	else
		pk_json_uint(out, "port", event->net.dest.port);
}

static void write_denial(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out)
{
	const struct pk_event *event = view->event;
	__autobuf struct pk_buf text = {};

	pk_json_string(out, "event", pk_kinds[event->kind].name);
	if (event->kind == PK_EVENT_CONNECT || event->kind == PK_EVENT_LOOKUP ||
	    event->kind == PK_EVENT_SEND)
		write_dest(view, out);
	else
		write_path(view, out);
	pk_json_string(out, "program", event->program);
	pk_call_write(event->call, NULL, out);

	if (event->flags & PK_F_DENIED) {
		pk_describe(cause_of(event), view, 0, &text);
		pk_buf_puts(&text, ": ");
		pk_describe_remedy(policy, view, &text);
	} else {
		pk_buf_printf(&text, "denied by the rule %s", event->decided_by);
	}
	pk_json_string(out, "reason", pk_buf_str(&text));
}

void pk_report_write_denial(const struct pk_policy *policy, struct pk_view *view,
			    struct pk_buf *out)
{
	pk_json_object(out, NULL);
	write_denial(policy, view, out);
	pk_json_uint(out, "count", view->event->count);
	pk_json_object_end(out);
}

/* Files that one entry would allow are one denial, but each under a deny entry is told of. */
static uint64_t key_of(const struct pk_view *view)
{
	const struct pk_event *event = view->event;
	const char *program = event->program ?: "";
	const char *name = view->name ?: "";
	uint64_t key[2] = {event->kind, 0};

	if (event->kind == PK_EVENT_FILE) {
		key[1] = event->act.forbidden ?: event->flags & PK_F_WRITE;
		name = (event->act.entry ? NULL : event->act.exception) ?: event->act.path ?: "";
	} else if (event->kind == PK_EVENT_EXEC) {
		key[1] = event->tools;
		name = event->exec.script ?: "";
	} else if (event->kind == PK_EVENT_CONNECT || event->kind == PK_EVENT_SEND) {
		key[1] = (uint64_t)event->net.hello << 16 | event->net.dest.port;
		key[0] = pk_hash_keyed(key, &event->net.dest.addr, sizeof(struct pk_addr));
	}
	if (*name)
		key[0] = pk_hash_keyed(key, name, strlen(name));
	if (event->call)
		key[0] = pk_hash_keyed(key, event->call, strlen(event->call));
	return pk_hash_keyed(key, program, strlen(program));
}

static struct pk_denial *add_denial(struct pk_report *report, uint64_t key, const char *members)
{
	size_t size = strlen(members) + 1;
	__autofree struct pk_denial *denial = calloc(1, sizeof(*denial) + size);

	if (!denial)
		return NULL;
	denial->key = key;
	memcpy(denial->members, members, size);
	HASH_ADD(hh, report->denials, key, sizeof(key), denial);
	return PK_HASH_ADDED(denial->hh) ? TAKE_PTR(denial) : NULL;
}

void pk_report_note_denial(struct pk_report *report, const struct pk_policy *policy,
			   struct pk_view *view)
{
	__autobuf struct pk_buf members = {};
	uint64_t key = key_of(view);
	struct pk_denial *denial;

	HASH_FIND(hh, report->denials, &key, sizeof(key), denial);
	if (!denial && HASH_COUNT(report->denials) < pk_event_share(view->event, PK_DENIALS_MAX)) {
		write_denial(policy, view, &members);
		denial = members.failed ? NULL : add_denial(report, key, members.data);
	}
	*(denial ? &denial->count : &report->denials_omitted) += view->event->count;
}

static bool add_alert(struct pk_report *report, const char *rule, const char *json)
{
	size_t size = strlen(json) + 1;
	struct pk_alert *alert;
	size_t of_rule = 0;
	size_t total = 0;

	LL_FOREACH(report->alerts, alert) {
		of_rule += pk_streq(alert->rule, rule);
		total++;
	}
	/* The first alert of a rule always has room: there are only so many rules. */
	if (of_rule >= PK_ALERTS_PER_RULE || (of_rule && total >= PK_ALERTS_MAX))
		return false;
	alert = calloc(1, sizeof(*alert) + size);
	if (!alert)
		return false;
	alert->first_of_rule = !of_rule;
	pk_text_copy(alert->rule, sizeof(alert->rule), rule);
	memcpy(alert->json, json, size);
	LL_APPEND(report->alerts, alert);
	return true;
}

static void set_text(char **target, const char *text)
{
	free(PK_TAKE(*target, text ? strdup(text) : NULL));
}

void pk_report_note_kill(struct pk_report *report, const struct pk_verdict *verdict,
			 const char *remedy)
{
	set_text(&report->killed_for, verdict->rule);
	set_text(&report->reason, verdict->reason);
	set_text(&report->remedy, remedy);
	set_text(&report->killed_in, verdict->event ? verdict->event->call : NULL);
}

bool pk_report_has_alert(const struct pk_report *report, const char *rule)
{
	const struct pk_alert *alert;

	LL_FOREACH(report->alerts, alert)
		if (pk_streq(alert->rule, rule))
			return true;
	return false;
}

void pk_report_note_alert(struct pk_report *report, const struct pk_verdict *verdict)
{
	__autobuf struct pk_buf json = {};

	pk_json_object(&json, NULL);
	pk_json_string(&json, "rule", verdict->rule);
	pk_json_string(&json, "reason", verdict->reason);
	if (verdict->would != verdict->action)
		pk_json_string(&json, "would", pk_action_names[verdict->would]);
	else if (verdict->action != PK_ACTION_ALERT)
		pk_json_string(&json, "action", pk_action_names[verdict->action]);
	if (verdict->call_only)
		pk_json_string(&json, "scope", "call");
	pk_call_write(verdict->event ? verdict->event->call : NULL, NULL, &json);
	pk_json_object_end(&json);
	if (json.failed || !add_alert(report, verdict->rule, json.data))
		report->alerts_omitted++;
}

/* The first alert of each rule goes before the repeats of any. */
static uint64_t write_alerts(const struct pk_report *report, size_t room, struct pk_buf *out)
{
	uint64_t omitted = report->alerts_omitted;
	const struct pk_alert *alert;

	for (int firsts = 1; firsts >= 0; firsts--) {
		LL_FOREACH(report->alerts, alert) {
			if (alert->first_of_rule != firsts)
				continue;
			if (out->len + strlen(alert->json) < room)
				pk_json_raw(out, NULL, alert->json);
			else
				omitted++;
		}
	}
	return omitted;
}

static uint64_t write_denials(const struct pk_report *report, size_t room, struct pk_buf *out)
{
	uint64_t omitted = report->denials_omitted;

	for (const struct pk_denial *denial = report->denials; denial; denial = denial->hh.next) {
		size_t start = out->len;

		pk_json_object(out, NULL);
		pk_json_raw(out, NULL, denial->members);
		pk_json_uint(out, "count", denial->count);
		pk_json_object_end(out);
		if (out->len > room) {
			pk_buf_truncate(out, start);
			omitted += denial->count;
		}
	}
	return omitted;
}

static void write_list(const char *key, const struct pk_buf *items, struct pk_buf *out)
{
	pk_json_array(out, key);
	pk_json_raw(out, NULL, pk_buf_str(items));
	pk_json_array_end(out);
	out->failed |= items->failed;
}

void pk_report_write(const struct pk_report *report, size_t budget, struct pk_buf *out)
{
	__autobuf struct pk_buf denials = {};
	__autobuf struct pk_buf alerts = {};
	size_t start = out->len;
	uint64_t denials_omitted;
	uint64_t alerts_omitted;
	size_t room;

	pk_json_string(out, "killed_for", report->killed_for);
	/* No byte takes more than six when escaped. */
	if (report->reason)
		pk_json_stringn(out, "reason", report->reason,
				strnlen(report->reason, budget / 12));
	else
		pk_json_string(out, "reason", NULL);
	if (report->remedy)
		pk_json_stringn(out, "remedy", report->remedy,
				strnlen(report->remedy, budget / 24));
	if (report->killed_in)
		pk_json_string(out, "killed_in_call", report->killed_in);
	room = budget - MIN(budget, out->len - start + FRAME_BYTES);

	/* Each list is sure of half of the room, and gets what the other leaves. */
	write_denials(report, room / 2, &denials);
	alerts_omitted = write_alerts(report, room - denials.len, &alerts);
	pk_buf_reset(&denials);
	denials_omitted = write_denials(report, room - alerts.len, &denials);

	write_list("denied", &denials, out);
	if (denials_omitted)
		pk_json_uint(out, "denied_omitted", denials_omitted);
	write_list("alerts", &alerts, out);
	if (alerts_omitted)
		pk_json_uint(out, "alerts_omitted", alerts_omitted);
}

static void code_denial(struct pk_report *report, struct pk_codec *codec, uint64_t key,
			uint64_t count, const char *members)
{
	struct pk_denial *denial;

	pk_codec_begin(codec);
	pk_codec_number(codec, &key);
	pk_codec_number(codec, &count);
	pk_codec_text(codec, &members);
	pk_codec_end(codec);
	if (!pk_codec_check(codec, members && HASH_COUNT(report->denials) < PK_DENIALS_MAX))
		return;
	denial = add_denial(report, key, members);
	if (pk_codec_check(codec, denial))
		denial->count = count;
}

static void code_alert(struct pk_report *report, struct pk_codec *codec, const char *rule,
		       const char *json)
{
	pk_codec_begin(codec);
	pk_codec_text(codec, &rule);
	pk_codec_text(codec, &json);
	pk_codec_end(codec);
	if (pk_codec_check(codec, rule && json))
		report->alerts_omitted += !add_alert(report, rule, json);
}

void pk_report_code(struct pk_report *report, struct pk_codec *codec)
{
	pk_codec_string(codec, &report->killed_for);
	pk_codec_string(codec, &report->reason);
	pk_codec_number(codec, &report->denials_omitted);
	pk_codec_number(codec, &report->alerts_omitted);

	pk_codec_begin(codec);
	for (struct pk_denial *denial = report->denials; codec->out && denial;
	     denial = denial->hh.next)
		code_denial(report, codec, denial->key, denial->count, denial->members);
	while (pk_codec_more(codec))
		code_denial(report, codec, 0, 0, NULL);
	pk_codec_end(codec);

	pk_codec_begin(codec);
	for (struct pk_alert *alert = report->alerts; codec->out && alert; alert = alert->next)
		code_alert(report, codec, alert->rule, alert->json);
	while (pk_codec_more(codec))
		code_alert(report, codec, NULL, NULL);
	pk_codec_end(codec);
	pk_codec_string(codec, &report->remedy);
	pk_codec_string(codec, &report->killed_in);
}
