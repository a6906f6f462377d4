#include "host/priority.h"

#include <errno.h>
#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"

/*
 * Not a real-time class: sandboxes can make us busy, and we would then starve the kernel's own
 * threads. From Linux 6.12 a short slice also lets us preempt whatever is running.
 */
int pk_priority_raise(void)
{
	struct sched_attr attributes = {
		.size = sizeof(attributes),
		.sched_policy = SCHED_NORMAL,
		.sched_flags = SCHED_FLAG_RESET_ON_FORK,
		.sched_nice = PRIO_MIN,
		.sched_runtime = 500 * PK_USEC,
	};

	return syscall(SYS_sched_setattr, 0, &attributes, 0) < 0 ? -errno : 0;
}

void pk_priority_step_down(void)
{
	pk_fs_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0");
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
}
