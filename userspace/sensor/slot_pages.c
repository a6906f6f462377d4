#include "sensor/slot_pages.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "base/fs.h"
#include "sensor/sensor.h"

int pk_slot_pages_add(struct pk_slot_pages *pages, int fd)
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
	r = r ?: pk_slot_pages_add(pages, first);
	while (r == 0 && rest >= 0 && pages->count < PK_SLOT_PAGES &&
	       bpf_map_lookup_elem(rest, &pages->count, &id) == 0) {
		__autoclose int page = bpf_map_get_fd_by_id(id);

		r = page < 0 ? page : pk_slot_pages_add(pages, page);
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
