#include "model/members.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "model/describe.h"
#include "model/mask.h"

#define ANCESTORS_SHOWN 16
#define EXACT_MAX (UINT64_C(1) << 53)

void pk_number_write(const char *key, enum pk_type type, uint64_t number, struct pk_buf *out)
{
	char text[24];

	if (type == PK_TYPE_DURATION) {
		pk_json_double(out, key, round((double)number / PK_USEC) / 1e6);
	} else if (number <= EXACT_MAX) {
		pk_json_uint(out, key, number);
	} else {
		snprintf(text, sizeof(text), "%llu", (unsigned long long)number);
		pk_json_string(out, key, text);
	}
}

void pk_usage_write(const struct pk_usage *usage, const char *key, struct pk_buf *out)
{
	pk_json_object(out, key);
	for (size_t i = 0; i < PK_RESOURCES; i++)
		if (pk_resources[i].usage_key)
			pk_number_write(pk_resources[i].usage_key, pk_resources[i].type,
					usage->of[i], out);
	pk_json_object_end(out);
}

static void write_value(const char *key, const struct pk_field *field, const struct pk_event *event,
			const struct pk_value *value, struct pk_buf *out)
{
	__autobuf struct pk_buf text = {};

	if (pk_type_is_text(field->type)) {
		pk_json_string(out, key, value->text);
	} else if (field->type == PK_TYPE_ADDR || field->type == PK_TYPE_DEST) {
		pk_describe_dest(&value->endpoint, value->text, false, &text);
		pk_json_string(out, key, pk_buf_str(&text));
	} else if (field->type == PK_TYPE_BOOL) {
		if (value->number)
			pk_json_bool(out, key, true);
	} else if (field->word && field->word(value->number)) {
		pk_json_string(out, key, field->word(value->number));
	} else {
		pk_number_write(key, pk_field_type(field, event), value->number, out);
	}
}

static void write_field(const struct pk_field *field, struct pk_view *view, struct pk_buf *out)
{
	bool opened = false;
	struct pk_value value;

	pk_field_for_each(&value, field, view) {
		if (field->many && !PK_TAKE(opened, true))
			pk_json_array(out, field->name);
		write_value(field->many ? NULL : field->name, field, view->event, &value, out);
	}
	if (opened)
		pk_json_array_end(out);
}

/* Masked first and cut after, so that a cut never takes away what marks a secret. */
static void write_program(const struct pk_invocation *program, size_t argv_max, struct pk_buf *out)
{
	__autobuf struct pk_buf masked = {};

	pk_json_string(out, "program", program->name);
	if (program->exe && strlen(program->exe) > argv_max) {
		pk_json_string(out, "exe", program->exe + strlen(program->exe) - argv_max);
		pk_json_bool(out, "exe_truncated", true);
	} else {
		pk_json_string(out, "exe", program->exe);
	}
	if (program->command)
		pk_json_string(out, "command", program->command);
	if (program->script)
		pk_json_string(out, "script", program->script);

	pk_mask_argv(program->argv, program->argv_len, argv_max, &masked);
	if (masked.len > argv_max) {
		pk_buf_truncate(&masked, argv_max);
		pk_json_bool(out, "argv_truncated", true);
	}
	pk_json_array(out, "argv");
	for (size_t at = 0; at < masked.len; at += strlen(masked.data + at) + 1)
		pk_json_string(out, NULL, masked.data + at);
	pk_json_array_end(out);
}

static void write_ancestors(const struct pk_view *view, struct pk_buf *out)
{
	const struct pk_image *image = pk_view_parent(view);

	pk_json_array(out, "ancestors");
	for (size_t i = 0; image && i < ANCESTORS_SHOWN; i++, image = image->parent) {
		pk_json_object(out, NULL);
		pk_json_uint(out, "pid", image->pid);
		write_program(&image->program, PK_ARGV_BRIEF, out);
		pk_json_object_end(out);
	}
	pk_json_array_end(out);
	if (image)
		pk_json_uint(out, "ancestors_omitted", image->depth);
}

/* Leaves the object open. */
static void open_process(const struct pk_view *view, size_t argv_max, struct pk_buf *out)
{
	struct pk_invocation program = pk_view_program(view);

	program.name = view->event->program ?: program.name;
	pk_json_object(out, "process");
	pk_json_uint(out, "pid", view->event->pid);
	pk_json_uint(out, "ppid", view->event->ppid);
	pk_json_uint(out, "uid", view->event->uid);
	write_program(&program, argv_max, out);
}

void pk_call_write(const char *id, const char *members, struct pk_buf *out)
{
	if (!id)
		return;
	pk_json_object(out, "call");
	pk_json_string(out, "id", id);
	pk_json_raw(out, NULL, members ?: "");
	pk_json_object_end(out);
}

void pk_event_write(struct pk_view *view, size_t argv_max, struct pk_buf *out)
{
	pk_call_write(view->event->call, view->call_members, out);
	for (const struct pk_field *field = pk_fields; field->name; field++)
		if (!field->process && !field->quiet)
			write_field(field, view, out);
	if (view->event->count > 1)
		pk_json_uint(out, "count", view->event->count);
	if (view->event->pid) {
		open_process(view, argv_max, out);
		pk_json_object_end(out);
	}
}

void pk_process_write(const struct pk_view *view, struct pk_buf *out)
{
	open_process(view, PK_ARGV_FULL, out);
	write_ancestors(view, out);
	pk_json_object_end(out);
}
