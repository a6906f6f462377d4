#include "daemon/own_files.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "api/request.h"
#include "base/helper.h"
#include "base/workers.h"
#include "container/messages.h"
#include "daemon/feeds.h"
#include "daemon/requested.h"
#include "daemon/revivals.h"
#include "sensor/own.h"

#define JOURNAL_CHECK (500 * PK_MSEC)

/* Or a round of claims could give up one that was made meanwhile. */
static pthread_mutex_t claiming = PTHREAD_MUTEX_INITIALIZER;

struct journal_job {
	struct pk_job job;
	struct pk_daemon *daemon;
};

/* The next daemon runs them as root. */
static int own_programs(struct pk_sensor *sensor)
{
	static const char *const helpers[] = {PK_HELPER_EXPORT, PK_START_GATE, PK_API_HELPER,
					      PK_HELPER_GVISOR};
	int r = pk_own_file(sensor, AT_FDCWD, "/proc/self/exe");
	struct pk_error missing;
	char path[PATH_MAX];

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(helpers); i++)
		if (pk_helper_find(helpers[i], path, &missing) == 0)
			r = pk_own_file(sensor, AT_FDCWD, path);
	return r;
}

/* Not the state directory as a whole, which may hold what is none of ours. */
int pk_daemon_own_files(const struct pk_daemon *daemon, struct pk_error *error)
{
	static const char *const state[] = {"journal",	       "cursors",	"lock",
					    PK_SAVED_DIR,      "start-gate",	PK_CONTAINERS_DIR,
					    PK_CONTROL_SOCKET, PK_REQUESTED_DIR};
	struct pk_sensor *sensor = daemon->env->sensor;
	const char *const others[] = {daemon->state.pins.data, daemon->config->policy_dir,
				      daemon->config->file};
	int r = 0;

	pthread_mutex_lock(&claiming);
	pk_own_anew(sensor);
	for (size_t i = 0; r == 0 && i < daemon->policies.count; i++)
		r = pk_own_policy(sensor, daemon->policies.items[i].policy);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(others); i++)
		r = others[i] ? pk_own_file(sensor, AT_FDCWD, others[i]) : 0;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(state); i++)
		r = pk_own_file(sensor, daemon->state.dir, state[i]);
	r = r ?: pk_own_shown(sensor, daemon->state.dir, PK_FEEDS_DIR);
	r = r ?: pk_own_shown(sensor, daemon->state.dir, PK_GUEST_DIR);
	r = r ?: own_programs(sensor) ?: pk_own_no_others(sensor);
	pthread_mutex_unlock(&claiming);
	return r < 0 ? pk_fail_errno(error, r, "cannot guard our own files") : 0;
}

static void own_journal(struct pk_job *job)
{
	const struct pk_daemon *daemon = ((struct journal_job *)job)->daemon;
	int r;

	pthread_mutex_lock(&claiming);
	r = pk_own_file(daemon->env->sensor, AT_FDCWD, daemon->state.journal.data);
	pthread_mutex_unlock(&claiming);
	if (r < 0)
		pk_log("warning: cannot guard the new journal: %s", strerror(-r));
}

static void free_job(struct pk_job *job)
{
	free(job);
}

static void check_journal(evutil_socket_t fd __maybe_unused, short what __maybe_unused,
			  void *context)
{
	static const struct pk_job_type type = {.work = own_journal, .done = free_job};
	struct pk_daemon *daemon = context;
	struct pk_journal_stats stats;
	struct journal_job *job;

	pk_journal_stats(daemon->journal, &stats);
	job = stats.remade == daemon->journal_remade ? NULL : calloc(1, sizeof(*job));
	if (!job)
		return;
	job->daemon = daemon;
	daemon->journal_remade = stats.remade;
	pk_workers_submit(daemon->env->workers, &job->job, &type);
}

int pk_daemon_keep_journal_owned(struct pk_daemon *daemon, struct pk_error *error)
{
	daemon->journal_check = event_new(daemon->env->loop, -1, EV_PERSIST, check_journal, daemon);
	if (!daemon->journal_check || pk_loop_after(daemon->journal_check, JOURNAL_CHECK) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	return 0;
}
