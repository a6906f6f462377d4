/* Usage: enter CGROUP UID COMMAND...  Runs the command in that cgroup, as that user. */
#include <fcntl.h>
#include <grp.h>

#include "workload.h"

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
	execvp(argv[3], argv + 3);
	err(127, "%s", argv[3]);
}
