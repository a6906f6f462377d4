/*
 * Usage: ring_names
 * Through io_uring, makes `directory`, the symlink `soft` and a link `hard` to `old`, renames `old`
 * to `new`, and removes `doomed`. For each it prints "ok" or the name of its error.
 */
#include <liburing.h>

#include "workload.h"

static void complete(struct io_uring *ring)
{
	struct io_uring_cqe *done;

	if (io_uring_submit(ring) != 1 || io_uring_wait_cqe(ring, &done) < 0)
		errx(1, "no completion");
	puts(done->res < 0 ? strerrorname_np(-done->res) : "ok");
	io_uring_cqe_seen(ring, done);
}

int main(void)
{
	struct io_uring ring;

	alarm(LIFETIME);
	if (io_uring_queue_init(1, &ring, 0) < 0)
		errx(UNSUPPORTED, "this kernel gives no io_uring");
	io_uring_prep_mkdirat(io_uring_get_sqe(&ring), AT_FDCWD, "directory", 0755);
	complete(&ring);
	io_uring_prep_symlinkat(io_uring_get_sqe(&ring), "old", AT_FDCWD, "soft");
	complete(&ring);
	io_uring_prep_linkat(io_uring_get_sqe(&ring), AT_FDCWD, "old", AT_FDCWD, "hard", 0);
	complete(&ring);
	io_uring_prep_renameat(io_uring_get_sqe(&ring), AT_FDCWD, "old", AT_FDCWD, "new", 0);
	complete(&ring);
	io_uring_prep_unlinkat(io_uring_get_sqe(&ring), AT_FDCWD, "doomed", 0);
	complete(&ring);
	return 0;
}
