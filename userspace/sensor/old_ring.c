#include "sensor/old_ring.h"

#include <string.h>

#include "bpf/wire_record.h"
#include "sensor/convert.h"
#include "sensor/layout.h"

#define BIT(kind) (1ULL << ((kind) % 32 + (kind) / PK_NOTE_BORN * 32))
#define KIND(name) BIT(PK_EVENT_##name)
#define RECORD(type, tail) #type, offsetof(struct type, tail)

/* Which record each kind of event may come in, and which part of its fact it fills. */
static const struct shape {
	uint64_t kinds;
	const char *arm;
	const char *record;
	size_t tail; /* it may end anywhere from here on */
} shapes[] = {
	{0, "entered", RECORD(pk_wire_record, program)}, /* the rest, and the notes */
	{KIND(EXIT), "exit", RECORD(pk_wire_record, program)},
	{KIND(LIMIT), "limit", RECORD(pk_wire_record, program)},
	{KIND(EXEC), "exec", RECORD(pk_exec_record, text)},
	{KIND(CONNECT) | KIND(FAILURE) | KIND(SOCKET) | KIND(LOOKUP) | KIND(ANSWER) | KIND(LISTEN) |
		 KIND(SEND),
	 "net", RECORD(pk_dns_record, name)},
	{KIND(SYSCALL) | KIND(FILE) | KIND(MIGRATE) | KIND(TAMPER) | KIND(PRIVILEGE) | KIND(CHMOD) |
		 KIND(DEVICE) | KIND(SCRIPT),
	 "act", RECORD(pk_act_record, path)},
	{BIT(PK_NOTE_CALL_BEGAN) | BIT(PK_NOTE_CALL_GONE), "tool_call",
	 RECORD(pk_act_record, path)},
};

struct pk_old_ring {
	int map;
	struct ring_buffer *buffer;
	ring_buffer_sample_fn take;
	void *context;
	struct pk_conversion conversions[ARRAY_SIZE(shapes)];
	char *whole; /* an old record, with what was not sent of it as zeroes */
	size_t whole_size;
	union {
		struct pk_wire_record head;
		struct pk_exec_record exec;
		struct pk_dns_record dns;
		struct pk_act_record act;
	} record;
};

PK_DEFINE_CLEANUP(struct pk_old_ring *, pk_old_ring_close)

static int convert_record(void *context, void *data, size_t size)
{
	struct pk_old_ring *ring = context;
	const struct pk_conversion *head = &ring->conversions[0], *conversion;
	size_t shape = ARRAY_SIZE(shapes) - 1;
	uint32_t kind;
	int tail;

	memset(ring->whole, 0, ring->whole_size);
	memcpy(ring->whole, data, MIN(size, ring->whole_size));
	pk_convert(head, ring->whole, &ring->record);
	kind = ring->record.head.fact.kind;
	while (shape && !(kind < PK_NOTE_BORN + 32 && shapes[shape].kinds & BIT(kind)))
		shape--;
	conversion = &ring->conversions[shape];
	pk_convert(conversion, ring->whole, &ring->record);

	tail = pk_conversion_source(conversion, shapes[shape].tail);
	if (size <= head->from_size)
		size = head->to_size;
	else if (size < conversion->from_size && tail >= 0 && size >= (size_t)tail)
		size = MIN(size - (size_t)tail + shapes[shape].tail, conversion->to_size);
	else
		size = conversion->to_size;
	return ring->take(ring->context, &ring->record, size);
}

int pk_old_ring_open(const struct btf *old, int map, const struct btf *new,
		     ring_buffer_sample_fn take, void *context, struct pk_old_ring **result)
{
	__cleanup(pk_old_ring_closep) struct pk_old_ring *ring = calloc(1, sizeof(*ring));

	if (!ring) {
		close(map);
		return -ENOMEM;
	}
	*ring = (struct pk_old_ring){.map = map, .take = take, .context = context};
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		int r = pk_conversion_plan(&ring->conversions[i], old,
					   pk_layout_struct(old, shapes[i].record), new,
					   pk_layout_struct(new, shapes[i].record), shapes[i].arm);

		if (r < 0)
			return r;
		ring->whole_size = MAX(ring->whole_size, ring->conversions[i].from_size);
	}
	ring->whole = malloc(ring->whole_size);
	ring->buffer = ring->whole ? ring_buffer__new(map, convert_record, ring, NULL) : NULL;
	if (!ring->buffer)
		return -errno;
	*result = TAKE_PTR(ring);
	return 0;
}

void pk_old_ring_close(struct pk_old_ring *ring)
{
	if (!ring)
		return;
	ring_buffer__free(ring->buffer);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		pk_conversion_release(&ring->conversions[i]);
	close(ring->map);
	free(ring->whole);
	free(ring);
}

int pk_old_ring_consume(struct pk_old_ring *ring)
{
	return ring_buffer__consume(ring->buffer);
}
