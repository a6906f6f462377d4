#include "run/reaper.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "host/cgroup.h"
#include "run/child.h"

/* All signals are blocked already. Its own session and name keep it from sharing picket's fate. */
static _Noreturn void guard(struct pk_sandbox *sandbox, const char *cgroup_path, int lifeline)
{
	char byte;

	setsid();
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	/* After an orderly end, what closed sockets still hold may go where the policy allows. */
	pk_sandbox_destroy(sandbox, TEMP_FAILURE_RETRY(read(lifeline, &byte, 1)) != 1);
	pk_cgroup_remove(AT_FDCWD, cgroup_path);
	_exit(0);
}

int pk_reaper_start(struct pk_sandbox *sandbox, const char *cgroup_path, struct pk_reaper *reaper)
{
	int lifeline;
	pid_t pid = pk_child_fork_helper("pk-guardian", &lifeline);

	if (pid < 0)
		return pid;
	if (pid == 0)
		guard(sandbox, cgroup_path, lifeline);
	*reaper = (struct pk_reaper){pid, lifeline};
	return 0;
}

void pk_reaper_stop(struct pk_reaper *reaper)
{
	if (!reaper->pid)
		return;
	pk_fs_write_all(reaper->lifeline, "", 1);
	pk_closep(&reaper->lifeline);
	waitpid(PK_TAKE(reaper->pid, 0), NULL, 0);
}
