/*
 * Usage: ring_open WAY PATH [MIB [SECONDS]]
 * Opens a file through io_uring. With MIB it makes the file and writes that much, through the ring
 * too; otherwise it prints how the file begins. Then it stays for SECONDS. The ways:
 *
 *   plain     for an ordinary descriptor
 *   direct    for one that only the ring has
 *   silent    asking for no completion, and guessing the descriptor
 *   overflow  with the queue of completions full
 *   recycled  after a close, in the same batch, that frees the descriptor
 *   swapped   before a read, a close and another open, all in one batch
 */
#include <fcntl.h>
#include <liburing.h>

#include "workload.h"

#define ENTRIES 4
#define CHUNK (1 << 20)

static int complete(struct io_uring *ring)
{
	struct io_uring_cqe *done;
	int result;

	io_uring_submit(ring);
	if (io_uring_wait_cqe(ring, &done) < 0)
		errx(1, "no completion");
	result = done->res;
	io_uring_cqe_seen(ring, done);
	if (result < 0)
		errx(1, "%s", strerrorname_np(-result));
	return result;
}

static int open_by(struct io_uring *ring, const char *way, const char *path, int flags)
{
	int fillers = strcmp(way, "overflow") == 0 ? 2 * ENTRIES : 0;
	int guess = must(dup(0));
	struct io_uring_sqe *request;

	close(guess);
	for (int i = 0; i < fillers; i++) {
		io_uring_prep_nop(io_uring_get_sqe(ring));
		io_uring_submit(ring);
	}
	if (strcmp(way, "recycled") == 0) {
		io_uring_prep_close(io_uring_get_sqe(ring), must(dup(0)));
		fillers = 1;
	}
	request = io_uring_get_sqe(ring);
	if (strcmp(way, "direct") == 0)
		io_uring_prep_openat_direct(request, AT_FDCWD, path, flags, 0644, 0);
	else
		io_uring_prep_openat(request, AT_FDCWD, path, flags, 0644);
	if (strcmp(way, "silent") == 0) {
		request->flags |= IOSQE_CQE_SKIP_SUCCESS | IOSQE_IO_LINK;
		io_uring_prep_nop(io_uring_get_sqe(ring));
		complete(ring);
		return guess;
	}
	while (fillers--)
		complete(ring);
	return complete(ring);
}

static void read_and_swap(struct io_uring *ring, const char *path, char *data)
{
	int guess = must(dup(0));

	close(guess);
	io_uring_prep_openat(io_uring_get_sqe(ring), AT_FDCWD, path, O_RDONLY, 0);
	io_uring_prep_read(io_uring_get_sqe(ring), guess, data, 64, 0);
	io_uring_prep_close(io_uring_get_sqe(ring), guess);
	io_uring_prep_openat(io_uring_get_sqe(ring), AT_FDCWD, "/dev/null", O_RDONLY, 0);
	for (int i = 0; i < ENTRIES; i++)
		complete(ring);
}

int main(int argc, char **argv)
{
	static char data[CHUNK];
	int mib = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
	struct io_uring_sqe *request;
	struct io_uring ring;
	int fd;

	if (argc < 3)
		errx(2, "usage: ring_open WAY PATH [MIB [SECONDS]]");
	if (io_uring_queue_init(ENTRIES, &ring, 0) < 0 ||
	    io_uring_register_files_sparse(&ring, 1) < 0)
		errx(UNSUPPORTED, "this kernel gives no io_uring");
	if (strcmp(argv[1], "swapped") == 0) {
		read_and_swap(&ring, argv[2], data);
		return puts(data) < 0;
	}
	fd = open_by(&ring, argv[1], argv[2], mib ? O_WRONLY | O_CREAT : O_RDONLY);

	for (int i = 0; i < (mib ?: 1); i++) {
		request = io_uring_get_sqe(&ring);
		io_uring_prep_rw(mib ? IORING_OP_WRITE : IORING_OP_READ, request, fd, data,
				 mib ? CHUNK : 64, (__u64)i * CHUNK);
		request->flags |= strcmp(argv[1], "direct") == 0 ? IOSQE_FIXED_FILE : 0;
		complete(&ring);
	}
	puts(data);
	fflush(stdout);
	sleep(argc > 4 ? (unsigned int)strtol(argv[4], NULL, 10) : 0);
	return 0;
}
