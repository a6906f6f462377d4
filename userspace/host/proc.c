#include "host/proc.h"

#include <ctype.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define PROC_PATH_MAX 64
#define PF_FORKNOEXEC 0x40
#define PF_EXITING 0x4

const char *pk_proc_field(const char *text, const char *key)
{
	for (const char *line = text; *line; line += !!*line) {
		const char *value = pk_text_after(line, key);

		if (value)
			return value;
		line = strchrnul(line, '\n');
	}
	return NULL;
}

bool pk_proc_number(const char *text, const char *key, uint64_t *value)
{
	/* One key may be the start of another. */
	while ((text = pk_proc_field(text, key)) && !isblank((unsigned char)*text))
		text = strchrnul(text, '\n');
	if (text)
		*value = strtoull(text, NULL, 10);
	return text != NULL;
}

static const char *path_of(uint32_t pid, const char *file, char path[PROC_PATH_MAX])
{
	snprintf(path, PROC_PATH_MAX, "/proc/%u/%s", pid, file);
	return path;
}

int pk_proc_open(uint32_t pid, const char *file, int flags)
{
	char path[PROC_PATH_MAX];
	int fd = open(path_of(pid, file, path), flags | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int pk_proc_read_small(uint32_t pid, const char *file, char *text, size_t size)
{
	char path[PROC_PATH_MAX];

	return pk_fs_read_small(AT_FDCWD, path_of(pid, file, path), text, size);
}

int pk_proc_read_link(uint32_t pid, const char *file, char *text, size_t size)
{
	char path[PROC_PATH_MAX];
	ssize_t len = readlink(path_of(pid, file, path), text, size - 1);

	text[MAX(len, 0)] = '\0';
	return len < 0 ? -errno : 0;
}

uint32_t pk_proc_users(uint32_t pid)
{
	char path[PROC_PATH_MAX];
	struct stat info;

	return stat(path_of(pid, "ns/user", path), &info) == 0 ? (uint32_t)info.st_ino : 0;
}

int pk_proc_parse_stat(const char *text, struct pk_proc *proc)
{
	/* As proc(5) numbers them. */
	enum {
		STATE = 3,
		PPID,
		FLAGS = 9,
		UTIME = 14,
		STIME,
		CUTIME,
		CSTIME,
		THREADS = 20
	};
	uint64_t fields[THREADS + 1];
	/* The name before it can hold anything, brackets too. */
	char *cursor = strrchr(text, ')');

	if (!cursor || strlen(cursor) < 3)
		return -ESRCH;
	proc->zombie = cursor[2] == 'Z' || cursor[2] == 'X';
	cursor += 3;
	for (int field = PPID; field <= THREADS; field++)
		fields[field] = strtoull(cursor, &cursor, 10);

	proc->exiting = fields[FLAGS] & PF_EXITING;
	proc->only_forked = fields[FLAGS] & PF_FORKNOEXEC;
	proc->ppid = (uint32_t)fields[PPID];
	proc->threads = (uint32_t)fields[THREADS];
	proc->cpu = (fields[UTIME] + fields[STIME] + fields[CUTIME] + fields[CSTIME]) *
		    (PK_SEC / (uint64_t)sysconf(_SC_CLK_TCK));
	return 0;
}

int pk_proc_read(uint32_t pid, struct pk_proc *proc)
{
	char text[1024];
	int r = pk_proc_read_small(pid, "stat", text, sizeof(text));

	return r < 0 ? r : pk_proc_parse_stat(text, proc);
}

bool pk_proc_is_gone(int error)
{
	return error == -ENOENT || error == -ESRCH;
}

/* A long list of groups comes before most lines of `status`. */
static int read_long(uint32_t pid, const char *file, struct pk_buf *text)
{
	char path[PROC_PATH_MAX];

	pk_buf_reset(text);
	return pk_fs_read(AT_FDCWD, path_of(pid, file, path), 1 << 20, text);
}

/* -ESRCH if the task has no memory of its own any more. */
static int add_memory(uint32_t task, bool exact, struct pk_memory *bytes)
{
	static const char *const keys[2][3] = {{"RssAnon:", "VmSwap:", "RssShmem:"},
					       {"Pss_Anon:", "SwapPss:", "Pss_Shmem:"}};
	__autobuf struct pk_buf text = {};
	int r = read_long(task, exact ? "smaps_rollup" : "status", &text);
	uint64_t kib;

	if (r < 0 || !pk_proc_field(pk_buf_str(&text), keys[exact][0]))
		return r < 0 ? r : -ESRCH;
	for (size_t i = 0; i < ARRAY_SIZE(keys[0]); i++)
		if (pk_proc_number(text.data, keys[exact][i], &kib))
			*(i < 2 ? &bytes->own : &bytes->shared) += kib << 10;
	return 0;
}

int pk_proc_add_memory(uint32_t pid, bool exact, struct pk_memory *bytes)
{
	__cleanup(closedirp) DIR *threads = NULL;
	char path[PROC_PATH_MAX];
	struct dirent *entry;
	struct pk_proc proc;
	int r;

	/* Between vfork() and exec, a child's memory is its parent's. */
	if (exact && pk_proc_read(pid, &proc) == 0 && !proc.zombie &&
	    syscall(SYS_kcmp, pid, proc.ppid, KCMP_VM, 0, 0) == 0)
		return 0;
	r = add_memory(pid, exact, bytes);

	/* If the first thread has exited, any other will tell. */
	if (pk_proc_is_gone(r))
		threads = pk_fs_list(AT_FDCWD, path_of(pid, "task", path));
	while (pk_proc_is_gone(r) && threads && (entry = pk_fs_next(threads)))
		r = add_memory((uint32_t)strtoul(entry->d_name, NULL, 10), exact, bytes);
	return pk_proc_is_gone(r) ? 0 : r;
}

/* Not from `stat`, which waits for as long as a process is stuck in an exec. */
int pk_proc_zombies(struct pk_buf *pids)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(AT_FDCWD, "/proc");
	__autobuf struct pk_buf text = {};
	struct dirent *entry;

	if (!listing)
		return -errno;
	while ((entry = pk_fs_next(listing))) {
		uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);
		int r = pid ? read_long(pid, "status", &text) : -ENOENT;
		uint64_t threads, parent;

		if (r < 0 && !pk_proc_is_gone(r))
			return r;
		if (r == 0 && !pk_proc_field(pk_buf_str(&text), "VmSize:") &&
		    pk_proc_number(text.data, "Threads:", &threads) && threads <= 1 &&
		    pk_proc_number(text.data, "PPid:", &parent))
			pk_buf_append(pids, (uint32_t[]){pid, (uint32_t)parent}, 2 * sizeof(pid));
	}
	return pids->failed ? -ENOMEM : 0;
}

static rlim_t parse_limit(const char *text)
{
	return *text == 'u' ? RLIM_INFINITY : strtoull(text, NULL, 10);
}

/* Below a heading, the file has a row for each in their order, in columns of fixed width. */
void pk_proc_read_limits(int dir, struct rlimit limits[RLIMIT_NLIMITS])
{
	enum {
		SOFT_COLUMN = 26,
		HARD_COLUMN = 47
	};
	char text[4096] = "", *rest = text;

	pk_fs_read_small(dir, "limits", text, sizeof(text));
	strsep(&rest, "\n");
	for (unsigned int i = 0; i < RLIMIT_NLIMITS; i++) {
		const char *row = strsep(&rest, "\n");

		if (row && strlen(row) > HARD_COLUMN)
			limits[i] = (struct rlimit){parse_limit(row + SOFT_COLUMN),
						    parse_limit(row + HARD_COLUMN)};
		else
			getrlimit(i, &limits[i]);
	}
}
