/*
 * Usage: dial [OPTION]... WAY ADDRESS PORT [COUNT]
 * Tries to reach the address, and prints "ok" or the errno's name for each try.
 *
 *   -p MS      pause after each try
 *   -w SECONDS stay alive afterwards
 *   -n NAME    take this thread name first
 *   -l         work in a second thread, once the leader has exited
 *   -c CGROUP  make this cgroup, and work in a child that is born in it and never execs
 */
#include <liburing.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

static char greeting[] = "hello";

/* Each way returns a negative number and sets errno if it failed. */
static long by_connect(int fd, struct endpoint *to)
{
	return connect(fd, &to->addr, to->len);
}

static long by_connect_and_send(int fd, struct endpoint *to)
{
	return by_connect(fd, to) ?: send(fd, greeting, strlen(greeting), MSG_NOSIGNAL);
}

static long by_sendto(int fd, struct endpoint *to)
{
	return sendto(fd, greeting, strlen(greeting), 0, &to->addr, to->len);
}

static long by_fast_open(int fd, struct endpoint *to)
{
	return sendto(fd, greeting, strlen(greeting), MSG_FASTOPEN, &to->addr, to->len);
}

static long by_sendmmsg(int fd, struct endpoint *to)
{
	struct iovec data = {greeting, strlen(greeting)};
	struct mmsghdr message = {
		.msg_hdr = {.msg_name = to,
			    .msg_namelen = to->len,
			    .msg_iov = &data,
			    .msg_iovlen = 1},
	};

	return sendmmsg(fd, &message, 1, 0);
}

static long with_errno(long result)
{
	if (result < 0)
		errno = -result;
	return result;
}

static long by_io_uring(int fd, struct endpoint *to)
{
	struct io_uring_cqe *done;
	struct io_uring ring;
	long result;

	if (io_uring_queue_init(1, &ring, 0))
		errx(UNSUPPORTED, "this kernel offers no io_uring");
	io_uring_prep_connect(io_uring_get_sqe(&ring), fd, &to->addr, to->len);
	must(with_errno(io_uring_submit(&ring)));
	must(with_errno(io_uring_wait_cqe(&ring, &done)));
	result = done->res;
	io_uring_queue_exit(&ring);
	return with_errno(result);
}

#ifdef __x86_64__
static void no_int80(int signal)
{
	static const char why[] = "this kernel runs no 32-bit system calls\n";

	(void)signal;
	_exit(write(2, why, sizeof(why) - 1) < 0 ? 1 : UNSUPPORTED);
}

static long by_int80(int fd, struct endpoint *to)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT;
	struct endpoint *low = mmap(NULL, sizeof(*to), PROT_READ | PROT_WRITE, flags, -1, 0);
	int result = 362; /* connect, on i386 */

	*low = *to;
	signal(SIGSEGV, no_int80);
	__asm__ volatile("int $0x80"
			 : "+a"(result)
			 : "b"(fd), "c"(low), "d"(to->len)
			 : "memory", "r8", "r9", "r10", "r11");
	munmap(low, sizeof(*to));
	return with_errno(result);
}
#else
static long by_int80(int fd, struct endpoint *to)
{
	errx(UNSUPPORTED, "no 32-bit call for %d, %p on this architecture", fd, (void *)to);
}
#endif

/* An ICMP echo request, with its checksum. The port plays no part. */
static long by_echo(int fd, struct endpoint *to)
{
	static const unsigned char request[8] = {8, 0, 0xf7, 0xff};

	return sendto(fd, request, sizeof(request), 0, &to->addr, to->len);
}

/* A UDP datagram with a header of our own making. */
static long by_raw_udp(int fd, struct endpoint *to)
{
	uint16_t header[5] = {htons(9), ((struct sockaddr_in *)to)->sin_port,
			      htons(sizeof(header))};

	return sendto(fd, header, sizeof(header), 0, &to->addr, to->len);
}

static const struct way {
	const char *name;
	int type;
	int protocol;
	long (*attempt)(int fd, struct endpoint *to);
} ways[] = {
	{"tcp", SOCK_STREAM, 0, by_connect_and_send},
	{"fast-open", SOCK_STREAM, 0, by_fast_open},
	{"io_uring", SOCK_STREAM, 0, by_io_uring},
	{"32-bit", SOCK_STREAM, 0, by_int80},
	{"udp", SOCK_DGRAM, 0, by_sendto},
	{"udp-sendmmsg", SOCK_DGRAM, 0, by_sendmmsg},
	{"udp-connected", SOCK_DGRAM, 0, by_connect_and_send},
	{"udp-connect-only", SOCK_DGRAM, 0, by_connect},
	{"ping", SOCK_DGRAM, IPPROTO_ICMP, by_echo},
	{"raw-icmp", SOCK_RAW, IPPROTO_ICMP, by_echo},
	{"raw-udp", SOCK_RAW, IPPROTO_UDP, by_raw_udp},
};

struct job {
	const struct way *way;
	struct endpoint to;
	long count;
	long pause_ms;
	long linger;
	pthread_t leader;
};

static _Noreturn void work(struct job *job)
{
	for (long i = 0; i < job->count; i++) {
		int fd = must(socket(job->to.addr.sa_family, job->way->type, job->way->protocol));

		dprintf(1, "%s\n",
			job->way->attempt(fd, &job->to) < 0 ? strerrorname_np(errno) : "ok");
		close(fd);
		if (job->pause_ms)
			usleep(job->pause_ms * 1000);
	}
	sleep(job->linger);
	_exit(0);
}

static void *work_after_leader(void *argument)
{
	struct job *job = argument;

	pthread_join(job->leader, NULL);
	work(job);
}

/* Exits as a shell would for the child. */
static _Noreturn void work_in_new_cgroup(struct job *job, const char *path)
{
	int status;

	if (!fork_into(make_cgroup(path)))
		work(job);
	must(wait(&status));
	exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

int main(int argc, char **argv)
{
	static struct job job;
	const char *cgroup = NULL;
	bool leaderless = false;
	pthread_t thread;
	int option;

	alarm(LIFETIME);
	while ((option = getopt(argc, argv, "p:w:n:lc:")) != -1) {
		if (option == 'p')
			job.pause_ms = number(optarg, 10000);
		else if (option == 'w')
			job.linger = number(optarg, LIFETIME);
		else if (option == 'n')
			must(prctl(PR_SET_NAME, optarg));
		else if (option == 'l')
			leaderless = true;
		else if (option == 'c')
			cgroup = optarg;
		else
			return 2;
	}
	argc -= optind;
	argv += optind;
	if (argc < 3)
		errx(2, "usage: dial [OPTION]... WAY ADDRESS PORT [COUNT]");
	job.way = choose(ways, argv[0]);
	job.to = parse_endpoint(argv[1], argv[2]);
	job.count = argc > 3 ? number(argv[3], 1000000) : 1;

	if (cgroup)
		work_in_new_cgroup(&job, cgroup);
	if (!leaderless)
		work(&job);
	job.leader = pthread_self();
	must(with_errno(-pthread_create(&thread, NULL, work_after_leader, &job)));
	pthread_exit(NULL);
}
