#include "container/start_gate.h"

#include <libgen.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/child.h"
#include "container/examiner.h"
#include "container/gaps.h"
#include "container/gate_dir.h"
#include "container/hold.h"
#include "container/messages.h"
#include "container/runtimes.h"
#include "container/scan.h"
#include "host/cgroup.h"
#include "host/proc.h"

#define IDLE_MS 1000
#define BUSY_MS 50
#define SPARE_FILES 32

/* What the backup inherits as it stands. It is whole at each instruction, or near enough. */
struct shared {
	int hold; /* these two may be an errno */
	int fifo;
	bool committed; /* a daemon has put us in force */
	bool retiring;
	uint64_t heartbeat;
	struct pk_gaps gaps;
	struct pk_starts starts;
	char settings[1 + PK_START_SETTINGS_MAX + 1]; /* as a message */
};

struct gate {
	struct shared *shared;
	const struct pk_adopter *adopter;
	struct pk_arena arena;
	struct pk_container_settings settings;
	struct pk_start_rules rules;
	struct pk_buf runtimes;
	bool marked; /* since the settings last changed */
	bool parent_gone;
	int children; /* a signalfd */
	pid_t backup; /* these two are 0 if there is none, or the errno that was reported */
	pid_t scanner;
	timer_t deadline;
	uint64_t chores_due;
};

#define GAP(gate, ...) pk_gaps_add(&(gate)->shared->gaps, __VA_ARGS__)

/* Only we and our own children see the shared memory: theirs may read what a user has forged. */
static pid_t fork_child(const struct gate *gate)
{
	pid_t child = pk_child_fork();

	if (child == 0 && madvise(gate->shared, sizeof(*gate->shared), MADV_DONTFORK) < 0)
		raise(SIGKILL);
	return child;
}

static pid_t examine(void *context, struct pk_start *start)
{
	struct gate *gate = context;
	pid_t child = fork_child(gate);
	char id[NAME_MAX + 1];
	int r;

	if (child == 0) {
		close(STDIN_FILENO);
		_exit(pk_examiner_run(gate->adopter, &gate->settings, &gate->shared->starts,
				      start));
	}
	if (child > 0 || start->unprivileged || *start->name)
		return child;
	/* A host that is out of processes needs `RUNTIME kill` most, and root's memory won't hang.
	 */
	r = pk_hold_is_start((uint32_t)start->event.pid, id);
	if (r > 0)
		pk_text_copy(start->name, sizeof(start->name), id);
	return r ? child : 0;
}

/* Only if that pid is still the shim's child, and has still run nothing. */
static void abandon(void *context, const struct pk_start *start)
{
	__autoclose int first = pidfd_open((pid_t)start->first, 0);
	struct pk_proc proc;

	if (start->examiner)
		kill(start->examiner, SIGKILL);
	if (pk_proc_read(start->first, &proc) == 0 && proc.only_forked &&
	    proc.ppid == start->shim && pidfd_send_signal(first, SIGKILL, NULL, 0) < 0 &&
	    errno != ESRCH)
		GAP((struct gate *)context, "the refused container %s could not be ended: %s",
		    start->name, strerror(errno));
}

static void answer(void *context, const struct pk_start *start, bool allow, const char *gap)
{
	struct gate *gate = context;
	int r;

	if (start->examiner)
		kill(start->examiner, SIGKILL);
	r = pk_hold_answer(gate->shared->hold, &start->event, allow);
	if (allow && start->selected && gate->scanner > 0)
		kill(gate->scanner, PK_SCAN_WAKE);
	if (gap)
		GAP(gate, "%s", gap);
	if (r < 0 && r != -ENOENT)
		GAP(gate, "a call of a runtime could not be answered: %s", strerror(-r));
}

/* The kernel writes the event straight into the shared table, so our death cannot lose it. */
static bool take_exec(struct gate *gate)
{
	struct shared *shared = gate->shared;
	struct pk_start *start = shared->hold < 0 ? NULL : pk_starts_vacancy(&shared->starts);
	int r = start ? pk_hold_next(shared->hold, &start->event) : -EAGAIN;

	if (r == 0)
		pk_starts_arrive(&shared->starts, &gate->rules, start,
				 pk_hold_caller(&start->event) != 0, pk_clock_now());
	else if (r != -EAGAIN)
		GAP(gate, "the kernel refused a call of a runtime, as it could not be taken: %s",
		    strerror(-r));
	return r != -EAGAIN;
}

static void reap(struct gate *gate)
{
	struct signalfd_siginfo info;
	int status;
	pid_t child;

	while (read(gate->children, &info, sizeof(info)) > 0)
		;
	while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
		if (child == gate->backup)
			gate->backup = 0;
		else if (child == gate->scanner)
			gate->scanner = 0;
		else
			pk_starts_examined(&gate->shared->starts, &gate->rules, child,
					   WIFEXITED(status) ? WEXITSTATUS(status) : PK_START_RETRY,
					   pk_clock_now());
	}
}

static void stop_scanner(struct gate *gate)
{
	if (gate->scanner > 0)
		kill(gate->scanner, SIGKILL);
	gate->scanner = 0;
}

static int load_settings(struct gate *gate, struct pk_error *error)
{
	__autoarena struct pk_arena arena = {};
	struct pk_container_settings settings;
	int r = pk_container_settings_parse(&arena, gate->shared->settings + 1, &settings, error);

	if (r < 0)
		return r;
	arena = PK_TAKE(gate->arena, arena);
	gate->settings = settings;
	gate->rules = (struct pk_start_rules){settings.start_timeout,
					      *gate->shared->settings == PK_START_FAIL_OPEN,
					      examine,
					      abandon,
					      answer,
					      gate};
	return 0;
}

static void reload_settings(struct gate *gate)
{
	struct pk_error error;

	if (load_settings(gate, &error) < 0)
		GAP(gate, "the start gate keeps its old settings: %s", error.text);
	gate->marked = false;
	stop_scanner(gate);
}

static void hear_parent(struct gate *gate)
{
	struct shared *shared = gate->shared;

	while (!gate->parent_gone) {
		char kind;
		ssize_t len = recv(STDIN_FILENO, &kind, 1, MSG_PEEK | MSG_DONTWAIT);

		if (len < 0 && errno == EAGAIN)
			return;
		if (len <= 0) {
			gate->parent_gone = true;
			shared->gaps.daemon = -1;
			stop_scanner(gate);
		} else if (kind == PK_START_FAIL_CLOSED || kind == PK_START_FAIL_OPEN) {
			shared->committed = true;
			shared->gaps.daemon = STDIN_FILENO;
			recv(STDIN_FILENO, shared->settings, sizeof(shared->settings) - 1, 0);
			reload_settings(gate);
			gate->chores_due = 0;
		} else if (recv(STDIN_FILENO, &kind, 1, 0) == 1 && kind == PK_START_WRITTEN) {
			pk_gaps_written(&shared->gaps);
		}
	}
}

static void publish_runtimes(struct gate *gate)
{
	__autobuf struct pk_buf lines = {};
	int r;

	pk_runtime_for_each(runtime, &gate->runtimes)
		pk_buf_printf(&lines, "%d %s\n", -runtime->error, runtime->path);
	r = lines.failed ? -ENOMEM : pk_gate_dir_write_runtimes(gate->shared->gaps.dir, &lines);
	if (r < 0)
		GAP(gate, "doctor cannot be told which runtimes are marked: %s", strerror(-r));
}

static void mark_runtimes(struct gate *gate)
{
	struct shared *shared = gate->shared;
	int r;

	if (shared->hold < 0)
		shared->hold = pk_hold_open();
	r = pk_runtimes_mark(shared->hold, &gate->settings, &gate->runtimes);
	if (r < 0) {
		GAP(gate, "the runtimes could not be marked: %s", strerror(-r));
		return;
	}
	pk_runtime_for_each(runtime, &gate->runtimes) {
		if (runtime->news && runtime->error && runtime->error != -ENOENT)
			GAP(gate, "starts by %s are NOT held, as it cannot be marked: %s",
			    runtime->path, strerror(-runtime->error));
		else if (runtime->news && !runtime->error && gate->marked)
			GAP(gate, "starts by %s are held from now on; any just before were not",
			    runtime->path);
	}
	if (shared->fifo >= 0 && (r || !gate->marked))
		publish_runtimes(gate);
	gate->marked = true;
}

/* Only once our own marks are set, for the gate that we replace then removes its own. */
static void claim(struct gate *gate)
{
	struct shared *shared = gate->shared;
	__autoclose int dir = pk_gate_dir_open(gate->adopter->state_dir, true), old = shared->fifo;
	bool vacant = false;

	shared->fifo = dir < 0 ? dir : pk_gate_dir_claim(dir, &vacant);
	if (shared->fifo < 0 && shared->fifo != old)
		GAP(gate, "the start gate will end with the daemon, as it cannot write to %s: %s",
		    gate->adopter->state_dir, strerror(-shared->fifo));
	if (shared->fifo < 0)
		return;
	dir = PK_TAKE(shared->gaps.dir, dir);
	if (vacant)
		GAP(gate, "the start gate was found dead: the starts that it held, and any since, "
			  "went ahead NOT watched");
	publish_runtimes(gate);
}

/* Returns false once it has been ended. */
static bool check_standing(struct gate *gate)
{
	struct shared *shared = gate->shared;
	enum pk_gate_standing standing = PK_GATE_REPLACED;
	char wakings[64];

	while (read(shared->fifo, wakings, sizeof(wakings)) > 0)
		;
	if (shared->fifo >= 0)
		standing = pk_gate_dir_standing(shared->gaps.dir, shared->fifo);
	if (standing == PK_GATE_IN_FORCE)
		return true;
	if (!gate->parent_gone) {
		if (shared->committed)
			claim(gate);
		return true;
	}
	/* Should the marks stay, they only add to the starts that we see through. */
	if (!PK_TAKE(shared->retiring, true))
		pk_hold_unmark_all(shared->hold);
	return standing != PK_GATE_ENDED;
}

/* Keeps a child's pid, or reports why there is none: once, however often that is tried. */
static void keep_child(struct gate *gate, pid_t *kept, pid_t child, const char *job)
{
	if (child < 0 && child != *kept)
		GAP(gate, "the start gate has no process to %s: %s", job, strerror(-child));
	*kept = child;
}

static void do_chores(struct gate *gate)
{
	struct shared *shared = gate->shared;

	gate->chores_due = pk_clock_now() + PK_SEC;
	if (!shared->retiring)
		mark_runtimes(gate);
	if (shared->gaps.daemon >= 0)
		pk_gaps_sum_up(&shared->gaps);
	if (!gate->parent_gone && gate->scanner <= 0) {
		pid_t child = fork_child(gate);

		if (child == 0)
			pk_scan_for_ever(gate->adopter, &gate->settings);
		keep_child(gate, &gate->scanner, child, "look for running containers");
	}
}

/*
 * The backup returns from this once it is to serve. A server whose heartbeat has stopped has been
 * sent SIGKILL by its timer, and runs no more, though the kernel may be slow to end it.
 */
static void fork_backup(struct gate *gate)
{
	pid_t server = getpid();
	pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
	sigset_t death;

	if (child != 0) {
		keep_child(gate, &gate->backup, child < 0 ? -errno : child, "back it up");
		return;
	}
	sigemptyset(&death);
	sigaddset(&death, SIGCHLD);
	prctl(PR_SET_PDEATHSIG, SIGCHLD);
	gate->deadline = pk_deadline_new(2 * PK_START_PATIENCE);
	while (getppid() == server &&
	       pk_clock_now() < __atomic_load_n(&gate->shared->heartbeat, __ATOMIC_RELAXED) +
					PK_START_PATIENCE + PK_SEC) {
		sigtimedwait(&death, NULL, &(struct timespec){.tv_sec = 1});
		pk_deadline_move(gate->deadline, 2 * PK_START_PATIENCE);
	}
	gate->backup = gate->scanner = 0;
	/* If it was the chores that hung, they must not come before the starts. */
	gate->chores_due = pk_clock_now() + PK_SEC;
	reload_settings(gate);
	pk_starts_inherit(&gate->shared->starts, pk_clock_now());
}

static void wait_for_work(const struct gate *gate, size_t held)
{
	const struct shared *shared = gate->shared;
	struct pollfd waits[] = {
		{.fd = gate->parent_gone ? -1 : STDIN_FILENO, .events = POLLIN},
		{.fd = held < shared->starts.capacity ? shared->hold : -1, .events = POLLIN},
		{.fd = shared->fifo, .events = POLLIN},
		{.fd = gate->children, .events = POLLIN},
	};

	poll(waits, ARRAY_SIZE(waits), held ? BUSY_MS : IDLE_MS);
}

static void serve(struct gate *gate)
{
	struct shared *shared = gate->shared;

	for (;;) {
		bool took, chores, was_retiring = shared->retiring;
		size_t held;

		pk_deadline_move(gate->deadline, PK_START_PATIENCE);
		__atomic_store_n(&shared->heartbeat, pk_clock_now(), __ATOMIC_RELAXED);
		/* The exec first: one that came after a reload is judged by the new settings. */
		took = take_exec(gate);
		hear_parent(gate);
		chores = gate->chores_due <= pk_clock_now();
		if (chores)
			do_chores(gate);
		if (!check_standing(gate))
			return;
		if (chores)
			pk_gaps_forward(&shared->gaps);
		reap(gate);
		held = pk_starts_advance(&shared->starts, &gate->rules, pk_clock_now());
		if (was_retiring && !took && !held)
			return;
		/* Last: a fault that kills each server in its first round must end the gate. */
		if (!gate->backup || (gate->backup < 0 && chores))
			fork_backup(gate);
		else if (!took && was_retiring == shared->retiring)
			wait_for_work(gate, held);
	}
}

/* systemd and the kubelet kill all that is in the daemon's cgroup. */
static void leave_cgroup(struct gate *gate)
{
	__autoclose int parent = -1;
	char path[PATH_MAX];
	int r;

	if (gate->settings.cgroup && pk_text_copy(path, sizeof(path), gate->settings.cgroup))
		parent = pk_cgroup_open(AT_FDCWD, dirname(path));
	if (parent < 0)
		parent = pk_cgroup_mount_point(path) ?: pk_cgroup_open(AT_FDCWD, path);
	r = MIN(parent, 0);
	if (r == 0 && mkdirat(parent, PK_START_GATE, 0755) < 0 && errno != EEXIST)
		r = -errno;
	r = r ?: pk_fs_write_text(parent, PK_START_GATE "/cgroup.procs", "0");
	if (r < 0)
		GAP(gate,
		    "the start gate may end with the daemon, as it cannot leave its cgroup: %s",
		    strerror(-r));
}

static int set_up(struct gate *gate, struct pk_error *error)
{
	struct shared *shared = gate->shared;
	struct rlimit files = {};
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	gate->children = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	if (gate->children < 0)
		return pk_fail_errno(error, -errno, "cannot wait for children");
	if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < 2UL * SPARE_FILES)
		return pk_fail(error, -EMFILE, "the limit on open files is too low");
	shared->starts.capacity = MIN(files.rlim_cur - SPARE_FILES, PK_STARTS_MAX);
	shared->hold = shared->fifo = -1;
	shared->gaps =
		(struct pk_gaps){pk_gate_dir_open(gate->adopter->state_dir, true), .daemon = -1};
	/* Whoever reads the daemon's output must not wait for us to end. */
	if (!freopen("/dev/null", "w", stderr))
		return pk_fail_errno(error, -errno, "cannot open /dev/null");
	return 0;
}

int pk_start_gate_run(const struct pk_adopter *adopter, bool fail_open, const char *settings,
		      struct pk_error *error)
{
	struct gate gate = {.adopter = adopter, .deadline = pk_deadline_new(PK_START_PATIENCE)};
	int r;

	gate.shared = mmap(NULL, sizeof(*gate.shared), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (gate.shared == MAP_FAILED)
		return pk_fail_errno(error, -errno, "cannot make the table of starts");
	snprintf(gate.shared->settings, sizeof(gate.shared->settings), "%c%s",
		 fail_open ? PK_START_FAIL_OPEN : PK_START_FAIL_CLOSED, settings);
	r = load_settings(&gate, error) ?: set_up(&gate, error);
	if (r < 0)
		return r;

	/* Run by descriptor, we would go by its number. */
	prctl(PR_SET_NAME, PK_START_GATE);
	leave_cgroup(&gate);
	mark_runtimes(&gate);
	pk_start_send(STDIN_FILENO, PK_START_HOLDING, NULL, 0);
	serve(&gate);
	pk_gaps_sum_up(&gate.shared->gaps);
	return 0;
}
