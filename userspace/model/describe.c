#include "model/describe.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "model/mask.h"

#define VALUE_MAX 256
#define VALUES_MAX 4

size_t pk_template_placeholder(const char *text, char name[PK_PLACEHOLDER_MAX])
{
	size_t len = *text == '{' ? strspn(text + 1, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;

	if (!len || len >= PK_PLACEHOLDER_MAX || text[len + 1] != '}')
		return 0;
	pk_text_copy(name, len + 1, text + 1);
	return len + 2;
}

static void describe_text(const char *text, struct pk_buf *out)
{
	char start[VALUE_MAX];
	bool whole = pk_text_copy(start, sizeof(start), text);

	pk_text_display(out, start);
	if (!whole)
		pk_buf_puts(out, "...");
}

void pk_describe_number(enum pk_type type, uint64_t number, struct pk_buf *out)
{
	char text[PK_UNITS_TEXT];

	if (type == PK_TYPE_SIZE)
		pk_buf_puts(out, pk_units_size(number, text));
	else if (type == PK_TYPE_DURATION)
		pk_buf_puts(out, number ? pk_units_duration(number, text) : "0 s");
	else if (type == PK_TYPE_BOOL)
		pk_buf_puts(out, number ? "true" : "false");
	else
		pk_buf_printf(out, "%" PRIu64, number);
}

void pk_describe_dest(const struct pk_endpoint *endpoint, const char *name, bool by_name,
		      struct pk_buf *out)
{
	char text[PK_ADDR_TEXT];

	if (!name || (!by_name && !pk_endpoint_is_unknown(endpoint))) {
		pk_buf_puts(out, pk_endpoint_format(endpoint, text));
		return;
	}
	describe_text(name, out);
	if (endpoint->port)
		pk_buf_printf(out, ":%u", endpoint->port);
}

static void describe_value(const struct pk_field *field, const struct pk_event *event,
			   const struct pk_value *value, struct pk_buf *out)
{
	if (pk_type_is_text(field->type)) {
		describe_text(value->text, out);
	} else if (field->type == PK_TYPE_ADDR || field->type == PK_TYPE_DEST) {
		pk_describe_dest(&value->endpoint, value->text, false, out);
		if (value->text && !pk_endpoint_is_unknown(&value->endpoint)) {
			pk_buf_puts(out, " (");
			describe_text(value->text, out);
			pk_buf_putc(out, ')');
		}
	} else if (field->word && field->word(value->number)) {
		pk_buf_puts(out, field->word(value->number));
	} else {
		pk_describe_number(pk_field_type(field, event), value->number, out);
	}
}

static void describe_argv(const struct pk_view *view, struct pk_buf *out)
{
	struct pk_invocation program = pk_view_program(view);
	__autobuf struct pk_buf masked = {};

	pk_mask_argv(program.argv, program.argv_len, VALUE_MAX, &masked);
	for (size_t i = 0; i + 1 < masked.len; i++)
		if (!masked.data[i])
			masked.data[i] = ' ';
	describe_text(masked.len ? masked.data : "(unknown)", out);
}

static void describe_field(const char *name, struct pk_view *view, struct pk_buf *out)
{
	const struct pk_field *field = pk_field_find(name);
	size_t start = out->len;
	struct pk_value value;

	if (pk_streq(name, "argv") || pk_streq(name, "arg")) {
		describe_argv(view, out);
		return;
	}
	for (value = (struct pk_value){}; field && pk_field_next(field, view, &value);) {
		if (value.index > 1)
			pk_buf_puts(out, ", ");
		if (value.index > VALUES_MAX) {
			pk_buf_puts(out, "...");
			break;
		}
		describe_value(field, view->event, &value, out);
	}
	if (out->len == start)
		pk_buf_puts(out, pk_streq(name, "program") ? "a process" : "(unknown)");
}

static void describe_summary(struct pk_view *view, struct pk_buf *out)
{
	const struct pk_event *event = view->event;

	if (event->kind == PK_EVENT_EXEC && event->flags & PK_F_PREVENTED) {
		pk_describe("process {pid} tried to run {exe}", view, 0, out);
		return;
	}
	if (event->tools && (event->kind == PK_EVENT_LIMIT || event->kind == PK_EVENT_SAMPLE))
		pk_describe("tool {tool}: ", view, 0, out);
	pk_describe(pk_kinds[event->kind].summary ?: "an event of {program}", view, event->count,
		    out);
}

void pk_describe(const char *template, struct pk_view *view, uint64_t count, struct pk_buf *out)
{
	while (*template) {
		char name[PK_PLACEHOLDER_MAX];
		size_t len = pk_template_placeholder(template, name);

		if (!len)
			pk_buf_putc(out, (char)((unsigned char)*template <' ' ? ' ' : *template));
		else if (pk_streq(name, "count"))
			pk_describe_number(PK_TYPE_COUNT, count, out);
		else if (pk_streq(name, "summary"))
			describe_summary(view, out);
		else
			describe_field(name, view, out);
		template += MAX(len, 1);
	}
}
