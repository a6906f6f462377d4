/* Adds pages of slots, ahead of their use. */
#include "sensor/internal.h"
#include "sensor/slots.h"

static int add_page(struct pk_sensor *sensor)
{
	struct pk_slot_pages *pages = &sensor->slots;
	__autoclose int page = pk_own_new_map(sensor, sensor->bpf->maps.slots, pages->per_page);

	if (page < 0)
		return page;
	return bpf_map_update_elem(sensor->maps.slot_pages, &pages->count, &page, BPF_ANY)
		       ?: pk_slot_pages_add(pages, page);
}

int pk_slots_make_room(struct pk_sensor *sensor, uint32_t count)
{
	int r = 0;

	pthread_mutex_lock(&sensor->slots_lock);
	for (;;) {
		uint32_t room = MIN(pk_slot_pages_room(&sensor->slots), sensor->slot_count);

		/* Only now may the hooks give out what we can see too. */
		PK_STORE(sensor->shared->slots_ready, room);
		if (r < 0 || room >= MIN(count, sensor->slot_count))
			break;
		r = add_page(sensor);
	}
	pthread_mutex_unlock(&sensor->slots_lock);
	return r;
}

bool pk_slots_are_short(const struct pk_sensor *sensor)
{
	return PK_LOAD(sensor->shared->slots_ready) <
	       MIN(pk_slots_used(sensor) + PK_SLOTS_AHEAD, sensor->slot_count);
}

int pk_slots_grow(struct pk_sensor *sensor)
{
	return pk_slots_make_room(sensor, pk_slots_used(sensor) + PK_SLOTS_AHEAD);
}

int pk_slots_open(struct pk_sensor *sensor)
{
	int pages = sensor->maps.slot_pages, first = sensor->maps.slots;
	int r = pk_slot_pages_map(&sensor->slots, first, pages);

	if (r == 0 && sensor->config.fleet && !sensor->pinned)
		r = bpf_map_update_elem(pages, &(uint32_t){0}, &first, BPF_ANY);
	return r ?: pk_slots_grow(sensor);
}
