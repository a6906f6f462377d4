#include "run/messages.h"

#include <cjson/cJSON.h>
#include <stdio.h>

#include "base/text.h"
#include "feed/summary.h"

#define HELD_MAX 10000

PK_DEFINE_CLEANUP(cJSON *, cJSON_Delete)

void pk_messages_add_verdict(struct pk_messages *messages, const struct pk_verdict *verdict)
{
	static const char *const done[] = {[PK_ACTION_ALERT] = "alert",
					   [PK_ACTION_FREEZE] = "frozen",
					   [PK_ACTION_KILL] = "killed"};
	struct pk_buf *held = &messages->held;

	if ((verdict->action == PK_ACTION_ALERT && messages->quiet) ||
	    (verdict->action != PK_ACTION_KILL && held->len > HELD_MAX))
		return;
	if (verdict->action == verdict->would)
		pk_buf_printf(held, "picket: %s: ", done[verdict->action]);
	else
		pk_buf_printf(held, "picket: would %s: ", pk_action_names[verdict->would]);
	pk_text_display(held, verdict->rule);
	pk_buf_puts(held, ": ");
	pk_text_display(held, verdict->reason);
	pk_buf_putc(held, '\n');
}

void pk_messages_add_warning(struct pk_messages *messages, const char *text)
{
	if (messages->held.len <= HELD_MAX)
		pk_buf_printf(&messages->held, "picket: warning: %s\n", text);
}

static const char *text_of(const cJSON *object, const char *key)
{
	return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

static double number_of(const cJSON *object, const char *key)
{
	const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);

	return cJSON_IsNumber(member) ? member->valuedouble : 0;
}

static void describe_denial(const cJSON *denial, const char *verb, struct pk_buf *out)
{
	__autofree char *json = cJSON_PrintUnformatted(denial);
	struct pk_summary_entry entry = {.line = {json, json ? strlen(json) : 0},
					 .count = (uint64_t)number_of(denial, "count")};

	pk_buf_printf(out, "picket: %s: ", verb);
	pk_summary_describe(&entry, out);
	pk_buf_putc(out, '\n');
}

void pk_messages_print(struct pk_messages *messages, const char *report, bool observed)
{
	__cleanup(cJSON_Deletep) cJSON *parsed = report ? cJSON_Parse(report) : NULL;
	const cJSON *told = messages->quiet ? NULL : parsed, *denial;
	const char *verb = observed ? "would deny" : "denied";
	__autobuf struct pk_buf out = {};

	cJSON_ArrayForEach(denial, cJSON_GetObjectItemCaseSensitive(told, "denied"))
		describe_denial(denial, verb, &out);
	if (number_of(told, "denied_omitted"))
		pk_buf_printf(&out, "picket: %s: %.0f more\n", verb,
			      number_of(told, "denied_omitted"));
	if (number_of(parsed, "oom_kills"))
		pk_buf_printf(
			&out,
			"picket: the kernel, and not picket, killed %.0f of its processes for "
			"want of memory\n",
			number_of(parsed, "oom_kills"));
	pk_buf_puts(&out, pk_buf_str(&messages->held));
	pk_buf_reset(&messages->held);
	if (text_of(told, "remedy")) {
		pk_buf_puts(&out, "picket: to allow that, ");
		pk_text_display(&out, text_of(told, "remedy"));
		pk_buf_putc(&out, '\n');
	}
	fputs(pk_buf_str(&out), stderr);
}
