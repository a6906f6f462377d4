#include "run/child.h"

#include <limits.h>
#include <linux/sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/text.h"
#include "base/title.h"
#include "host/landlock.h"
#include "run/isolate.h"

int pk_child_take_signals(struct pk_signals *original)
{
	sigset_t all;
	int fd;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &original->mask);
	/* While it is ignored, the kernel throws the command's status away. */
	original->ignores_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static bool is_on_path(const char *name)
{
	char path[PATH_MAX];

	for (const char *dir = getenv("PATH") ?: "/bin:/usr/bin"; *dir; dir += !!*dir) {
		int len = (int)strcspn(dir, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", len, dir, len ? "/" : "", name);
		if (access(path, F_OK) == 0)
			return true;
		dir += len;
	}
	return false;
}

static _Noreturn void become(char **argv, const struct pk_user *user, int ruleset,
			     const struct pk_signals *original)
{
	int r = pk_user_become(user);

	if (r < 0) {
		pk_log("cannot become user %u: %s", user->uid, strerror(-r));
		_exit(PK_EXIT_PICKET_FAILED);
	}
	r = pk_isolate_terminal();
	if (r < 0) {
		pk_log("cannot keep the command from typing into the terminal: %s", strerror(-r));
		_exit(PK_EXIT_PICKET_FAILED);
	}
	r = pk_landlock_enter(ruleset);
	if (r < 0) {
		pk_log("cannot put the command under Landlock: %s", strerror(-r));
		_exit(PK_EXIT_PICKET_FAILED);
	}
	/* In case the reaper is killed along with us. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (original->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &original->mask, NULL);
	pk_child_exec(argv, user->uid);
}

void pk_child_exec(char **argv, uid_t uid)
{
	int r;

	execvp(argv[0], argv);
	r = errno;
	/* execvp() also says EACCES if it found nothing, and could not search some part of PATH. */
	if (r == EACCES && !strchr(argv[0], '/') && !is_on_path(argv[0]))
		r = ENOENT;
	pk_log("cannot run %s as user %u: %s", argv[0], uid, strerror(r));
	_exit(r == ENOENT ? PK_EXIT_NOT_FOUND : PK_EXIT_CANNOT_RUN);
}

pid_t pk_child_start(int cgroup, char **argv, const struct pk_user *user,
		     const struct pk_signals *original)
{
	return pk_child_start_under(-1, cgroup, argv, user, original);
}

pid_t pk_child_start_under(int ruleset, int cgroup, char **argv, const struct pk_user *user,
			   const struct pk_signals *original)
{
	struct clone_args args = {
		.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (__u64)cgroup};
	pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));

	if (pid == 0)
		become(argv, user, ruleset, original);
	return pid < 0 ? -errno : pid;
}

void pk_child_imitate(int number)
{
	sighandler_t before = signal(number, SIG_DFL);
	sigset_t one;

	/* The command's core is of use, and ours would overwrite it. */
	prctl(PR_SET_DUMPABLE, 0);
	sigemptyset(&one);
	sigaddset(&one, number);
	kill(getpid(), number);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	sigprocmask(SIG_BLOCK, &one, NULL);
	signal(number, before);
}

pid_t pk_child_fork_helper(const char *name, int *socket)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	pid = fork();
	if (pid < 0)
		pid = -errno;
	else
		*socket = TAKE_FD(ends[pid == 0]);
	pk_closep(&ends[0]);
	pk_closep(&ends[1]);
	if (pid == 0) {
		prctl(PR_SET_NAME, name);
		pk_title_set(name);
	}
	return pid;
}
