#include "container/scout.h"

#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "container/deadline.h"
#include "container/hold.h"
#include "container/sweep.h"

#define ROUND_MS 1000
/* Any more go ahead, and are found by the sweep. */
#define HELD_MAX 512

struct scout {
	const struct pk_scout_config *config;
	int hold;
	pid_t sweeper;
	struct {
		pid_t inquirer;
		int exec;
	} held[HELD_MAX];
	size_t held_count;
};

struct start {
	const struct pk_scout_config *config;
	timer_t deadline;
	enum pk_inquiry_result result;
};

static void tell(char news)
{
	send(STDIN_FILENO, &news, 1, MSG_NOSIGNAL);
}

/* No child may keep the fanotify descriptor open, or our death would release nothing. */
static pid_t fork_child(void)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child != 0)
		return child;
	closefrom(STDERR_FILENO + 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(PK_INQUIRY_LATER);
	return 0;
}

static _Noreturn void sweep_for_ever(const struct pk_scout_config *config)
{
	struct pk_sweep sweep = {.config = config};

	pk_sweep_round(&sweep);
	tell(PK_SCOUT_SWEPT);
	close(STDIN_FILENO);
	for (;;) {
		usleep(ROUND_MS * 1000);
		pk_sweep_round(&sweep);
	}
}

static bool inquire(void *context, const struct pk_container_cgroup *found)
{
	struct start *start = context;

	start->result = pk_inquiry_run(start->config, found, true, start->deadline);
	return start->result == PK_INQUIRY_SETTLED || start->result == PK_INQUIRY_REFUSED;
}

static enum pk_inquiry_result judge_exec(const struct pk_scout_config *config, uint32_t thread)
{
	struct start start = {config, pk_deadline_new(PK_SCOUT_PATIENCE), PK_INQUIRY_NOTHING};
	char id[NAME_MAX + 1];

	close(STDIN_FILENO);
	if (pk_hold_is_start(thread, id))
		pk_tree_walk(config->settings.cgroup, id, inquire, &start);
	return start.result;
}

static bool take_exec(struct scout *scout)
{
	uint32_t thread;
	int exec = pk_hold_next(scout->hold, &thread);
	pid_t inquirer;

	if (exec < 0)
		return false;
	inquirer = scout->held_count < HELD_MAX ? fork_child() : -1;
	if (inquirer == 0)
		_exit(judge_exec(scout->config, thread));
	if (inquirer < 0) {
		pk_hold_answer(scout->hold, exec, true);
		return true;
	}
	scout->held[scout->held_count].inquirer = inquirer;
	scout->held[scout->held_count++].exec = exec;
	return true;
}

static void reap(struct scout *scout, int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t child;

	while (read(signals, &info, sizeof(info)) > 0)
		;
	while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
		size_t i = 0;

		while (i < scout->held_count && scout->held[i].inquirer != child)
			i++;
		if (child == scout->sweeper)
			scout->sweeper = -1;
		if (i == scout->held_count)
			continue;
		pk_hold_answer(scout->hold, scout->held[i].exec,
			       !WIFEXITED(status) || WEXITSTATUS(status) != PK_INQUIRY_REFUSED);
		scout->held[i] = scout->held[--scout->held_count];
	}
}

static int catch_children(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* Once the daemon has let us go, only the starts that are held already are seen through. */
static void serve(struct scout *scout, int signals, timer_t deadline)
{
	struct pollfd waits[] = {{.fd = STDIN_FILENO, .events = POLLIN},
				 {.fd = scout->hold, .events = POLLIN},
				 {.fd = signals, .events = POLLIN}};
	uint64_t marked = pk_clock_now();
	bool wanted = true, took = false;

	while (wanted ? scout->sweeper > 0 : took || scout->held_count) {
		poll(waits, ARRAY_SIZE(waits), took ? 0 : ROUND_MS);
		pk_deadline_move(deadline, PK_SCOUT_PATIENCE);
		if (waits[0].revents) {
			pk_hold_unmark(scout->hold);
			waits[0].fd = -1;
			wanted = false;
		}
		took = take_exec(scout);
		reap(scout, signals);
		if (wanted && pk_clock_now() - marked >= ROUND_MS * PK_MSEC) {
			pk_hold_mark(scout->hold, &scout->config->settings);
			marked = pk_clock_now();
		}
	}
}

int pk_scout_run(const struct pk_scout_config *config, struct pk_error *error)
{
	timer_t deadline = pk_deadline_new(PK_SCOUT_PATIENCE);
	__autoclose int signals = catch_children();
	__autoclose int hold = pk_hold_open();
	struct scout scout = {.config = config, .hold = hold};

	if (signals < 0)
		return pk_fail_errno(error, -errno, "cannot wait for children");
	if (hold < 0)
		pk_log("warning: containers will run for up to a second unwatched, as fanotify "
		       "cannot hold their starts: %s",
		       strerror(-hold));
	pk_hold_mark(hold, &config->settings);
	tell(PK_SCOUT_HOLDING);

	scout.sweeper = fork_child();
	if (scout.sweeper == 0)
		sweep_for_ever(config);
	serve(&scout, signals, deadline);
	return 0;
}
