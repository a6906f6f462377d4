#include "gvisor/reader.h"

#include <endian.h>

#include "gvisor/descriptors.h"
#include "gvisor/execs.h"
#include "gvisor/processes.h"

#define VERSION 1

/* Little-endian. A later gVisor may make it longer. */
struct header {
	uint16_t size;
	uint16_t type;
	uint32_t dropped; /* so far */
};

/* By gVisor's number for the type of message. */
static const struct kind {
	const ProtobufCMessageDescriptor *layout;
	pk_point_fn *take;
} kinds[] = {
	[1] = {&pk__point__start__descriptor, pk_on_start},
	[2] = {&pk__point__clone__descriptor, pk_on_clone},
	[3] = {&pk__point__exec__descriptor, pk_on_exec},
	[4] = {&pk__point__exit__descriptor, pk_on_exit},
	[6] = {&pk__point__call__descriptor, pk_on_call},
	[7] = {&pk__point__open__descriptor, pk_on_open},
	[8] = {&pk__point__close__descriptor, pk_on_close},
	[10] = {&pk__point__address__descriptor, pk_on_connect},
	[11] = {&pk__point__execve__descriptor, pk_on_execve},
	[12] = {&pk__point__socket__descriptor, pk_on_socket},
	[19] = {&pk__point__dup__descriptor, pk_on_dup},
	[24] = {&pk__point__address__descriptor, pk_on_bind},
};

static void free_messagep(void *pointer)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)pointer, NULL);
}

#define __automessage __cleanup(free_messagep)

struct pk_trace_reader *pk_trace_reader_new(pk_trace_note_fn *tell, void *context)
{
	struct pk_trace_reader *reader = calloc(1, sizeof(*reader));

	if (reader) {
		reader->tell = tell;
		reader->context = context;
	}
	return reader;
}

void pk_trace_reader_free(struct pk_trace_reader *reader)
{
	PK_HASH_DESTROY(hh, reader->processes, free);
	free(reader);
}

/* The side with the later version adapts, or hangs up. */
int pk_trace_greet(const uint8_t *message, size_t len, struct pk_buf *answer)
{
	__automessage Pk__Point__Hello *theirs = pk__point__hello__unpack(NULL, len, message);
	Pk__Point__Hello ours = PK__POINT__HELLO__INIT;
	uint8_t packed[16];

	if (!theirs || theirs->version < VERSION)
		return -EPROTO;
	ours.version = VERSION;
	pk_buf_append(answer, packed, pk__point__hello__pack(&ours, packed));
	return answer->failed ? -ENOMEM : 0;
}

static bool take_point(struct pk_trace_reader *reader, const struct kind *kind, const uint8_t *body,
		       size_t len)
{
	__automessage Pk__Point__Any *any = pk__point__any__unpack(NULL, len, body);
	__automessage ProtobufCMessage *message =
		protobuf_c_message_unpack(kind->layout, NULL, len, body);
	struct pk_point point = {.reader = reader, .context = any ? any->context : NULL};

	if (!message || !point.context)
		return false;
	point.process = pk_reader_process(reader, (uint32_t)point.context->pid);
	if (!point.process)
		return false;
	if (point.context->user)
		point.process->life.uid = point.context->user->uid;
	kind->take(&point, message);
	return true;
}

/* Its threads read the count and then send, so it can seem to go back a little. */
static void count_drops(struct pk_trace_reader *reader, uint32_t dropped)
{
	if ((int32_t)(dropped - reader->dropped) > 0)
		pk_reader_tell_loss(reader, dropped - PK_TAKE(reader->dropped, dropped));
}

void pk_trace_read(struct pk_trace_reader *reader, const uint8_t *message, size_t len)
{
	struct header header = {};
	size_t size, type;

	if (len >= sizeof(header))
		memcpy(&header, message, sizeof(header));
	size = le16toh(header.size);
	type = le16toh(header.type);
	if (size < sizeof(header) || size > len) {
		pk_reader_tell_loss(reader, 1);
		return;
	}
	count_drops(reader, le32toh(header.dropped));
	if (type < ARRAY_SIZE(kinds) && kinds[type].take &&
	    !take_point(reader, &kinds[type], message + size, len - size))
		pk_reader_tell_loss(reader, 1);
}
