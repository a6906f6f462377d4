/*
 * Usage: enter CGROUP UID COMMAND...
 * Runs the command in that cgroup, as that user, with no signal ignored or blocked.
 */
#include <fcntl.h>
#include <grp.h>

#include "workload.h"

/* Both outlast an exec, so they are whatever nohup, a shell or a CI runner left. */
static void reset_signals(void)
{
	const uint64_t default_action[4] = {};
	sigset_t none;

	/* libc's wrapper refuses the two that it reserves. */
	for (int signo = 1; signo < NSIG; signo++)
		syscall(SYS_rt_sigaction, signo, default_action, NULL, NSIG / 8);
	sigemptyset(&none);
	must(sigprocmask(SIG_SETMASK, &none, NULL));
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: enter CGROUP UID COMMAND...");

	int cgroup = must(open(argv[1], O_PATH | O_CLOEXEC));
	int procs = must(openat(cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC));
	uid_t uid = number(argv[2], 65534);

	must(write(procs, "0", 1));
	if (uid) {
		must(setgroups(0, NULL));
		must(setgid(uid));
		must(setuid(uid));
	}
	reset_signals();
	execvp(argv[3], argv + 3);
	err(127, "%s", argv[3]);
}
