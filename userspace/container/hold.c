#include "container/hold.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/child.h"
#include "container/messages.h"
#include "container/words.h"
#include "host/proc.h"

#define ARGS_MAX 256

/* With no bound on the queue there is no overflow: each event is a task that sleeps. */
int pk_hold_open(void)
{
	int fd = fanotify_init(FAN_CLASS_CONTENT | FAN_REPORT_TID | FAN_UNLIMITED_QUEUE |
				       FAN_UNLIMITED_MARKS | FAN_NONBLOCK | FAN_CLOEXEC,
			       O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int pk_hold_mark(int hold, int file, bool held)
{
	unsigned int change = held ? FAN_MARK_ADD : FAN_MARK_REMOVE;
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	return fanotify_mark(hold, change, FAN_OPEN_EXEC_PERM, AT_FDCWD, link) < 0 ? -errno : 0;
}

int pk_hold_unmark_all(int hold)
{
	return fanotify_mark(hold, FAN_MARK_FLUSH, 0, AT_FDCWD, NULL) < 0 ? -errno : 0;
}

int pk_hold_next(int hold, struct fanotify_event_metadata *exec)
{
	return read(hold, exec, sizeof(*exec)) < 0 ? -errno : 0;
}

int pk_hold_answer(int hold, const struct fanotify_event_metadata *exec, bool allow)
{
	struct fanotify_response response = {exec->fd, allow ? FAN_ALLOW : FAN_DENY};
	__autoclose int file __maybe_unused = exec->fd;

	return write(hold, &response, sizeof(response)) < 0 ? -errno : 0;
}

uint32_t pk_hold_caller(const struct fanotify_event_metadata *exec)
{
	char status[1024];
	uint64_t uid;

	if (pk_proc_read_small((uint32_t)exec->pid, "status", status, sizeof(status)) < 0 ||
	    !pk_proc_number(status, "Uid:", &uid))
		return UINT32_MAX;
	return (uint32_t)uid;
}

/* The new argv is still only in the old program's memory, where the call's registers point. */
static int find_argv(uint32_t thread, uint64_t *address)
{
	uint64_t call[4];
	char text[256];
	char *cursor = text;

	/* It may not have gone to sleep yet. */
	for (;; usleep(100)) {
		int r = pk_proc_read_small(thread, "syscall", text, sizeof(text));

		if (r < 0)
			return r;
		if (!pk_text_after(text, "running"))
			break;
	}
	for (size_t i = 0; i < ARRAY_SIZE(call); i++)
		call[i] = strtoull(cursor, &cursor, 0);
	*address = call[0] == SYS_execve ? call[2] : call[0] == SYS_execveat ? call[3] : 0;
	return 0;
}

static void read_word(int memory, uint64_t address, struct pk_buf *line)
{
	char text[PATH_MAX];
	ssize_t len = pread(memory, text, sizeof(text), (off_t)address);

	pk_buf_puts(line, len > 0 && memchr(text, '\0', (size_t)len) ? text : "");
	pk_buf_putc(line, '\0');
}

int pk_hold_read_start(uint32_t thread, char id[NAME_MAX + 1], struct pk_buf *line)
{
	__autoclose int memory = pk_proc_open(thread, "mem", O_RDONLY);
	uint64_t argv[ARGS_MAX] = {}, address = 0;
	int r = memory < 0 ? memory : find_argv(thread, &address);
	size_t count = 0, last = 0, verb = 0;

	/* A thread that has been killed starts nothing. */
	if (r < 0)
		return r == -ENOENT || r == -ESRCH ? 0 : r;
	if (!address || pread(memory, argv, sizeof(argv) - sizeof(*argv), (off_t)address) <= 0)
		return 0;
	for (; argv[count]; count++) {
		verb = PK_TAKE(last, line->len);
		read_word(memory, argv[count], line);
	}
	if (line->failed)
		return -ENOMEM;
	if (count <= 2 || pk_choice_index("-h|--help", line->data + last) >= 0)
		return 0;
	return (pk_streq(line->data + verb, "start") || pk_line_is_run(line)) &&
	       pk_text_copy(id, NAME_MAX + 1, line->data + last) && *id;
}

int pk_hold_is_start(uint32_t thread, char id[NAME_MAX + 1])
{
	__autobuf struct pk_buf line = {};

	return pk_hold_read_start(thread, id, &line);
}

static int refuse_proof(int hold, struct pk_error *error)
{
	struct fanotify_event_metadata exec;
	char id[NAME_MAX + 1];
	int r;

	poll(&(struct pollfd){.fd = hold, .events = POLLIN}, 1, PK_START_PATIENCE / PK_MSEC);
	r = pk_hold_next(hold, &exec);
	if (r < 0)
		return pk_fail(error, r, "an exec of a marked file was not held");
	r = pk_hold_is_start((uint32_t)exec.pid, id);
	if (pk_hold_answer(hold, &exec, false) < 0)
		return pk_fail(error, -EIO, "a held exec could not be answered");
	if (r <= 0 || !pk_streq(id, "proof"))
		return pk_fail_errno(error, r < 0 ? r : -EBADMSG,
				     "cannot read the arguments of a held exec");
	return 0;
}

/* The file is empty, so an exec that gets past the hold ends in ENOEXEC, and runs nothing. */
int pk_hold_prove(struct pk_error *error)
{
	__autoclose int made = memfd_create("picket-proof", MFD_CLOEXEC);
	__autoclose int hold = pk_hold_open();
	int r = made < 0 ? -errno : hold < 0 ? hold : pk_hold_mark(hold, made, true);
	int status = 0;
	pid_t child;

	if (r < 0)
		return pk_fail_errno(error, r, "fanotify cannot hold an exec");
	child = fork();
	if (child < 0)
		return pk_fail_errno(error, -errno, "cannot fork");
	if (child == 0) {
		close(hold);
		fexecve(made, (char *[]){"runtime", "start", "proof", NULL}, environ);
		_exit(errno);
	}
	r = refuse_proof(hold, error);
	pk_closep(&hold);
	waitpid(child, &status, 0);
	if (r == 0 && WEXITSTATUS(status) != EPERM)
		return pk_fail(error, -EIO, "an exec that was refused went ahead");
	return r;
}
