/* What the programs that run in test sandboxes share. Each does a bounded job, then stops. */
#pragma once

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MIB (1L << 20)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* The exit status for "this kernel cannot do that". */
#define UNSUPPORTED 77

/* No workload lives longer, whatever becomes of the test. A child must set its own alarm. */
#define LIFETIME 600

static inline long checked(long result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

#define must(call) checked(call, #call)

static inline long number(const char *text, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < 0 || value > most)
		errx(2, "'%s' is not a number from 0 to %ld", text, most);
	return value;
}

/* The row of `table` whose `name` is `wanted`. */
#define choose(table, wanted)                                       \
	({                                                          \
		size_t row = 0;                                     \
		while (strcmp((table)[row].name, wanted) != 0)      \
			if (++row == COUNT(table))                  \
				errx(2, "no such way: %s", wanted); \
		&(table)[row];                                      \
	})

struct endpoint {
	union {
		struct sockaddr addr;
		struct sockaddr_storage storage;
	};
	socklen_t len;
};

static inline struct endpoint parse_endpoint(const char *host, const char *port)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	struct endpoint endpoint = {0};
	struct addrinfo *found;

	if (getaddrinfo(host, port, &hints, &found))
		errx(2, "not an address and a port: %s %s", host, port);
	endpoint.len = found->ai_addrlen;
	memcpy(&endpoint.storage, found->ai_addr, endpoint.len);
	freeaddrinfo(found);
	return endpoint;
}

static inline long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int make_cgroup(const char *path)
{
	must(mkdir(path, 0755));
	return must(open(path, O_RDONLY | O_DIRECTORY));
}

/* As fork(), but the child is born in the cgroup. musl has no header for clone3's arguments. */
static inline pid_t fork_into(int cgroup)
{
	const uint64_t clone_into_cgroup = 1ULL << 33;
	uint64_t args[11] = {[0] = clone_into_cgroup, [4] = SIGCHLD, [10] = cgroup};
	pid_t pid = must(syscall(SYS_clone3, args, sizeof(args)));

	if (!pid)
		alarm(LIFETIME);
	return pid;
}
