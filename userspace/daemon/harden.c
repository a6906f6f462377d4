#include "daemon/harden.h"

#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/fs.h"
#include "host/priority.h"
#include "monitor/monitor.h"

static const cap_value_t kept_capabilities[] = {
	CAP_BPF,	  /* the maps and the hooks */
	CAP_PERFMON,	  /* hooks on tracepoints */
	CAP_NET_ADMIN,	  /* hooks on cgroups */
	CAP_SYS_ADMIN,	  /* the bpffs, and entering a sandbox's network namespace */
	CAP_NET_RAW,	  /* the answer to a denied lookup */
	CAP_SYS_PTRACE,	  /* other users' files in /proc */
	CAP_DAC_OVERRIDE, /* cgroups that are delegated to a user */
	CAP_SYS_CHROOT,	  /* a container engine's view of the files */
	CAP_KILL,	  /* the exporter, and a task that left its sandbox */
	CAP_CHOWN,	  /* these four set up the exporter's user */
	CAP_FOWNER,	  CAP_SETUID, CAP_SETGID,
};

static int drop_capabilities(void)
{
	cap_t held = cap_get_proc();
	int r;

	for (cap_value_t capability = 0; held && capability < cap_max_bits(); capability++) {
		size_t i = 0;

		while (i < ARRAY_SIZE(kept_capabilities) && kept_capabilities[i] != capability)
			i++;
		if (i < ARRAY_SIZE(kept_capabilities))
			continue;
		cap_set_flag(held, CAP_PERMITTED, 1, &capability, CAP_CLEAR);
		/* Or root would have it again after an exec. */
		cap_drop_bound(capability);
	}
	r = cap_fill(held, CAP_EFFECTIVE, CAP_PERMITTED) ?: cap_clear_flag(held, CAP_INHERITABLE);
	r = r ?: cap_set_proc(held) ?: prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	r = r < 0 ? -errno : 0;
	cap_free(held);
	return r;
}

/* Each sandbox holds a descriptor, and one that is gated by itself, or traced, a few more. */
static void raise_file_limit(void)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max = MAX(files.rlim_max, 4UL * PK_SANDBOXES_MAX);
	if (setrlimit(RLIMIT_NOFILE, &files) == 0)
		return;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

/* A message is better lost than waited for. Opening a pipe again leaves its other writers as they
 * were. */
static void never_block_on_stderr(void)
{
	__autoclose int own = -1;
	struct stat info;

	if (fstat(STDERR_FILENO, &info) < 0 || S_ISREG(info.st_mode))
		return;
	own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (own >= 0)
		dup2(own, STDERR_FILENO);
	else
		fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
}

/* Outside a cgroup of the CPU controller, a kernel may share the CPU out by session first. */
static int raise_session(void)
{
	int r = getsid(0) == getpid() ? pk_fs_write_text(AT_FDCWD, "/proc/self/autogroup", "-20")
				      : 0;

	return r == -ENOENT ? 0 : r;
}

void pk_harden_daemon(struct pk_hardening *result)
{
	never_block_on_stderr();
	raise_file_limit();
	result->oom = pk_fs_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
	result->priority = pk_priority_raise();
	if (result->priority == 0)
		result->priority = raise_session();
	result->capabilities = drop_capabilities();
}

static void tell_of(int r, const char *consequence)
{
	if (r < 0)
		pk_log("warning: %s: %s", consequence, strerror(-r));
}

void pk_harden_go_live(const struct pk_hardening *result)
{
	tell_of(result->oom, "without CAP_SYS_RESOURCE the OOM killer may choose the daemon");
	tell_of(result->priority, "without CAP_SYS_NICE busy sandboxes may delay the daemon");
	tell_of(result->capabilities, "cannot drop capabilities");
}
