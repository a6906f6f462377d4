/*
 * Usage: skip_ring PIN
 * Throws away what is waiting in a pinned ring buffer.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "workload.h"

static int skip(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: skip_ring PIN");

	struct ring_buffer *ring =
		ring_buffer__new((int)must(bpf_obj_get(argv[1])), skip, NULL, NULL);

	return !ring || ring_buffer__consume(ring) <= 0;
}
