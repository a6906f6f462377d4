/*
 * Usage: measure WORK MILLISECONDS [HOST PORT | COMMAND...]
 * Repeats the work for about that long, and prints the nanoseconds that one takes: the median
 * over batches, which a passing disturbance does not move, and the mean, which leaves nothing out.
 *
 * Usage: measure serve 0 HOST PORT
 * Is the other end of the network work.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define BATCHES_MAX 4096

struct bench {
	char **argv;
	struct endpoint peer;
	int fd;
};

static char buffer[MIB];

static void call_getppid(struct bench *bench)
{
	(void)bench;
	syscall(SYS_getppid);
}

/* As in a container. The kernel caches this verdict, as it does most of a runtime's filter. */
static void be_filtered(struct bench *bench)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	(void)bench;
	if (must(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)) && must(prctl(PR_GET_SECCOMP)))
		return;
	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}));
}

static void open_read_close(struct bench *bench)
{
	int fd = must(open(bench->argv[0] ?: "/etc/passwd", O_RDONLY));

	must(read(fd, buffer, 64));
	close(fd);
}

static void new_file(struct bench *bench)
{
	unlink("data");
	bench->fd = must(open("data", O_WRONLY | O_CREAT, 0644));
}

static void write_page(struct bench *bench)
{
	must(write(bench->fd, buffer, 4096));
}

/* In pieces of the size that cat and cp use. */
static void write_500_mib(struct bench *bench)
{
	for (int i = 0; i < 500 * 8; i++)
		if (must(write(bench->fd, buffer, MIB / 8)) != MIB / 8)
			errx(1, "short write");
}

static void fork_exec(struct bench *bench)
{
	int status;

	if (!must(fork()))
		must(execvp(bench->argv[0], bench->argv));
	must(wait(&status));
	if (status)
		errx(1, "%s failed", bench->argv[0]);
}

static int connect_to(const struct sockaddr *addr, socklen_t len)
{
	int fd = must(socket(addr->sa_family, SOCK_STREAM, 0));

	must(connect(fd, addr, len));
	return fd;
}

/* Waits for the server to hang up too, so that its backlog never fills. */
static void hang_up(int fd)
{
	must(shutdown(fd, SHUT_WR));
	must(read(fd, buffer, 1));
	close(fd);
}

static void new_connection(struct bench *bench)
{
	if (!bench->peer.len)
		bench->peer = parse_endpoint(bench->argv[0], bench->argv[1]);
	bench->fd = connect_to(&bench->peer.addr, bench->peer.len);
}

static void tcp_cycle(struct bench *bench)
{
	new_connection(bench);
	hang_up(bench->fd);
	bench->fd = -1;
}

static void send_mib(struct bench *bench)
{
	must(write(bench->fd, buffer, MIB));
}

static void look_up_and_connect(struct bench *bench)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;

	if (getaddrinfo(bench->argv[0], bench->argv[1], &hints, &found))
		errx(1, "no address for %s", bench->argv[0]);
	hang_up(connect_to(found->ai_addr, found->ai_addrlen));
	freeaddrinfo(found);
}

static _Noreturn void serve(struct endpoint at)
{
	int server = must(socket(at.addr.sa_family, SOCK_STREAM, 0));

	must(bind(server, &at.addr, at.len));
	must(listen(server, SOMAXCONN));
	dprintf(1, "serving\n");
	for (;;) {
		int fd;

		alarm(LIFETIME);
		fd = must(accept(server, NULL, NULL));
		while (read(fd, buffer, MIB) > 0)
			;
		close(fd);
	}
}

static const struct work {
	const char *name;
	int batch;
	void (*once)(struct bench *bench);
	void (*before_batch)(struct bench *bench); /* not timed */
} works[] = {
	{"getppid", 5000, call_getppid, NULL},	   {"open", 1000, open_read_close, NULL},
	{"write", 1000, write_page, new_file},	   {"fork", 4, fork_exec, NULL},
	{"connect", 50, tcp_cycle, NULL},	   {"bulk", 16, send_mib, new_connection},
	{"lookup", 20, look_up_and_connect, NULL}, {"filtered", 5000, call_getppid, be_filtered},
	{"writer", 1, write_500_mib, new_file},	   {"build", 1, fork_exec, NULL},
	{"command", 1, fork_exec, NULL},
};

static int by_value(const void *a, const void *b)
{
	return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b);
}

int main(int argc, char **argv)
{
	static long times[BATCHES_MAX];
	struct bench bench = {.argv = argv + 3, .fd = -1};
	long total = 0;
	int count = 0;

	if (argc < 3)
		errx(2, "usage: measure WORK MILLISECONDS [HOST PORT | COMMAND...]");
	if (argc == 5 && strcmp(argv[1], "serve") == 0)
		serve(parse_endpoint(argv[3], argv[4]));

	const struct work *work = choose(works, argv[1]);
	long end = now() + number(argv[2], 60000) * 1000000;

	alarm(LIFETIME);
	do {
		if (work->before_batch)
			work->before_batch(&bench);
		times[count] = -now();
		for (int i = 0; i < work->batch; i++)
			work->once(&bench);
		times[count] += now();
		total += times[count++];
		if (bench.fd >= 0)
			close(bench.fd);
	} while (now() < end && count < BATCHES_MAX);

	qsort(times, count, sizeof(*times), by_value);
	long median = times[count / 2];

	printf("%.1f %.1f\n", (double)median / work->batch, (double)total / count / work->batch);
	return 0;
}
