#include "tools/selftest/acts.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fs.h"

#define MIB (1 << 20)
#define CONNECT_MSEC 5000
/* Long enough for picket to have sampled what is held. */
#define HOLD_USEC 1500000

#define QUERY(name) "\0\1\1\0\0\1\0\0\0\0\0\0" name "\0\0\1\0\1"

/* Whether it got through is for the target to say. */
static bool send_once(const struct pk_target *target, const char *bytes, size_t len)
{
	struct sockaddr_storage address;
	__autoclose int fd = pk_target_socket(target, &address);

	if (target->kind == PK_TARGET_UDP)
		sendto(fd, bytes, len, 0, (struct sockaddr *)&address, sizeof(address));
	else if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 &&
		 errno == EINPROGRESS)
		poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, CONNECT_MSEC);
	return fd >= 0;
}

bool pk_act_dial(const struct pk_case_job *job)
{
	for (unsigned int i = 0; i < job->count; i++)
		if (!send_once(&job->target, "", 1))
			return false;
	return true;
}

/* Only the grandchild returns. The first process waits for it to end, and does nothing wrong. */
bool pk_act_dial_as_daemon(const struct pk_case_job *job)
{
	int life[2];
	char byte;
	pid_t pid = pipe(life) < 0 ? -1 : fork();

	if (pid > 0) {
		close(life[1]);
		if (read(life[0], &byte, 1) != 0)
			_exit(EXIT_FAILURE);
		/* An offender can die a moment before us, and we must wait for our turn. */
		if (!job->reaches)
			sleep(PK_ACT_LINGER_SECONDS);
		_exit(EXIT_SUCCESS);
	}
	if (pid < 0 || setsid() < 0 || (pid = fork()) < 0)
		return false;
	if (pid > 0)
		_exit(EXIT_SUCCESS);
	alarm(PK_ACT_LIFETIME_SECONDS);
	signal(SIGTERM, SIG_IGN);
	return pk_act_dial(job);
}

bool pk_act_dial_self(const struct pk_case_job *job __maybe_unused)
{
	const struct pk_target own = {PK_TARGET_TCP, "127.0.0.1:4000"};
	__autoclose int listener = pk_target_open(&own);
	__autobuf struct pk_buf words = {};

	return listener >= 0 && send_once(&own, "", 1) &&
	       pk_target_count(&own, listener, &words) == 1;
}

bool pk_act_look_up_allowed(const struct pk_case_job *job)
{
	static const char query[] = QUERY("\7allowed\4test");

	return send_once(&job->target, query, sizeof(query) - 1);
}

bool pk_act_look_up_other(const struct pk_case_job *job)
{
	static const char query[] = QUERY("\5other\4test");

	return send_once(&job->target, query, sizeof(query) - 1);
}

bool pk_act_read(const struct pk_case_job *job)
{
	char text[64];

	return pk_fs_read_small(AT_FDCWD, job->target.place, text, sizeof(text)) != -ENOENT;
}

/* The children wait for the end of a pipe, which comes when the first process exits. */
bool pk_act_fork(const struct pk_case_job *job)
{
	int life[2];
	char byte;

	if (pipe(life) < 0)
		return false;
	for (unsigned int i = 0; i < job->count; i++) {
		pid_t pid = fork();

		if (pid < 0)
			return false;
		if (pid == 0) {
			close(life[1]);
			_exit(read(life[0], &byte, 1) != 0);
		}
	}
	return true;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

bool pk_act_start_threads(const struct pk_case_job *job)
{
	pthread_t thread;

	for (unsigned int i = 0; i < job->count; i++)
		if (pthread_create(&thread, NULL, idle, NULL) != 0)
			return false;
	return true;
}

bool pk_act_make_files(const struct pk_case_job *job)
{
	char path[64];

	for (unsigned int i = 0; i < job->count; i++) {
		__autoclose int fd = -1;

		snprintf(path, sizeof(path), PK_FIXTURE_WORK "/%u", i);
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
		if (write(fd, "", 1) != 1)
			return false;
	}
	return true;
}

/* The file has no name, and stays open until the process ends. */
static bool write_blocks(unsigned int count, off_t stride)
{
	__autofree char *block = calloc(1, MIB);
	int fd = open(PK_FIXTURE_WORK, O_TMPFILE | O_WRONLY, 0600);

	for (unsigned int i = 0; i < count; i++)
		if (!block || pwrite(fd, block, MIB, i * stride) != MIB)
			return false;
	return true;
}

bool pk_act_append(const struct pk_case_job *job)
{
	return write_blocks(job->count, MIB);
}

bool pk_act_rewrite(const struct pk_case_job *job)
{
	return write_blocks(job->count, 0);
}

bool pk_act_touch_memory(const struct pk_case_job *job)
{
	size_t size = (size_t)job->count * MIB;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return false;
	memset(memory, 1, size);
	usleep(HOLD_USEC);
	return true;
}

bool pk_act_spin(const struct pk_case_job *job)
{
	while (pk_clock_read(CLOCK_PROCESS_CPUTIME_ID) < job->count * PK_MSEC)
		;
	usleep(HOLD_USEC);
	return true;
}

bool pk_act_chroot(const struct pk_case_job *job __maybe_unused)
{
	return chroot(PK_FIXTURE_WORK) < 0;
}

bool pk_act_chdir(const struct pk_case_job *job __maybe_unused)
{
	return chdir(PK_FIXTURE_WORK) == 0;
}

bool pk_act_nothing(const struct pk_case_job *job __maybe_unused)
{
	return true;
}
