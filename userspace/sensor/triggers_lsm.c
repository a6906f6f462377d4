/* The acts that a security module is asked about. Each is aimed at the probe's own things. */
#include <bpf/bpf.h>
#include <linux/keyctl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "sensor/triggers.h"

/* On a filesystem that is mounted nowhere, and goes with the probe. */
static bool change_names(void)
{
	__autoclose int fs = fsopen("tmpfs", 0);
	__autoclose int root =
		fsconfig(fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0 ? fsmount(fs, 0, 0) : -1;

	return fchdir(root) == 0 && mknod("file", S_IFREG | 0600, 0) == 0 &&
	       truncate("file", 0) == 0 && link("file", "link") == 0 &&
	       rename("link", "moved") == 0 && unlink("moved") == 0 &&
	       symlink("file", "symlink") == 0 && mkdir("dir", 0700) == 0 && rmdir("dir") == 0;
}

/* An address of no length asks for an abstract name that is free. */
static bool connect_to_self(void)
{
	__autoclose int server = socket(AF_UNIX, SOCK_STREAM, 0);
	__autoclose int client = socket(AF_UNIX, SOCK_STREAM, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct sockaddr *any = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);

	return bind(server, any, sizeof(sa_family_t)) == 0 && listen(server, 1) == 0 &&
	       getsockname(server, any, &size) == 0 && connect(client, any, size) == 0;
}

static bool send_to_self(void)
{
	int pair[2];

	return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 && write(pair[0], "", 1) == 1;
}

static bool use_kernel_objects(void)
{
	struct perf_event_attr counter = {
		.type = PERF_TYPE_SOFTWARE, .size = sizeof(counter), .disabled = 1};
	__autoclose int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(int), 1, 1, NULL);
	__autoclose int event = (int)syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0);

	return map >= 0 && event >= 0 &&
	       syscall(SYS_add_key, "user", "probe", "", 1, KEY_SPEC_THREAD_KEYRING) >= 0;
}

static bool trace_and_unshare(void)
{
	char path[32], byte;

	snprintf(path, sizeof(path), "/proc/%d/exe", getppid());
	return readlink(path, &byte, 1) > 0 && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 &&
	       unshare(CLONE_NEWUSER) == 0;
}

/* In a child, since it changes what the process is. */
bool pk_trigger_lsm(int cgroup __maybe_unused)
{
	int status;
	pid_t pid = fork();

	if (pid == 0)
		_exit(!(change_names() && connect_to_self() && send_to_self() &&
			use_kernel_objects() && trace_and_unshare()));
	if (waitpid(pid, &status, 0) != pid)
		return false;
	/* A signal stops a traced child, and nobody else will let it go. */
	if (WIFSTOPPED(status))
		kill(pid, SIGKILL);
	return status == 0;
}
