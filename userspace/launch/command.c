#include "launch/command.h"

#include <linux/openat2.h>
#include <linux/sched.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "bpf/events.h"
#include "feed/layout.h"
#include "host/landlock.h"
#include "host/proc.h"
#include "launch/namespaces.h"
#include "run/child.h"
#include "run/isolate.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A hard limit of the caller's that is above ours stays at ours. */
static void take_limits(const struct rlimit wanted[RLIMIT_NLIMITS])
{
	for (unsigned int i = 0; i < RLIMIT_NLIMITS; i++) {
		struct rlimit limit;

		getrlimit(i, &limit);
		limit.rlim_max = MIN(limit.rlim_max, wanted[i].rlim_max);
		limit.rlim_cur = MIN(limit.rlim_max, wanted[i].rlim_cur);
		setrlimit(i, &limit);
	}
}

/* Ours come first, where the hooks look for them. */
static int set_environment(const struct pk_api_request *request, const char *id)
{
	int r = clearenv() || setenv("PICKET_CALL", id, true) ||
		setenv(PK_FEED_VARIABLE, PK_GUEST_FEED_PATH, true) ||
		(request->traceparent && setenv("TRACEPARENT", request->traceparent, true));

	for (size_t i = 0; !r && i < request->env.count; i++) {
		const char *value = strchr(request->env.items[i], '=');
		__autofree char *name =
			strndup(request->env.items[i], (size_t)(value - request->env.items[i]));

		r = !name || setenv(name, value + 1, false);
	}
	return r || (!request->env.count && setenv("PATH", DEFAULT_PATH, true)) ? -ENOMEM : 0;
}

/* Not only at the exec: a path that the sandbox has made a link can lead through /proc/self/fd. */
static int keep_only(const int stdio[3], int channel)
{
	for (int fd = 0; fd < 3; fd++)
		if (dup2(stdio[fd], fd) < 0)
			return -errno;
	close_range(3, (unsigned int)channel - 1, 0);
	return close_range((unsigned int)channel + 1, ~0U, 0) < 0 ? -errno : 0;
}

/* With root's rights, so by no link, which the sandbox could have made. */
static bool enter_plainly(const char *path)
{
	struct open_how how = {.flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS};
	__autoclose int dir = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	return dir >= 0 && fchdir(dir) == 0;
}

static int prepare(const struct pk_command_plan *plan, const char *id, int channel,
		   const struct rlimit limits[RLIMIT_NLIMITS], struct pk_error *error)
{
	const char *cwd = plan->request->cwd ?: "/";
	int r = pk_namespaces_enter(plan->init) ?: set_environment(plan->request, id);
	bool is_there;

	unsetenv("DBUS_SESSION_BUS_ADDRESS");
	if (r == 0 && plan->ruleset >= 0) {
		r = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno
							       : pk_landlock_enter(plan->ruleset);
		if (r < 0)
			return pk_fail_errno(error, r, "cannot put the command under Landlock");
	}
	r = r ?: keep_only(plan->stdio, channel);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot enter the sandbox");
	take_limits(limits);
	umask((mode_t)plan->request->umask);
	/* Root's command starts where root is, as under `picket run`. */
	is_there = plan->is_roots && enter_plainly(cwd);
	r = pk_user_become(plan->user);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot become user %u", plan->user->uid);
	/* Until its exec it has our memory. */
	prctl(PR_SET_DUMPABLE, 0);
	if (!is_there && chdir(cwd) < 0)
		return pk_fail_errno(error, -errno, "cannot start the command in %s", cwd);
	r = pk_isolate_terminal();
	return r < 0 ? pk_fail_errno(error, r,
				     "cannot keep the command from typing into the terminal")
		     : 0;
}

static _Noreturn void become(const struct pk_command_plan *plan, int channel, int members,
			     const struct rlimit limits[RLIMIT_NLIMITS])
{
	char id[PK_CALL_ID_MAX] = "";
	struct pk_error error;
	sigset_t none;

	if ((members >= 0 && pk_fs_write_all(members, "0", 1) < 0) ||
	    pk_fs_write_all(channel, "", 1) < 0 || read(channel, id, sizeof(id) - 1) <= 0)
		_exit(PK_EXIT_PICKET_FAILED);
	if (prepare(plan, id, channel, limits, &error) < 0) {
		pk_fs_write_all(channel, &error, sizeof(error));
		_exit(PK_EXIT_PICKET_FAILED);
	}
	/* Nothing else would keep its timeout. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	pk_child_exec((char **)plan->request->argv.items, plan->user->uid);
}

pid_t pk_command_start(const struct pk_command_plan *plan, bool by_moving, int *channel)
{
	struct clone_args args = {.flags = by_moving ? 0 : CLONE_INTO_CGROUP,
				  .exit_signal = SIGCHLD,
				  .cgroup = by_moving ? 0 : (__u64)plan->cgroup};
	__autoclose int members =
		by_moving ? openat(plan->cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC) : -1;
	__autoclose int pids = openat(plan->init, "ns/pid", O_RDONLY | O_CLOEXEC);
	__autoclose int own_pids = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
	struct rlimit limits[RLIMIT_NLIMITS];
	int ends[2];
	pid_t pid;

	pk_proc_read_limits(plan->caller, limits);
	if ((by_moving && members < 0) || own_pids < 0 || setns(pids, CLONE_NEWPID) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
	if (pid == 0) {
		close(ends[0]);
		become(plan, ends[1], members, limits);
	}
	if (pid < 0)
		pid = -errno;
	else
		*channel = TAKE_FD(ends[0]);
	pk_closep(&ends[0]);
	pk_closep(&ends[1]);
	setns(own_pids, CLONE_NEWPID);
	return pid;
}
