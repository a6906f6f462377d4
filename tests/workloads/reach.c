/*
 * Usage: reach PORT NAME...
 * Looks each name up and connects to its first address, with no second try. Prints "ok",
 * "no-address" or "no-connection" for each. Also built as reach-musl, a static program.
 */
#include "workload.h"

static const char *reach(const char *name, const char *port)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	int fd, failed;

	if (getaddrinfo(name, port, &hints, &found))
		return "no-address";
	fd = must(socket(found->ai_family, SOCK_STREAM, 0));
	failed = connect(fd, found->ai_addr, found->ai_addrlen);
	close(fd);
	freeaddrinfo(found);
	return failed ? "no-connection" : "ok";
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: reach PORT NAME...");

	alarm(LIFETIME);
	for (int i = 2; i < argc; i++)
		dprintf(1, "%s\n", reach(argv[i], argv[1]));
	return 0;
}
