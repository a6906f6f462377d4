#include "recording/recording.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/doc.h"
#include "recording/format.h"

#define CHUNK (1U << 16)
#define FRAME_HEAD_MAX 20

struct pk_recording {
	gzFile file;
	off_t size;
	struct pk_buf buffer;
	size_t taken;
	bool drained;
	bool ended;

	struct pk_arena arena;
	struct pk_recorded_run run;
	struct pk_layout layouts[PK_EVENT_KINDS];
	struct pk_recording_facts facts;
	uint64_t time;
	uint64_t call_number;
	bool may_end; /* the last frame says so */
	char killed_for[PK_RULE_ID_MAX];
	struct pk_buf policy_text;
	struct pk_buf call_members;
	struct pk_entry entry;
};

/* Reading past the end is sticky: take freely, and look at `bad` once. */
struct cursor {
	const char *at;
	const char *end;
	bool bad;
};

static uint64_t take_number(struct cursor *c)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; c->at < c->end && shift < 64; shift += 7) {
		unsigned char byte = (unsigned char)*c->at++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	c->bad = true;
	return 0;
}

static const char *take_bytes(struct cursor *c, uint64_t len)
{
	c->bad |= len > (size_t)(c->end - c->at);
	return c->bad ? NULL : PK_TAKE(c->at, c->at + len);
}

static const char *take_text(struct cursor *c, uint32_t *size)
{
	uint64_t len = take_number(c);
	const char *text = len ? take_bytes(c, len) : NULL;

	c->bad |= text && text[len - 1];
	if (size)
		*size = text ? (uint32_t)len : 0;
	return c->bad ? NULL : text;
}

/* Has at least `wanted` bytes ready, if the file holds them. */
static struct cursor fill(struct pk_recording *recording, size_t wanted)
{
	struct pk_buf *buffer = &recording->buffer;

	while (buffer->len - recording->taken < wanted && !recording->drained) {
		size_t left = buffer->len - recording->taken;
		char *room;
		int got;

		if (left && recording->taken)
			memmove(buffer->data, buffer->data + recording->taken, left);
		pk_buf_truncate(buffer, left);
		recording->taken = 0;
		room = pk_buf_reserve(buffer, CHUNK);
		got = room ? gzread(recording->file, room, CHUNK) : -1;
		pk_buf_truncate(buffer, left + (size_t)MAX(got, 0));
		recording->drained = got <= 0;
		recording->facts.damaged |= got < 0;
	}
	return (struct cursor){pk_buf_str(buffer) + recording->taken,
			       pk_buf_str(buffer) + buffer->len, false};
}

static const char *take_line(struct pk_recording *recording, size_t max)
{
	for (size_t wanted = 1; wanted <= max + 1;) {
		struct cursor c = fill(recording, wanted);
		size_t ready = (size_t)(c.end - c.at);
		const char *end = memchr(c.at, '\n', ready);

		if (end) {
			recording->taken += (size_t)(end + 1 - c.at);
			return pk_arena_strndup(&recording->arena, c.at, (size_t)(end - c.at));
		}
		if (ready < wanted)
			break;
		wanted = ready + 1;
	}
	return NULL;
}

static bool read_layout(const struct pk_node *node, enum pk_event_kind kind,
			struct pk_layout *layout)
{
	static const char *const storage_names[] = PK_STORAGE_NAMES;

	if (node->type != PK_NODE_OBJECT || node->count > PK_LAYOUT_MAX)
		return false;
	pk_node_for_each(member, node) {
		struct pk_slot_layout *slot = &layout->of[layout->count++];
		const struct pk_field *field = pk_field_find(member->key);

		for (enum pk_storage i = 0; i < ARRAY_SIZE(storage_names); i++)
			if (storage_names[i] && pk_streq(storage_names[i], member->text ?: ""))
				slot->storage = i;
		if (!slot->storage)
			return false;
		if (field && field->storage == slot->storage && pk_field_is_stored(field, kind))
			slot->field = field;
	}
	return true;
}

static const char *text_of(const struct pk_node *header, const char *key)
{
	const struct pk_node *node = pk_node_get(header, key);

	return node && node->type == PK_NODE_STRING ? node->text : "";
}

static bool read_header(struct pk_recording *recording, const struct pk_node *header)
{
	const struct pk_node *sandbox = pk_node_get(header, "sandbox");
	const struct pk_node *writes = pk_node_get(header, "writes");
	const struct pk_node *events = pk_node_get(header, "events");
	struct pk_recorded_run *run = &recording->run;
	__autobuf struct pk_buf members = {};
	enum pk_event_kind kind = 0;

	if (!events || !sandbox || sandbox->type != PK_NODE_OBJECT ||
	    pk_units_parse_count(text_of(header, "start"), UINT64_MAX, &run->start) < 0 ||
	    pk_units_parse_count(text_of(header, "clock_offset"), UINT64_MAX, &run->clock_offset) <
		    0)
		return false;
	pk_node_for_each(layout, events) {
		if (kind < PK_EVENT_KINDS && !read_layout(layout, kind, &recording->layouts[kind]))
			return false;
		kind++;
	}
	recording->time = run->start;
	recording->facts.has_writes = writes && writes->truth;
	run->search = text_of(header, "search");
	/* A replay names the policy and the phase that it judges by. */
	pk_node_for_each(member, sandbox)
		if (!pk_streq(member->key, "policy") && !pk_streq(member->key, "phase"))
			pk_node_write_member(member->key, member, &members);
	run->sandbox = pk_arena_strdup(&recording->arena, pk_buf_str(&members));
	return run->sandbox && !members.failed;
}

static int read_start(struct pk_recording *recording, const char *name, struct pk_error *error)
{
	const char *line = take_line(recording, 64);
	const char *version = line ? pk_text_after(line, PK_RECORDING_MAGIC) : NULL;
	struct pk_node *header = NULL;
	struct pk_error cause;
	const char *policy;
	uint64_t number;

	if (!version || pk_units_parse_count(version, UINT32_MAX, &number) < 0)
		return pk_fail(error, -EBADMSG,
			       "%s is not a recording; `picket run --record FILE` makes one", name);
	if (number != PK_RECORDING_VERSION)
		return pk_fail(error, -EPROTONOSUPPORT,
			       "%s is a recording of version %s, and this picket reads version %d",
			       name, version, PK_RECORDING_VERSION);

	line = take_line(recording, PK_DOC_SIZE_MAX);
	policy = line ? take_line(recording, PK_DOC_SIZE_MAX) : NULL;
	if (!policy ||
	    pk_doc_parse(&recording->arena, name, line, strlen(line), &header, error) < 0 ||
	    !read_header(recording, header))
		return pk_fail(error, -EBADMSG, "%s is cut off or damaged before its first event",
			       name);
	if (pk_policy_parse(text_of(header, "policy"), policy, strlen(policy),
			    &recording->run.policy, &cause) < 0)
		return pk_fail(error, -EBADMSG,
			       "%s holds a policy that this picket cannot load: %s", name,
			       cause.text);
	return 0;
}

int pk_recording_from_fd(int fd, const char *name, struct pk_recording **recording,
			 struct pk_error *error)
{
	__cleanup(pk_recording_freep) struct pk_recording *made = calloc(1, sizeof(*made));
	__autoclose int own = fd;
	struct stat status;
	int r;

	if (fstat(own, &status) < 0 || S_ISDIR(status.st_mode))
		return pk_fail(error, -EISDIR, "%s is not a recording, nor a file", name);
	if (made)
		made->file = gzdopen(own, "rb");
	if (!made || !made->file)
		return pk_fail_errno(error, -ENOMEM, "cannot read %s", name);
	TAKE_FD(own);
	made->size = status.st_size;
	r = read_start(made, name, error);
	if (!r)
		*recording = TAKE_PTR(made);
	return r;
}

int pk_recording_open(const char *path, struct pk_recording **recording, struct pk_error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return pk_fail_errno(error, -errno, "cannot read %s", path);
	return pk_recording_from_fd(fd, path, recording, error);
}

void pk_recording_free(struct pk_recording *recording)
{
	if (!recording)
		return;
	if (recording->file)
		gzclose(recording->file);
	pk_policy_unref(recording->run.policy);
	pk_policy_unref(recording->entry.policy);
	pk_buf_release(&recording->buffer);
	pk_buf_release(&recording->policy_text);
	pk_buf_release(&recording->call_members);
	pk_arena_release(&recording->arena);
	free(recording);
}

static void take_field(struct cursor *c, const struct pk_slot_layout *slot, struct pk_event *event)
{
	const struct pk_field *field = slot->field;
	const char *bytes;
	uint32_t size;

	if (slot->storage == PK_STORED_NUMBER) {
		uint64_t number = take_number(c);

		c->bad |= field && !pk_field_store(field, event, number);
	} else if (slot->storage == PK_STORED_ADDR) {
		bytes = take_bytes(c, sizeof(struct pk_addr));
		if (field && bytes)
			memcpy(pk_field_at(field, event), bytes, sizeof(struct pk_addr));
	} else {
		bytes = take_text(c, &size);
		if (field)
			*(const char **)pk_field_at(field, event) = bytes;
		if (field && slot->storage == PK_STORED_ARGV)
			event->exec.argv_len = size;
	}
}

static void take_event(struct pk_recording *recording, enum pk_event_kind kind, struct cursor *c)
{
	const struct pk_layout *layout = &recording->layouts[kind];
	struct pk_event *event = &recording->entry.event;

	recording->entry.kind = PK_ENTRY_EVENT;
	memset(event, 0, sizeof(*event));
	event->kind = kind;
	event->time = recording->time;
	event->flags = (uint32_t)take_number(c);
	event->count = (uint32_t)take_number(c);
	event->tools = (uint32_t)take_number(c);
	event->image = take_number(c);
	for (size_t i = 0; i < layout->count; i++)
		take_field(c, &layout->of[i], event);
	event->call_number = event->call ? recording->call_number : 0;
	c->bad |=
		!event->count || (kind == PK_EVENT_LIMIT && event->limit.resource >= PK_RESOURCES);
}

/* An entry that is no event has one all the same, to carry its call. */
static struct pk_entry *start_entry(struct pk_recording *recording, enum pk_entry_kind kind,
				    const char *call)
{
	struct pk_entry *entry = &recording->entry;

	entry->kind = kind;
	entry->event = (struct pk_event){.kind = PK_EVENT_LOSS,
					 .time = recording->time,
					 .count = 1,
					 .call = call,
					 .call_number = call ? recording->call_number : 0};
	return entry;
}

static void take_external(struct pk_recording *recording, struct cursor *c)
{
	struct pk_verdict verdict = {};
	uint64_t action = take_number(c);

	verdict.action = verdict.would = (enum pk_action)MIN(action, PK_ACTION_KILL);
	verdict.rule = take_text(c, NULL);
	verdict.reason = take_text(c, NULL);
	c->bad |= !action || action > PK_ACTION_KILL || !verdict.rule || !verdict.reason;
	start_entry(recording, PK_ENTRY_VERDICT, c->at < c->end ? take_text(c, NULL) : NULL)
		->verdict = verdict;
}

static void take_call_kill(struct pk_recording *recording, struct cursor *c)
{
	struct pk_verdict verdict = {
		.action = PK_ACTION_KILL, .would = PK_ACTION_KILL, .call_only = true};
	const char *call = take_text(c, NULL);

	verdict.rule = take_text(c, NULL);
	verdict.reason = take_text(c, NULL);
	c->bad |= !call || !verdict.rule;
	start_entry(recording, verdict.reason ? PK_ENTRY_VERDICT : PK_ENTRY_CALL_KILLED, call)
		->verdict = verdict;
}

/* The members go into records as they are, so they are read and written anew. */
static void take_call(struct pk_recording *recording, struct cursor *c)
{
	struct pk_buf *members = &recording->call_members;
	const char *call = take_text(c, NULL);
	const char *json = take_text(c, NULL);
	__autoarena struct pk_arena arena = {};
	struct pk_node *object;
	struct pk_error error;

	if (!call || !json || pk_doc_parse(&arena, "", json, strlen(json), &object, &error) < 0 ||
	    object->type != PK_NODE_OBJECT) {
		c->bad = true;
		return;
	}
	pk_buf_reset(members);
	pk_node_for_each(member, object)
		if (member->type == PK_NODE_STRING && !pk_streq(member->key, "id"))
			pk_node_write_member(member->key, member, members);
	start_entry(recording, PK_ENTRY_CALL, call)->call_members =
		members->failed ? "" : pk_buf_str(members);
}

static void take_policy(struct pk_recording *recording, struct cursor *c)
{
	struct pk_entry *entry = start_entry(recording, PK_ENTRY_POLICY, NULL);
	struct pk_buf *text = &recording->policy_text;
	const char *name = take_text(c, NULL);
	struct pk_error error;

	pk_policy_unref(TAKE_PTR(entry->policy));
	c->bad |= !name || text->failed ||
		  pk_policy_parse(name, pk_buf_str(text), text->len, &entry->policy, &error) < 0;
	pk_buf_reset(text);
}

static void take_killer(struct pk_recording *recording, struct cursor *c)
{
	const char *rule = take_text(c, NULL);

	pk_text_copy(recording->killed_for, sizeof(recording->killed_for), rule ?: "");
	recording->facts.killed_for = rule ? recording->killed_for : NULL;
}

static void take_end(struct pk_recording *recording, struct cursor *c)
{
	take_killer(recording, c);
	recording->ended = true;
	/* The checksum comes last. */
	recording->taken = recording->buffer.len;
	fill(recording, 1);
	recording->facts.complete = !c->bad && !recording->facts.damaged;
}

/* Returns whether the frame makes an entry. */
static bool take_frame(struct pk_recording *recording, uint64_t tag, struct cursor *c)
{
	if (tag < PK_TAG_KINDS) {
		bool known = tag < PK_EVENT_KINDS && pk_kinds[tag].name;
		uint64_t change = take_number(c);

		recording->time += change >> 1 ^ -(change & 1);
		if (known)
			take_event(recording, (enum pk_event_kind)tag, c);
		*(known ? &recording->facts.events : &recording->facts.unknown) += !c->bad;
		return known;
	}
	switch (tag) {
	case PK_TAG_MASKED:
		recording->facts.masked = true;
		return false;
	case PK_TAG_NO_WRITES:
		recording->facts.has_writes = false;
		return false;
	case PK_TAG_EXTERNAL:
		take_external(recording, c);
		return true;
	case PK_TAG_END:
		take_end(recording, c);
		return false;
	case PK_TAG_SO_FAR:
		take_killer(recording, c);
		return false;
	case PK_TAG_POLICY_PART:
		pk_buf_append(&recording->policy_text, c->at, (size_t)(c->end - c->at));
		c->bad |= recording->policy_text.len > PK_DOC_SIZE_MAX;
		return false;
	case PK_TAG_POLICY:
		take_policy(recording, c);
		return true;
	case PK_TAG_CALL_NUMBER:
		recording->call_number = take_number(c);
		return false;
	case PK_TAG_CALL:
		take_call(recording, c);
		return true;
	case PK_TAG_CALL_KILL:
		take_call_kill(recording, c);
		return true;
	default:
		return false;
	}
}

/* With no byte left over, and no gzip member begun. */
static bool ends_cleanly(struct pk_recording *recording)
{
	int status;

	gzerror(recording->file, &status);
	return status == Z_OK && !recording->facts.damaged &&
	       recording->taken == recording->buffer.len;
}

struct pk_entry *pk_recording_next(struct pk_recording *recording)
{
	while (!recording->ended) {
		struct cursor head = fill(recording, FRAME_HEAD_MAX + PK_FRAME_MAX);
		uint64_t tag = take_number(&head);
		uint64_t len = take_number(&head);
		struct cursor body = {take_bytes(&head, len), head.at, false};
		bool is_entry;

		if (len > PK_FRAME_MAX || head.bad) {
			recording->facts.damaged |= len > PK_FRAME_MAX || !recording->drained;
			recording->facts.so_far = recording->may_end && ends_cleanly(recording);
			recording->facts.complete = recording->facts.so_far;
			break;
		}
		recording->taken = (size_t)(head.at - recording->buffer.data);
		recording->may_end = tag == PK_TAG_SO_FAR;
		is_entry = take_frame(recording, tag, &body);
		if (body.bad) {
			recording->facts.damaged = true;
			break;
		}
		if (is_entry)
			return &recording->entry;
	}
	recording->ended = true;
	return NULL;
}

const struct pk_recorded_run *pk_recording_run(const struct pk_recording *recording)
{
	return &recording->run;
}

const struct pk_recording_facts *pk_recording_facts(const struct pk_recording *recording)
{
	return &recording->facts;
}

double pk_recording_progress(const struct pk_recording *recording)
{
	z_off_t offset = gzoffset(recording->file);

	return recording->size > 0 && offset > 0 ? (double)offset / (double)recording->size : 0;
}
