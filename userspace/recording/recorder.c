#include "recording/recorder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "model/mask.h"
#include "policy/recorded.h"
#include "recording/format.h"

#define TEXT_MAX 4096
/* What a crash can lose. */
#define FLUSH_INTERVAL PK_SEC
#define PIPE_BYTES (1 << 20)
#define SIZE_CHECK_FRAMES 1024

struct pk_recorder {
	gzFile file;
	int error;
	uint64_t time;
	uint64_t flushed;
	uint64_t frames;
	uint64_t whole_at; /* `frames`, when pk_recorder_flush() last wrote */
	uint64_t call_number;
	uint64_t policy; /* its digest */
	bool masked;
	char killed_for[PK_RULE_ID_MAX];
	struct pk_buf frame;
	struct pk_buf scratch;
	struct pk_layout layouts[PK_EVENT_KINDS];
};

static void put_number(struct pk_buf *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		pk_buf_putc(out, (char)(number | 0x80));
	pk_buf_putc(out, (char)number);
}

static void put_text(struct pk_buf *out, const char *text)
{
	size_t len = text ? strnlen(text, TEXT_MAX) : 0;

	put_number(out, text ? len + 1 : 0);
	if (text) {
		pk_buf_append(out, text, len);
		pk_buf_putc(out, '\0');
	}
}

static void note_failure(struct pk_recorder *recorder)
{
	recorder->error = recorder->error ?: -(errno ?: EIO);
}

static void put_bytes(struct pk_recorder *recorder, const struct pk_buf *bytes)
{
	if (bytes->failed)
		recorder->error = recorder->error ?: -ENOMEM;
	if (!recorder->error && bytes->len &&
	    !gzwrite(recorder->file, bytes->data, (unsigned int)bytes->len))
		note_failure(recorder);
}

/* Writes `frame` and empties it. */
static void put_frame(struct pk_recorder *recorder, unsigned int tag)
{
	pk_buf_reset(&recorder->scratch);
	put_number(&recorder->scratch, tag);
	put_number(&recorder->scratch, recorder->frame.len);
	put_bytes(recorder, &recorder->scratch);
	put_bytes(recorder, &recorder->frame);
	pk_buf_reset(&recorder->frame);

	if (++recorder->frames % SIZE_CHECK_FRAMES == 0 && !recorder->error &&
	    gzoffset(recorder->file) > (z_off_t)PK_RECORDING_SIZE_MAX)
		recorder->error = -EFBIG;
}

static void flush(struct pk_recorder *recorder)
{
	recorder->flushed = recorder->time;
	if (!recorder->error && gzflush(recorder->file, Z_SYNC_FLUSH) != Z_OK)
		note_failure(recorder);
}

static void write_layouts(struct pk_layout *layouts, struct pk_buf *out)
{
	static const char *const storage_names[] = PK_STORAGE_NAMES;

	pk_json_array(out, "events");
	for (enum pk_event_kind kind = 0; kind < PK_EVENT_KINDS; kind++) {
		struct pk_layout *layout = &layouts[kind];

		pk_json_object(out, NULL);
		for (const struct pk_field *field = pk_fields; field->name; field++) {
			if (field->flag || !pk_field_is_stored(field, kind) ||
			    layout->count == PK_LAYOUT_MAX)
				continue;
			layout->of[layout->count++] =
				(struct pk_slot_layout){field->storage, field};
			pk_json_string(out, field->name, storage_names[field->storage]);
		}
		pk_json_object_end(out);
	}
	pk_json_array_end(out);
}

static void write_time(const char *key, uint64_t time, struct pk_buf *out)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, time);
	pk_json_string(out, key, text);
}

static void write_header(struct pk_recorder *recorder, const struct pk_recorded_run *run)
{
	__autobuf struct pk_buf out = {};

	pk_buf_printf(&out, PK_RECORDING_MAGIC "%d\n", PK_RECORDING_VERSION);
	pk_json_object(&out, NULL);
	pk_json_string(&out, "picket", PK_VERSION);
	write_time("start", run->start, &out);
	write_time("clock_offset", run->clock_offset, &out);
	pk_json_object(&out, "sandbox");
	pk_json_raw(&out, NULL, run->sandbox);
	pk_json_object_end(&out);
	pk_json_string(&out, "search", run->search ?: "");
	pk_json_bool(&out, "writes", pk_recorded_has_writes(run->policy));
	write_layouts(recorder->layouts, &out);
	pk_json_string(&out, "policy", run->policy->name);
	pk_json_object_end(&out);
	pk_buf_printf(&out, "\n%s\n", run->policy->json);
	put_bytes(recorder, &out);
	flush(recorder);
}

int pk_recorder_new(int fd, const struct pk_recorded_run *run, struct pk_recorder **recorder)
{
	__cleanup(pk_recorder_freep) struct pk_recorder *made = calloc(1, sizeof(*made));
	__autoclose int own = fcntl(fd, F_DUPFD_CLOEXEC, 3);

	if (own < 0 || fcntl(own, F_SETFL, fcntl(own, F_GETFL) | O_NONBLOCK) < 0)
		return -errno;
	fcntl(own, F_SETPIPE_SZ, PIPE_BYTES);
	if (made)
		made->file = gzdopen(own, "wb3");
	if (!made || !made->file)
		return -ENOMEM;
	TAKE_FD(own);

	made->time = run->start;
	made->policy = run->policy->digest;
	write_header(made, run);
	if (made->error)
		return made->error;
	*recorder = TAKE_PTR(made);
	return 0;
}

void pk_recorder_free(struct pk_recorder *recorder)
{
	if (!recorder)
		return;
	if (recorder->file)
		gzclose(recorder->file);
	pk_buf_release(&recorder->frame);
	pk_buf_release(&recorder->scratch);
	free(recorder);
}

/* Returns whether it hid anything. */
static bool put_argv(struct pk_recorder *recorder, const struct pk_event *exec)
{
	size_t len = exec->exec.argv ? MIN(exec->exec.argv_len, PK_LINE_MAX) : 0;
	struct pk_buf *masked = &recorder->scratch;

	pk_buf_reset(masked);
	pk_mask_argv(exec->exec.argv, len, SIZE_MAX, masked);
	put_number(&recorder->frame, masked->len);
	pk_buf_append(&recorder->frame, masked->data, masked->len);
	return len && (masked->len < len || memcmp(masked->data, exec->exec.argv, len) != 0);
}

/* Several calls can have one id. */
static void select_call(struct pk_recorder *recorder, uint64_t number)
{
	if (PK_TAKE(recorder->call_number, number) == number)
		return;
	put_number(&recorder->frame, number);
	put_frame(recorder, PK_TAG_CALL_NUMBER);
}

static void put_event(struct pk_recorder *recorder, const struct pk_event *event)
{
	const struct pk_layout *layout = &recorder->layouts[event->kind];
	uint64_t change = event->time - recorder->time;
	struct pk_buf *out = &recorder->frame;
	bool masked = false;

	if (event->call)
		select_call(recorder, event->call_number);
	recorder->time = event->time;
	put_number(out, change << 1 ^ -(change >> 63));
	put_number(out, event->flags);
	put_number(out, event->count);
	put_number(out, event->tools);
	put_number(out, event->image);
	for (size_t i = 0; i < layout->count; i++) {
		const struct pk_field *field = layout->of[i].field;

		if (field->storage == PK_STORED_NUMBER)
			put_number(out, pk_field_load(field, event));
		else if (field->storage == PK_STORED_TEXT)
			put_text(out, *(const char **)pk_field_at(field, event));
		else if (field->storage == PK_STORED_ADDR)
			pk_buf_append(out, pk_field_at(field, event), sizeof(struct pk_addr));
		else
			masked = put_argv(recorder, event);
	}
	put_frame(recorder, event->kind);
	if (masked && !PK_TAKE(recorder->masked, true))
		put_frame(recorder, PK_TAG_MASKED);
}

void pk_recorder_add(struct pk_recorder *recorder, const struct pk_event *event)
{
	if (!recorder || recorder->error || event->kind >= PK_EVENT_KINDS)
		return;
	put_event(recorder, event);
	if (recorder->time > recorder->flushed + FLUSH_INTERVAL)
		flush(recorder);
}

void pk_recorder_note(struct pk_recorder *recorder, const struct pk_verdict *verdict)
{
	const char *call = verdict->event ? verdict->event->call : NULL;
	bool kills = verdict->action == PK_ACTION_KILL;

	if (!recorder || (verdict->finding && !kills))
		return;
	if (call)
		select_call(recorder, verdict->event->call_number);
	if (verdict->call_only) {
		put_text(&recorder->frame, call);
		put_text(&recorder->frame, verdict->rule);
		put_text(&recorder->frame, verdict->finding ? NULL : verdict->reason);
		put_frame(recorder, PK_TAG_CALL_KILL);
		return;
	}
	if (kills) {
		pk_text_copy(recorder->killed_for, sizeof(recorder->killed_for), verdict->rule);
		recorder->whole_at = 0;
	}
	if (verdict->finding)
		return;
	put_number(&recorder->frame, verdict->action);
	put_text(&recorder->frame, verdict->rule);
	put_text(&recorder->frame, verdict->reason);
	if (call)
		put_text(&recorder->frame, call);
	put_frame(recorder, PK_TAG_EXTERNAL);
}

void pk_recorder_add_call(struct pk_recorder *recorder, const struct pk_tool_call *call)
{
	__autobuf struct pk_buf object = {};

	if (!recorder || !call->members || strlen(call->members) + 2 > TEXT_MAX)
		return;
	pk_buf_printf(&object, "{%s}", call->members);
	if (object.failed)
		return;
	select_call(recorder, call->number);
	put_text(&recorder->frame, call->id);
	put_text(&recorder->frame, object.data);
	put_frame(recorder, PK_TAG_CALL);
}

int pk_recorder_set_policy(struct pk_recorder *recorder, const struct pk_policy *policy)
{
	size_t len = strlen(policy->json);

	if (!recorder)
		return 0;
	if (PK_TAKE(recorder->policy, policy->digest) == policy->digest)
		return recorder->error;
	for (size_t at = 0; at < len; at += PK_POLICY_PART_MAX) {
		pk_buf_append(&recorder->frame, policy->json + at,
			      MIN(len - at, PK_POLICY_PART_MAX));
		put_frame(recorder, PK_TAG_POLICY_PART);
	}
	put_text(&recorder->frame, policy->name);
	put_frame(recorder, PK_TAG_POLICY);
	if (!pk_recorded_has_writes(policy))
		put_frame(recorder, PK_TAG_NO_WRITES);
	flush(recorder);
	return recorder->error;
}

static void put_ending(struct pk_recorder *recorder, unsigned int tag)
{
	put_text(&recorder->frame, *recorder->killed_for ? recorder->killed_for : NULL);
	put_frame(recorder, tag);
}

int pk_recorder_flush(struct pk_recorder *recorder)
{
	if (!recorder)
		return 0;
	if (recorder->whole_at && recorder->whole_at == recorder->frames)
		return recorder->error;
	put_ending(recorder, PK_TAG_SO_FAR);
	recorder->whole_at = recorder->frames;
	recorder->flushed = recorder->time;
	if (!recorder->error && gzflush(recorder->file, Z_FINISH) != Z_OK)
		note_failure(recorder);
	return recorder->error;
}

int pk_recorder_finish(struct pk_recorder *recorder)
{
	if (!recorder)
		return 0;
	put_ending(recorder, PK_TAG_END);
	if (gzclose(TAKE_PTR(recorder->file)) != Z_OK)
		note_failure(recorder);
	return PK_TAKE(recorder->error, -EBADF);
}
