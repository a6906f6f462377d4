#include "sensor/triggers.h"

#include <linux/io_uring.h>
#include <linux/magic.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/fs.h"

#define DISCARD_PORT 9
#define NOT_EXECUTED 127

/* Makes sure that nothing which the probe sends can reach anyone. */
static bool enter_empty_network(void)
{
	struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	__autoclose int fd = unshare(CLONE_NEWNET) == 0 ? socket(AF_INET, SOCK_DGRAM, 0) : -1;

	return fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &loopback) == 0;
}

static bool talk_to_self(const void *address, socklen_t size)
{
	int family = ((const struct sockaddr *)address)->sa_family;
	__autoclose int stream = socket(family, SOCK_STREAM, 0);
	__autoclose int datagram = socket(family, SOCK_DGRAM, 0);
	const struct timeval patience = {.tv_sec = 5};
	char byte = 0;

	return connect(stream, address, size) < 0 && errno == ECONNREFUSED &&
	       setsockopt(datagram, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
	       bind(datagram, address, size) == 0 &&
	       sendto(datagram, &byte, 1, 0, address, size) == 1 &&
	       recv(datagram, &byte, 1, 0) == 1;
}

static bool talk_v4(int cgroup __maybe_unused)
{
	struct sockaddr_in self = {AF_INET, htons(DISCARD_PORT), {htonl(INADDR_LOOPBACK)}, {}};

	return enter_empty_network() && talk_to_self(&self, sizeof(self));
}

static bool talk_v6(int cgroup __maybe_unused)
{
	struct sockaddr_in6 self = {AF_INET6, htons(DISCARD_PORT), 0, IN6ADDR_LOOPBACK_INIT, 0};

	return enter_empty_network() && talk_to_self(&self, sizeof(self));
}

static bool make_cgroup(int cgroup)
{
	return mkdirat(cgroup, "child", 0700) == 0 && unlinkat(cgroup, "child", AT_REMOVEDIR) == 0;
}

static bool move_task(int cgroup)
{
	__autoclose int child =
		mkdirat(cgroup, "moved", 0700) == 0 ? openat(cgroup, "moved", O_PATH) : -1;

	return pk_fs_write_text(child, "cgroup.procs", "0") == 0;
}

static bool send_signal(int cgroup __maybe_unused)
{
	return kill(getpid(), SIGCHLD) == 0;
}

static bool drop_page(int cgroup __maybe_unused)
{
	__autoclose int fd = memfd_create("picket-probe", 0);

	return write(fd, "", 1) == 1 && ftruncate(fd, 0) == 0;
}

/* A request that is all zeros does nothing. One more is made than there is room to complete. */
static bool overflow_io_uring(int cgroup __maybe_unused)
{
	struct io_uring_params ring = {};
	__autoclose int fd = (int)syscall(SYS_io_uring_setup, 1, &ring);
	char *queue = mmap(NULL, ring.sq_off.tail + sizeof(uint32_t), PROT_READ | PROT_WRITE,
			   MAP_SHARED, fd, IORING_OFF_SQ_RING);

	if (queue == MAP_FAILED)
		return false;
	for (uint32_t tail = 1; tail <= ring.cq_entries + 1; tail++) {
		memcpy(queue + ring.sq_off.tail, &tail, sizeof(tail));
		if (syscall(SYS_io_uring_enter, fd, 1, 0, 0, NULL, 0) != 1)
			return false;
	}
	return true;
}

/* The file never has a name, and its inode goes as it is closed. */
static bool write_file_on(unsigned long magic)
{
	static const char *const directories[] = {"/var/tmp", "/var/lib", "/tmp", "."};

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		__autoclose int fd = -1;
		struct statfs fs;

		if (statfs(directories[i], &fs) < 0 || (unsigned long)fs.f_type != magic)
			continue;
		fd = open(directories[i], O_TMPFILE | O_WRONLY, 0600);
		if (write(fd, "", 1) == 1)
			return true;
	}
	return false;
}

static bool write_ext4_file(int cgroup __maybe_unused)
{
	return write_file_on(EXT4_SUPER_MAGIC);
}

static bool write_xfs_file(int cgroup __maybe_unused)
{
	return write_file_on(XFS_SUPER_MAGIC);
}

/* The program has nowhere to write, and so fails. All that matters is that it ran. */
static bool exec_self(int cgroup __maybe_unused)
{
	char *const argv[] = {"picket", "--version", NULL};
	int status;
	pid_t pid = fork();

	if (pid == 0) {
		close(STDOUT_FILENO);
		execve("/proc/self/exe", argv, argv + 2);
		_exit(NOT_EXECUTED);
	}
	return waitpid(pid, &status, 0) == pid && WIFEXITED(status) &&
	       WEXITSTATUS(status) != NOT_EXECUTED;
}

const struct pk_trigger pk_triggers[] = {
	{"a process",
	 NULL,
	 PK_PROOF_QUICK,
	 {PK_PROGRAM(task_fork), PK_PROGRAM(task_exit), PK_PROGRAM(syscall_exit)}},
	{"an exec",
	 exec_self,
	 PK_PROOF_QUICK,
	 {PK_PROGRAM(task_exec), PK_PROGRAM(reclaim_overdue), PK_PROGRAM(lsm_exec),
	  PK_PROGRAM(lsm_open)}},
	{"a new cgroup",
	 make_cgroup,
	 PK_PROOF_QUICK,
	 {PK_PROGRAM(cgroup_mkdir), PK_PROGRAM(cgroup_rmdir)}},
	{"a signal",
	 send_signal,
	 PK_PROOF_QUICK,
	 {PK_PROGRAM(signal_sent), PK_PROGRAM(lsm_signal)}},
	{"a freed page", drop_page, PK_PROOF_QUICK, {PK_PROGRAM(page_dropped)}},
	{"IPv4 traffic",
	 talk_v4,
	 PK_PROOF_QUICK,
	 {PK_PROGRAM(gate_connect4), PK_PROGRAM(gate_sendmsg4), PK_PROGRAM(gate_setsockopt),
	  PK_PROGRAM(gate_egress), PK_PROGRAM(gate_ingress), PK_PROGRAM(socket_state),
	  PK_PROGRAM(await_gate)}},
	{"IPv6 traffic",
	 talk_v6,
	 PK_PROOF_QUICK,
	 {PK_PROGRAM(gate_connect6), PK_PROGRAM(gate_sendmsg6)}},
	{"a file on ext4",
	 write_ext4_file,
	 PK_PROOF_THOROUGH,
	 {PK_PROGRAM(page_dirtied), PK_PROGRAM(inode_evict)}},
	{"a file on XFS", write_xfs_file, PK_PROOF_THOROUGH, {PK_PROGRAM(xfs_inode_evict)}},
	{"requests to io_uring",
	 overflow_io_uring,
	 PK_PROOF_THOROUGH,
	 {PK_PROGRAM(ring_submitted), PK_PROGRAM(ring_completed), PK_PROGRAM(ring_overflowed)}},
	{"a move between cgroups", move_task, PK_PROOF_THOROUGH, {PK_PROGRAM(task_move)}},
	{"calls that a security module is asked about",
	 pk_trigger_lsm,
	 PK_PROOF_LSM,
	 {PK_PROGRAM(lsm_mknod),
	  PK_PROGRAM(lsm_truncate),
	  PK_PROGRAM(lsm_link),
	  PK_PROGRAM(lsm_rename),
	  PK_PROGRAM(lsm_unlink),
	  PK_PROGRAM(lsm_symlink),
	  PK_PROGRAM(lsm_mkdir),
	  PK_PROGRAM(lsm_rmdir),
	  PK_PROGRAM(lsm_connect),
	  PK_PROGRAM(lsm_send),
	  PK_PROGRAM(lsm_map),
	  PK_PROGRAM(lsm_bpf),
	  PK_PROGRAM(lsm_perf_event_open),
	  PK_PROGRAM(lsm_key_alloc),
	  PK_PROGRAM(lsm_key_permission),
	  PK_PROGRAM(lsm_trace),
	  PK_PROGRAM(lsm_ptrace_access_check),
	  PK_PROGRAM(lsm_ptrace_traceme),
	  PK_PROGRAM(lsm_userns_create),
	  PK_PROGRAM(lsm_capable)}},
	{},
};
