#include "sensor/slot_pages.h"

#include <sys/mman.h>

#include "sensor/internal.h"
#include "sensor/slots.h"

static int map_page(struct pk_slot_pages *pages, int fd)
{
	void *data = mmap(NULL, pages->per_page * pages->stride, PROT_READ | PROT_WRITE, MAP_SHARED,
			  fd, 0);

	if (data == MAP_FAILED)
		return -errno;
	pages->data[pages->count] = data;
	PK_ADD(pages->count, 1);
	return 0;
}

int pk_slot_pages_map(struct pk_slot_pages *pages, int first, int rest)
{
	struct bpf_map_info info = {};
	int r = first < 0 ? first : bpf_obj_get_info_by_fd(first, &info, &(uint32_t){sizeof(info)});
	uint32_t id;

	*pages = (struct pk_slot_pages){.per_page = info.max_entries,
					.stride = roundup(info.value_size, sizeof(uint64_t))};
	r = r ?: map_page(pages, first);
	while (r == 0 && rest >= 0 && pages->count < PK_SLOT_PAGES &&
	       bpf_map_lookup_elem(rest, &pages->count, &id) == 0) {
		__autoclose int page = bpf_map_get_fd_by_id(id);

		r = page < 0 ? page : map_page(pages, page);
	}
	return r;
}

void pk_slot_pages_unmap(struct pk_slot_pages *pages)
{
	while (pages->count)
		munmap(pages->data[--pages->count], pages->per_page * pages->stride);
}

uint32_t pk_slot_pages_room(const struct pk_slot_pages *pages)
{
	return PK_LOAD(pages->count) * pages->per_page;
}

void *pk_slot_pages_at(const struct pk_slot_pages *pages, uint32_t index)
{
	if (index >= pk_slot_pages_room(pages))
		return NULL;
	return pages->data[index / pages->per_page] + index % pages->per_page * pages->stride;
}

static int add_page(struct pk_sensor *sensor)
{
	struct pk_slot_pages *pages = &sensor->slots;
	__autoclose int page = pk_own_new_map(sensor, sensor->bpf->maps.slots, pages->per_page);

	if (page < 0)
		return page;
	return bpf_map_update_elem(sensor->maps.slot_pages, &pages->count, &page, BPF_ANY)
		       ?: map_page(pages, page);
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
