#include "run/guardian.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "response/kill.h"
#include "run/child.h"
#include "sandbox/cgroup.h"
#include "sensor/strays.h"

/* All signals are blocked already. Its own session and name keep it from sharing picket's fate. */
static _Noreturn void guard(struct pk_sandbox *sandbox, const char *cgroup_path, int lifeline)
{
	char byte;

	setsid();
	pk_child_rename("pk-guardian");
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	/* After an orderly end, what closed sockets still hold may go where the policy allows. */
	if (TEMP_FAILURE_RETRY(read(lifeline, &byte, 1)) != 1)
		pk_slots_contain(sandbox->monitor->sensor, sandbox->slot, NULL);
	pk_kill_and_wait(sandbox->cgroup);
	pk_strays_kill(sandbox->monitor->sensor, sandbox->slot);
	pk_cgroup_remove(AT_FDCWD, cgroup_path);
	_exit(0);
}

int pk_guardian_start(struct pk_sandbox *sandbox, const char *cgroup_path,
		      struct pk_guardian *guardian)
{
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	pid = fork();
	if (pid == 0) {
		close(ends[1]);
		guard(sandbox, cgroup_path, ends[0]);
	}

	pk_closep(&ends[0]);
	if (pid < 0) {
		pk_closep(&ends[1]);
		return -errno;
	}
	*guardian = (struct pk_guardian){pid, ends[1]};
	return 0;
}

void pk_guardian_dismiss(struct pk_guardian *guardian)
{
	if (!guardian->pid)
		return;
	pk_fs_write_all(guardian->lifeline, "", 1);
	pk_closep(&guardian->lifeline);
	waitpid(PK_TAKE(guardian->pid, 0), NULL, 0);
}
