/*
 * The reading of the ring. A record stays in it after it has been read, until its place is needed,
 * so the successor of a daemon that was killed can read again what that one had not saved.
 */
#include "sensor/ring.h"

#include <sys/mman.h>

#include "sensor/internal.h"
#include "sensor/old_ring.h"

/* The kernel's first page has the reader's position, and its second the writers'. */
static uint64_t *map_position(int ring, size_t page)
{
	size_t size = (size_t)getpagesize();
	void *memory = mmap(NULL, size, page ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED, ring,
			    (off_t)(page * size));

	return memory == MAP_FAILED ? NULL : memory;
}

int pk_ring_take_record(void *context, void *data, size_t size)
{
	struct pk_sensor *sensor = context;
	__u64 *read_to = &sensor->shared->ring_marks.read_to;
	struct pk_ring_place place = {};

	/* The ring of a build with another layout comes first, and has places of its own. */
	if (!sensor->old_ring) {
		place.end =
			*sensor->ring_read + roundup(size + BPF_RINGBUF_HDR_SZ, sizeof(uint64_t));
		place.is_reread = place.end <= sensor->reread_until;
	}
	if (size >= sizeof(struct pk_wire_record))
		sensor->config.on_record(sensor->config.context, data, size, place);
	/* Only now: a successor does not freeze for a record that it reads again. */
	*read_to = MAX(*read_to, place.end);
	/* An error is the only way to make libbpf stop while there is more. */
	return --sensor->drain_left ? 0 : -EAGAIN;
}

int pk_ring_open(struct pk_sensor *sensor)
{
	sensor->ring = ring_buffer__new(sensor->maps.ring, pk_ring_take_record, sensor, NULL);
	sensor->ring_read = sensor->ring ? map_position(sensor->maps.ring, 0) : NULL;
	sensor->ring_written = sensor->ring_read ? map_position(sensor->maps.ring, 1) : NULL;
	return sensor->ring_written ? 0 : -errno;
}

void pk_ring_close(struct pk_sensor *sensor)
{
	pk_old_ring_close(sensor->old_ring);
	ring_buffer__free(sensor->ring);
	if (sensor->ring_read)
		munmap(sensor->ring_read, (size_t)getpagesize());
	if (sensor->ring_written)
		munmap(sensor->ring_written, (size_t)getpagesize());
}

int pk_ring_fd(const struct pk_sensor *sensor)
{
	return sensor->maps.ring;
}

unsigned int pk_ring_drain(struct pk_sensor *sensor, unsigned int most)
{
	sensor->drain_left = most;
	/* Until the switch, the old hooks are still writing there. */
	if (sensor->old_ring && !sensor->upgrade && pk_old_ring_consume(sensor->old_ring) >= 0) {
		pk_old_ring_close(TAKE_PTR(sensor->old_ring));
		pk_sensor_retire_others(sensor);
	}
	if (sensor->drain_left)
		ring_buffer__consume(sensor->ring);
	return most - sensor->drain_left;
}

void pk_ring_checkpoint(struct pk_sensor *sensor)
{
	struct pk_ring_marks *marks = &sensor->shared->ring_marks;

	marks->checkpoints[0] = marks->checkpoints[1];
	marks->checkpoints[1] = *sensor->ring_read;
}

/* The hooks must not come near the records that we have yet to ask them to keep. */
static bool can_go_back(const struct pk_sensor *sensor, uint64_t position)
{
	return PK_LOAD(*sensor->ring_written) - position <
	       bpf_map__max_entries(sensor->bpf->maps.ring) / 2;
}

void pk_ring_resume(struct pk_sensor *sensor, bool go_back)
{
	struct pk_ring_marks *marks = &sensor->shared->ring_marks;
	uint64_t read = *sensor->ring_read;
	struct bpf_map_info info = {};

	/* The marks may be of another ring, or something else may have read this one. */
	if (bpf_obj_get_info_by_fd(sensor->maps.ring, &info, &(uint32_t){sizeof(info)}) < 0 ||
	    marks->ring != info.id || read > marks->read_to) {
		*marks = (struct pk_ring_marks){info.id, read, {read, read}};
		return;
	}
	sensor->reread_until = marks->read_to;
	for (size_t i = 0; go_back && i < ARRAY_SIZE(marks->checkpoints); i++) {
		if (marks->checkpoints[i] >= read || !can_go_back(sensor, marks->checkpoints[i]))
			continue;
		PK_STORE(*sensor->ring_read, marks->checkpoints[i]);
		go_back = !can_go_back(sensor, marks->checkpoints[i]);
		if (go_back)
			PK_STORE(*sensor->ring_read, read);
	}
}
