/* A webhook whose body is a message about the records, for Slack and its likes. */
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "exporters/sinks/webhook.h"
#include "journal/format.h"

#define SPAN_MAX 500

/* As a code span that it cannot leave, where neither a mention nor markup has any effect. */
static void put_span(struct pk_buf *out, const struct pk_buf *text)
{
	size_t len = MIN(text->len, SPAN_MAX);

	while (len < text->len && (text->data[len] & 0xc0) == 0x80)
		len--;
	pk_buf_puts(out, " `");
	for (size_t i = 0; i < len; i++) {
		char c = text->data[i];

		if (c == '&' || c == '<' || c == '>')
			pk_buf_puts(out, c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;");
		else
			pk_buf_putc(out, c == '`' ? '\'' : c);
	}
	pk_buf_puts(out, len < text->len ? "...`" : "`");
}

static void put_field(struct pk_buf *out, const char *lead, const char *value)
{
	__autobuf struct pk_buf text = {};

	if (!*value)
		return;
	pk_buf_puts(&text, lead);
	pk_text_display(&text, value);
	put_span(out, &text);
}

static void encode(struct pk_sink *sink, const struct pk_record *record, struct pk_buf *out)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(out, "\n*%s*%s", pk_record_type_name(record->type),
		      pk_record_is_call_kill(record) ? " of a call in" : "");
	put_field(out, "", pk_get_text(record->json, "sandbox.name"));
	pk_buf_puts(out, " on");
	put_field(out, "", sink->host);
	pk_buf_putc(out, ':');
	pk_format_record(&text, record);
	put_span(out, &text);
	if (pk_record_is_verdict(record))
		put_field(out, "picket explain ", pk_get_text(record->json, "id"));
}

static void send_message(struct pk_sink *sink, const char *pieces, size_t len,
			 struct pk_result *result)
{
	__autobuf struct pk_buf body = {};

	pk_json_object(&body, NULL);
	pk_json_stringn(&body, "text", pieces + 1, len - 1);
	pk_json_bool(&body, "unfurl_links", false);
	pk_json_bool(&body, "unfurl_media", false);
	pk_json_object_end(&body);
	pk_webhook_post(sink, &body, result);
}

/* Slack asks for no more than 4,000 characters in a message, and one message a second. */
const struct pk_sink_class pk_sink_slack = {
	.size = sizeof(struct pk_webhook),
	.batch_records = 50,
	.batch_bytes = 4000,
	.pause = PK_SEC,
	.prepare = pk_webhook_prepare,
	.release = pk_webhook_release,
	.encode = encode,
	.send = send_message,
};
