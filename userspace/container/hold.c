#include "container/hold.h"

#include <glob.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/proc.h"

#define ARGS_MAX 256

int pk_hold_open(void)
{
	int fd = fanotify_init(FAN_CLASS_CONTENT | FAN_REPORT_TID | FAN_UNLIMITED_QUEUE |
				       FAN_NONBLOCK | FAN_CLOEXEC,
			       O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static void mark(int hold, int root, const char *path)
{
	__autoclose int file = pk_fs_find_file(root, path);
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	if (file >= 0)
		fanotify_mark(hold, FAN_MARK_ADD, FAN_OPEN_EXEC_PERM, AT_FDCWD, link);
}

void pk_hold_mark(int hold, const struct pk_container_settings *settings)
{
	__autoclose int root = open(settings->host_root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (size_t i = 0; i < settings->runtimes.count; i++) {
		__autobuf struct pk_buf pattern = {};
		glob_t found = {};

		pk_buf_printf(&pattern, "%s/%s", settings->host_root, settings->runtimes.items[i]);
		/* A plain name goes unchecked, since a symlink on the way must be followed in
		 * `root`. */
		glob(pk_buf_str(&pattern), GLOB_BRACE | GLOB_NOMAGIC | GLOB_NOSORT, NULL, &found);
		for (size_t j = 0; j < found.gl_pathc; j++)
			mark(hold, root,
			     pk_text_after(found.gl_pathv[j], settings->host_root) ?: "");
		globfree(&found);
	}
}

void pk_hold_unmark(int hold)
{
	fanotify_mark(hold, FAN_MARK_FLUSH, 0, AT_FDCWD, NULL);
}

int pk_hold_next(int hold, uint32_t *thread)
{
	struct fanotify_event_metadata event;

	if (read(hold, &event, sizeof(event)) != sizeof(event) || event.fd < 0)
		return -EAGAIN;
	*thread = (uint32_t)event.pid;
	return event.fd;
}

void pk_hold_answer(int hold, int exec, bool allow)
{
	struct fanotify_response response = {exec, allow ? FAN_ALLOW : FAN_DENY};

	pk_fs_write_all(hold, &response, sizeof(response));
	close(exec);
}

/* The new argv is still only in the old program's memory, where the call's registers point. */
static uint64_t find_argv(uint32_t thread)
{
	uint64_t call[4];
	char text[256];
	char *cursor = text;

	/* It may not have gone to sleep yet. */
	for (;; usleep(100)) {
		if (pk_proc_read_small(thread, "syscall", text, sizeof(text)) <= 0)
			return 0;
		if (!pk_text_after(text, "running"))
			break;
	}
	for (size_t i = 0; i < ARRAY_SIZE(call); i++)
		call[i] = strtoull(cursor, &cursor, 0);
	if (call[0] == SYS_execve)
		return call[2];
	return call[0] == SYS_execveat ? call[3] : 0;
}

static bool read_text(int memory, uint64_t address, char text[NAME_MAX + 1])
{
	ssize_t len = pread(memory, text, NAME_MAX + 1, (off_t)address);

	return len > 0 && memchr(text, '\0', (size_t)len);
}

bool pk_hold_is_start(uint32_t thread, char id[NAME_MAX + 1])
{
	uint64_t address = find_argv(thread);
	__autoclose int memory = pk_proc_open(thread, "mem", O_RDONLY);
	uint64_t argv[ARGS_MAX] = {};
	size_t count = 0;

	if (!address || pread(memory, argv, sizeof(argv) - sizeof(*argv), (off_t)address) <= 0)
		return false;
	while (argv[count])
		count++;
	return count > 2 && read_text(memory, argv[count - 2], id) && pk_streq(id, "start") &&
	       read_text(memory, argv[count - 1], id) && *id;
}
