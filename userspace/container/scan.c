#include "container/scan.h"

#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/hash.h"
#include "container/child.h"
#include "container/messages.h"
#include "host/cgroup.h"

/* Each failure is journalled, so it is not tried again at once. */
#define FAILURE_PAUSE (60 * PK_SEC)
/* One that is being made gets this many rounds before it counts as a failure. */
#define TRIES_MAX 3
/* An engine makes a directory first and fills it after, so a change is looked at twice. */
#define SECOND_LOOK (2 * PK_SEC)
/* For one whose changes cannot be watched. */
#define POLL_PAUSE (5 * PK_SEC)
#define ROUND_PAUSE_MIN (20 * PK_MSEC)
/* The inotify descriptor: our children keep only the standard ones. */
#define CHANGES STDOUT_FILENO

/* Exit statuses. A child that a signal ended was out of time. */
enum outcome {
	SETTLED,
	NOT_RUNNING,
	WAITING,
	TRY_AGAIN,
	REPORTED
};

/* What the child that examines a container hands back. */
struct notes {
	int watch;	  /* on its engine's state; or 0 for none, or -1 if that failed */
	uint64_t request; /* a hash of the last that the daemon took */
};

struct entry {
	uint64_t cgroup_id;
	uint64_t since; /* when it was first seen to wait */
	uint64_t due;	/* when to examine it again */
	uint64_t second_look;
	struct notes notes;
	unsigned int tries;
};

struct scan {
	const struct pk_adopter *adopter;
	const struct pk_container_settings *settings;
	struct pk_buf known; /* the entries of the last round, in order */
	struct pk_buf found;
	struct notes *notes; /* shared with the child */
};

static int by_id(const void *a, const void *b)
{
	uint64_t x = ((const struct entry *)a)->cgroup_id, y = ((const struct entry *)b)->cgroup_id;

	return (x > y) - (x < y);
}

/* If it cannot be sent now, it comes up again after the pause. */
static enum outcome report(const char *what, const char *id, const char *cause)
{
	struct pk_error gap;

	pk_fail(&gap, 0, "1 %s%s may be selected, but is NOT watched: %s", what, id, cause);
	pk_start_send(STDIN_FILENO, PK_START_GAP, gap.text, strlen(gap.text));
	return REPORTED;
}

static bool daemon_answers(const struct pk_adopter *adopter)
{
	__autobuf struct pk_buf answer = {};
	struct pk_error error;

	return adopter->ask(adopter->state_dir, "status", NULL, &answer, &error) >= 0;
}

static enum outcome examine(const struct scan *scan, const struct pk_container_cgroup *found,
			    uint64_t known_for, bool last_try)
{
	timer_t deadline = pk_deadline_new(PK_START_PATIENCE);
	struct pk_examination examination = {};
	enum pk_found finding;
	uint64_t request;

	/* Our own child reads what a user may have forged. */
	if (madvise(scan->notes, sizeof(*scan->notes), MADV_DONTFORK) < 0)
		raise(SIGKILL);
	finding = pk_examine(scan->settings, found, known_for, &examination);
	if (*examination.changes_in)
		scan->notes->watch = inotify_add_watch(CHANGES, examination.changes_in,
						       IN_ONLYDIR | IN_CREATE | IN_MOVED_TO);

	if (finding == PK_FOUND_NOTHING)
		return NOT_RUNNING;
	if (finding == PK_FOUND_WAITING)
		return WAITING;
	if (finding == PK_FOUND_UNSELECTED)
		return SETTLED;
	/* A shim that has just died leaves what looks like an unknown layout. */
	if (finding <= PK_FOUND_UNKNOWN && !last_try)
		return TRY_AGAIN;
	/* One that is watched already stays so. */
	if (finding != PK_FOUND_SELECTED && scan->notes->request)
		return REPORTED;
	if (finding != PK_FOUND_SELECTED) {
		report("the container ", found->id, examination.cause.text);
		return finding == PK_FOUND_UNKNOWN ? SETTLED : REPORTED;
	}
	request = pk_hash_keyed((uint64_t[2]){}, examination.request.data, examination.request.len);
	pk_deadline_move(deadline, MAX(scan->settings->start_timeout, PK_START_PATIENCE));
	/* That it has made no exec for so long says nothing while its start may be held. */
	if (!scan->notes->request && examination.shim.waiting && !daemon_answers(scan->adopter))
		return NOT_RUNNING;
	if (request != scan->notes->request && !pk_examine_submit(scan->adopter, &examination))
		return REPORTED;
	scan->notes->request = request;
	return SETTLED;
}

static enum outcome examine_apart(const struct scan *scan, const struct pk_container_cgroup *found,
				  struct entry *entry)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, found->path);
	uint64_t known_for = entry->since ? pk_clock_now() - entry->since : 0;
	bool last_try = entry->tries + 1 >= TRIES_MAX;
	int status;
	pid_t child;

	if (cgroup == -ENOENT || (cgroup >= 0 && !pk_cgroup_is_populated(cgroup)))
		return NOT_RUNNING;
	*scan->notes = entry->notes;
	child = pk_child_fork();
	if (child == 0)
		_exit(examine(scan, found, known_for, last_try));
	if (child > 0 && waitpid(child, &status, 0) > 0 && WIFEXITED(status)) {
		entry->notes = *scan->notes;
		return WEXITSTATUS(status);
	}
	return last_try ? report("the container ", found->id,
				 strerror(child < 0 ? -child : ETIMEDOUT))
			: TRY_AGAIN;
}

static void take_turn(const struct scan *scan, const struct pk_container_cgroup *found,
		      struct entry *entry)
{
	int watch = entry->notes.watch;
	enum outcome outcome = examine_apart(scan, found, entry);
	uint64_t now = pk_clock_now();

	entry->tries = outcome == TRY_AGAIN ? entry->tries + 1 : 0;
	if (outcome == NOT_RUNNING)
		entry->since = 0;
	if (outcome == WAITING)
		entry->since = entry->since ?: now;

	if (outcome == REPORTED)
		entry->due = now + FAILURE_PAUSE;
	else if (outcome == TRY_AGAIN)
		entry->due = now + PK_SEC / 2;
	/* A change may have come between the reading and a new watch. */
	else if (outcome != SETTLED || (entry->notes.watch > 0 && entry->notes.watch != watch))
		entry->due = 0;
	else if (entry->notes.watch < 0)
		entry->due = now + POLL_PAUSE;
	else
		entry->due = entry->second_look > now ? entry->second_look : UINT64_MAX;
}

static bool visit(void *context, const struct pk_container_cgroup *found)
{
	struct scan *scan = context;
	struct entry entry = {.cgroup_id = found->cgroup_id};
	const struct entry *known = bsearch(&entry, pk_buf_str(&scan->known),
					    scan->known.len / sizeof(entry), sizeof(entry), by_id);

	if (known)
		entry = *known;
	if (entry.due <= pk_clock_now())
		take_turn(scan, found, &entry);
	pk_buf_append(&scan->found, &entry, sizeof(entry));
	return false;
}

#define for_each_entry(item, list)                              \
	for (struct entry *item = (struct entry *)(list)->data; \
	     (char *)item != (list)->data + (list)->len; item++)

/* The directory of a container that has stopped may stay for good. */
static void drop_watches(const struct scan *scan)
{
	for_each_entry(old, &scan->known) {
		bool wanted = old->notes.watch <= 0 ||
			      bsearch(old, pk_buf_str(&scan->found), scan->found.len / sizeof(*old),
				      sizeof(*old), by_id);

		if (wanted)
			continue;
		for_each_entry(entry, &scan->found)
			wanted |= entry->notes.watch == old->notes.watch;
		if (!wanted)
			inotify_rm_watch(CHANGES, old->notes.watch);
	}
}

static void take_changes(const struct scan *scan)
{
	char events[16 << 10];
	ssize_t len = read(CHANGES, events, sizeof(events));
	struct inotify_event event;

	for (ssize_t at = 0; at < len; at += (ssize_t)(sizeof(event) + event.len)) {
		memcpy(&event, events + at, sizeof(event));
		for_each_entry(entry, &scan->known)
			if (entry->notes.watch > 0 &&
			    (entry->notes.watch == event.wd || event.mask & IN_Q_OVERFLOW)) {
				entry->due = 0;
				entry->second_look = pk_clock_now() + SECOND_LOOK;
			}
	}
}

/* For a second, or until there is news. However much there is, most of the time is spent here. */
static void rest(const struct scan *scan, struct pollfd news[2], uint64_t worked)
{
	uint64_t least = MIN(MAX(ROUND_PAUSE_MIN, 4 * worked), PK_SEC);
	struct signalfd_siginfo info;

	poll(NULL, 0, (int)(least / PK_MSEC));
	poll(news, 2, (int)((PK_SEC - least) / PK_MSEC));
	if (news[0].revents)
		take_changes(scan);
	while (read(news[1].fd, &info, sizeof(info)) > 0)
		;
}

/* Without either, it only looks once a second. */
static void listen_for_news(struct pollfd news[2])
{
	__autoclose int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	sigset_t wake;

	sigemptyset(&wake);
	sigaddset(&wake, PK_SCAN_WAKE);
	sigprocmask(SIG_BLOCK, &wake, NULL);
	news[0] = (struct pollfd){.fd = dup2(changes, CHANGES), .events = POLLIN};
	news[1] = (struct pollfd){.fd = signalfd(-1, &wake, SFD_NONBLOCK), .events = POLLIN};
}

_Noreturn void pk_scan_for_ever(const struct pk_adopter *adopter,
				const struct pk_container_settings *settings)
{
	struct scan scan = {.adopter = adopter, .settings = settings};
	uint64_t quiet_until = 0;
	struct pollfd news[2];

	scan.notes = mmap(NULL, sizeof(*scan.notes), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (scan.notes == MAP_FAILED) {
		report("a container that is running", "", strerror(errno));
		_exit(EXIT_FAILURE);
	}
	listen_for_news(news);
	for (bool told = false;;) {
		uint64_t began = pk_clock_now();
		int r = pk_tree_walk(settings->cgroup, NULL, visit, &scan);

		if (r < 0 && quiet_until <= pk_clock_now()) {
			report("a container in the cgroups that cannot be listed", "",
			       strerror(-r));
			quiet_until = pk_clock_now() + FAILURE_PAUSE;
		}
		if (scan.found.len)
			qsort(scan.found.data, scan.found.len / sizeof(struct entry),
			      sizeof(struct entry), by_id);
		drop_watches(&scan);
		scan.known = PK_TAKE(scan.found, scan.known);
		pk_buf_reset(&scan.found);
		told = told || pk_start_send(STDIN_FILENO, PK_START_SCANNED, NULL, 0);
		rest(&scan, news, pk_clock_now() - began);
	}
}
