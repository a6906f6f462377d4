/*
 * Reads the trace of one gVisor sandbox from its input, and writes notes for the daemon to its
 * output. It has given up all else before it reads a byte.
 */
#include <grp.h>
#include <seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/helper.h"
#include "gvisor/calls.h"
#include "gvisor/reader.h"
#include "host/priority.h"

#define NOBODY 65534
#define MEMORY_MAX (64 << 20)

static int filter_syscalls(void)
{
	static const int allowed[] = {SCMP_SYS(recvfrom), SCMP_SYS(sendto),    SCMP_SYS(brk),
				      SCMP_SYS(mmap),	  SCMP_SYS(munmap),    SCMP_SYS(mremap),
				      SCMP_SYS(madvise),  SCMP_SYS(exit_group)};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allowed); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	r = r ?: seccomp_load(filter);
	seccomp_release(filter);
	return r;
}

static int confine(void)
{
	const struct rlimit memory = {MEMORY_MAX, MEMORY_MAX};

	/* Each makes its table or its key at the first use. */
	pk_traced_call_name(0);
	pk_hash("", 0);
	pk_priority_step_down();
	closefrom(STDERR_FILENO + 1);
	if (setrlimit(RLIMIT_DATA, &memory) < 0 || setgroups(0, NULL) < 0 ||
	    setresgid(NOBODY, NOBODY, NOBODY) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0)
		return -errno;
	return filter_syscalls();
}

/* While this waits for the daemon, gVisor waits for us, and only its own sandbox is slowed. */
static void send_note(void *context __maybe_unused, const struct pk_trace_note *note)
{
	if (send(STDOUT_FILENO, note, pk_trace_note_size(note), MSG_NOSIGNAL) < 0)
		_exit(EXIT_FAILURE);
}

static int serve(struct pk_trace_reader *reader, uint8_t *message)
{
	ssize_t len = recv(STDIN_FILENO, message, PK_TRACE_MESSAGE_MAX, 0);
	__autobuf struct pk_buf answer = {};

	if (len < 0 || pk_trace_greet(message, (size_t)len, &answer) < 0 ||
	    send(STDIN_FILENO, answer.data, answer.len, MSG_NOSIGNAL) < 0)
		return EXIT_FAILURE;
	while ((len = recv(STDIN_FILENO, message, PK_TRACE_MESSAGE_MAX, MSG_TRUNC)) > 0)
		pk_trace_read(reader, message, len > PK_TRACE_MESSAGE_MAX ? 0 : (size_t)len);
	return len < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(void)
{
	__cleanup(pk_trace_reader_freep) struct pk_trace_reader *reader =
		pk_trace_reader_new(send_note, NULL);
	__autofree uint8_t *message = malloc(PK_TRACE_MESSAGE_MAX);
	int r;

	prctl(PR_SET_NAME, PK_HELPER_GVISOR);
	r = reader && message ? confine() : -ENOMEM;
	if (r == 0)
		return serve(reader, message);
	pk_log(PK_HELPER_GVISOR ", which only the daemon starts, cannot confine itself: %s",
	       strerror(-r));
	return EXIT_FAILURE;
}
