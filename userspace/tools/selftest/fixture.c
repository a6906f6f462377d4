#include "tools/selftest/fixture.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "api/control.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "sensor/host.h"
#include "sensor/kernel.h"
#include "tools/selftest/cases.h"

#define STATE_DIR PK_FIXTURE_DIR "/state"
#define BASE_POLICY PK_FIXTURE_DIR "/base.json"
#define COMMON_POLICY PK_FIXTURE_DIR "/common.json"
#define LOG PK_FIXTURE_DIR "/daemon.log"
#define BINARY_MAX (256 << 20)
#define PATIENCE (120 * PK_SEC)

bool pk_fixture_is_interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
	       sigismember(&pending, SIGHUP);
}

bool pk_fixture_wait(uint64_t deadline)
{
	usleep(5000);
	return pk_clock_now() < deadline;
}

/* An address on lo makes its whole network local: here the documentation range 192.0.2.0/24. */
static int enter_namespaces(struct pk_error *error)
{
	struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	struct ifreq alias = {.ifr_name = "lo:1"};
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr("192.0.2.1")}};
	__autoclose int fd = -1;

	if (unshare(CLONE_NEWNS | CLONE_NEWNET) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return pk_fail_errno(error, -errno, "cannot make mount and network namespaces");
	if (mount("selftest", PK_FIXTURE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=512M") <
		    0 ||
	    chdir(PK_FIXTURE_DIR) < 0)
		return pk_fail_errno(error, -errno,
				     "cannot mount a private tmpfs on " PK_FIXTURE_DIR);

	memcpy(&alias.ifr_addr, &address, sizeof(address));
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (ioctl(fd, SIOCSIFFLAGS, &up) < 0 || ioctl(fd, SIOCSIFADDR, &alias) < 0)
		return pk_fail_errno(error, -errno, "cannot set up a private loopback interface");
	return 0;
}

static int put_file(int dir, const char *path, mode_t mode, const char *data, size_t len)
{
	__autoclose int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	return fd < 0 ? -errno : pk_fs_write_all(fd, data, len);
}

static int put_policy(const char *path, const char *parent, const char *members)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "{\"version\":1,\"extends\":\"%s\",%s}", parent, members);
	return put_file(AT_FDCWD, path, 0644, text.data, text.len);
}

static int put_limits(const char *limits)
{
	char members[128];

	snprintf(members, sizeof(members), "\"limits\":{%s}", limits);
	return put_policy(PK_FIXTURE_POLICY, COMMON_POLICY, members);
}

int pk_fixture_set_limits(const char *limits, struct pk_error *error)
{
	__autobuf struct pk_buf reply = {};
	int r = put_limits(limits);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot write " PK_FIXTURE_POLICY);
	return pk_control_ask(STATE_DIR, "reload", NULL, &reply, error);
}

static int fill_dir(const struct pk_policy *policy)
{
	__autobuf struct pk_buf binary = {};
	__autoclose int bin = -1;
	int r;

	umask(0);
	if (mkdir(PK_FIXTURE_BIN, 0755) < 0 || mkdir(PK_FIXTURE_WORK, 0777) < 0)
		return -errno;
	bin = open(PK_FIXTURE_BIN, O_PATH | O_CLOEXEC);

	r = pk_fs_read(AT_FDCWD, "/proc/self/exe", BINARY_MAX, &binary)
		    ?: put_file(AT_FDCWD, BASE_POLICY, 0644, policy->json, strlen(policy->json))
		    ?: put_policy(COMMON_POLICY, BASE_POLICY, pk_case_policy) ?: put_limits("");
	for (const char *const *name = pk_case_programs; r == 0 && *name; name++)
		r = put_file(bin, *name, 0755, binary.data, binary.len);
	for (const char *const *file = pk_case_files; r == 0 && *file; file++)
		r = put_file(AT_FDCWD, *file, 0644, *file, strlen(*file));
	umask(022);
	return r;
}

/* Below our own, so that whatever limits the caller still holds. */
static int make_cgroup(struct pk_fixture *fixture, struct pk_error *error)
{
	__autobuf struct pk_buf path = {};
	char own[PATH_MAX];
	int r = pk_cgroup_own(own);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot find our own cgroup");
	pk_buf_printf(&path, "%s/picket-selftest-%d", own, getpid());
	if (mkdir(pk_buf_str(&path), 0755) < 0)
		return pk_fail_errno(error, -errno, "cannot make the cgroup %s", pk_buf_str(&path));
	pk_text_copy(fixture->cgroup, sizeof(fixture->cgroup), path.data);
	return 0;
}

/* With no environment, it finds no collector and no service manager to talk to. */
static _Noreturn void become_daemon(struct pk_fixture *fixture)
{
	char *argv[] = {"picket",	 "daemon",   "--watch",
			fixture->cgroup, "--policy", PK_FIXTURE_POLICY,
			"--state-dir",	 STATE_DIR,  NULL};
	int log = open(LOG, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	sigset_t none;

	sigemptyset(&none);
	if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
	    dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0 &&
	    sigprocmask(SIG_SETMASK, &none, NULL) == 0)
		execve("/proc/self/exe", argv, (char *[]){NULL});
	_exit(PK_EXIT_PICKET_FAILED);
}

static int quote_daemon(struct pk_error *error)
{
	__autobuf struct pk_buf log = {};
	const char *last;

	pk_fs_read(AT_FDCWD, LOG, 1 << 20, &log);
	if (log.len)
		pk_buf_truncate(&log, log.len - 1);
	last = strrchr(pk_buf_str(&log), '\n');
	return pk_fail(error, -ECHILD, "the daemon did not start: %s",
		       last ? last + 1 : pk_buf_str(&log));
}

static int start_daemon(struct pk_fixture *fixture, struct pk_error *error)
{
	uint64_t deadline = pk_clock_now() + PATIENCE;
	__cleanup(cJSON_Deletep) cJSON *status = NULL;
	__autobuf struct pk_buf reply = {};

	fixture->daemon = fork();
	if (fixture->daemon < 0)
		return pk_fail_errno(error, -errno, "cannot fork");
	if (fixture->daemon == 0)
		become_daemon(fixture);

	while (pk_control_ask(STATE_DIR, "status", NULL, &reply, error) < 0) {
		if (waitpid(fixture->daemon, NULL, WNOHANG) != 0) {
			fixture->daemon = 0;
			return quote_daemon(error);
		}
		if (pk_fixture_is_interrupted())
			return pk_fail(error, -EINTR, "it was interrupted");
		if (!pk_fixture_wait(deadline))
			return pk_fail(error, -ETIMEDOUT, "the daemon did not start in time");
	}
	status = cJSON_Parse(reply.data);
	pk_text_copy(fixture->tier, sizeof(fixture->tier), pk_get_text(status, "tier"));
	return 0;
}

/* Asks the kernel and not the daemon, so that we can later see each of them gone. */
static void note_programs(struct pk_fixture *fixture)
{
	__cleanup(closedirp) DIR *listing = NULL;
	struct dirent *entry;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fdinfo", fixture->daemon);
	listing = pk_fs_list(AT_FDCWD, path);
	while (listing && (entry = pk_fs_next(listing))) {
		char text[1024];
		uint64_t id;

		if (pk_fs_read_small(dirfd(listing), entry->d_name, text, sizeof(text)) > 0 &&
		    pk_proc_number(text, "prog_id:", &id))
			pk_buf_append(&fixture->programs, &(uint32_t){(uint32_t)id},
				      sizeof(uint32_t));
	}
}

int pk_fixture_open(struct pk_fixture *fixture, const struct pk_policy *policy,
		    struct pk_error *error)
{
	/* Signals stay pending, for pk_fixture_is_interrupted() to see. */
	__autoclose int unread = pk_child_take_signals(&fixture->signals);
	int r = pk_host_check(error) ?: enter_namespaces(error);

	if (r < 0)
		return r;
	r = fill_dir(policy);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot fill the private " PK_FIXTURE_DIR);
	r = make_cgroup(fixture, error) ?: start_daemon(fixture, error);
	if (r < 0)
		return r;

	note_programs(fixture);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	fixture->journal_dir = pk_reader_open_dir(STATE_DIR, error);
	if (fixture->journal_dir < 0)
		return fixture->journal_dir;
	r = pk_reader_new(fixture->journal_dir, NULL, &fixture->journal);
	return r < 0 ? pk_fail_errno(error, r, "cannot read the journal") : 0;
}

/* The pins are on a mount below the tmpfs. With it goes the last hold on the programs. */
static int unload(struct pk_fixture *fixture, struct pk_error *error)
{
	uint64_t deadline = pk_clock_now() + PATIENCE;
	const uint32_t *ids = (const uint32_t *)fixture->programs.data;

	if (fixture->daemon > 0 && kill(fixture->daemon, SIGKILL) == 0)
		waitpid(fixture->daemon, NULL, 0);
	if (chdir("/") < 0 || umount2(PK_FIXTURE_DIR, MNT_DETACH) < 0)
		return pk_fail_errno(error, -errno, "cannot unmount the private " PK_FIXTURE_DIR);
	if (*fixture->tier && !fixture->programs.len)
		return pk_fail(error, -ENODATA, "the daemon's BPF programs could not be listed");

	for (size_t i = 0; i < fixture->programs.len / sizeof(*ids); i++)
		while (pk_kernel_has_program(ids[i]))
			if (!pk_fixture_wait(deadline))
				return pk_fail(error, -EBUSY, "the BPF program %u is still loaded",
					       ids[i]);
	return 0;
}

int pk_fixture_close(struct pk_fixture *fixture, struct pk_error *error)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, fixture->cgroup);
	int r;

	/* Until there was a cgroup, all that we had made ends with this process. */
	if (!*fixture->cgroup)
		return 0;
	pk_reader_freep(&fixture->journal);
	pk_closep(&fixture->journal_dir);
	pk_cgroup_kill_and_wait(cgroup);
	pk_closep(&cgroup);
	pk_cgroup_remove(AT_FDCWD, fixture->cgroup);

	r = unload(fixture, error);
	pk_buf_release(&fixture->programs);
	if (access(fixture->cgroup, F_OK) == 0)
		return pk_fail(error, -EBUSY, "the cgroup %s is still there", fixture->cgroup);
	return r;
}
