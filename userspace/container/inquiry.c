#include "container/inquiry.h"

#include <inttypes.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "container/deadline.h"
#include "container/identity.h"
#include "container/sqlite.h"
#include "host/cgroup.h"

#define RETRY_USEC 20000

/* Writes the container's description, or why there is none, or nothing if it is not selected. */
static enum pk_inquiry_result describe(const struct pk_scout_config *config,
				       const struct pk_keeper *keeper, const char *id, int out)
{
	void *sqlite =
		pk_streq(pk_text_basename(keeper->bundle), "userdata") ? pk_sqlite_load() : NULL;
	__cleanup(pk_identity_release) struct pk_identity identity = {};
	__autobuf struct pk_buf text = {};
	struct pk_error error;
	int r = pk_keeper_impersonate(keeper);

	if (r < 0)
		pk_fail_errno(&error, r, "cannot look at the files of %s", keeper->program);
	else
		r = pk_identity_read(keeper, id, sqlite, &identity, &error);
	/* Its bundle alone may be enough to select it. */
	if (identity.name)
		pk_identity_select(&identity, &config->settings, &text);
	if (text.len || r == 0)
		return pk_fs_write_all(out, text.data, text.len) < 0 ? PK_INQUIRY_UNKNOWN
								     : PK_INQUIRY_SETTLED;
	pk_fs_write_all(out, error.text, strlen(error.text));
	return PK_INQUIRY_UNKNOWN;
}

/* A rootless engine's files are its user's to forge, so no process with our rights parses them. */
static enum pk_inquiry_result describe_apart(const struct pk_scout_config *config,
					     const struct pk_keeper *keeper, const char *id,
					     struct pk_buf *text)
{
	int ends[2], status = 0;
	pid_t reader;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return PK_INQUIRY_LATER;
	reader = fork();
	if (reader == 0) {
		pk_deadline_new(PK_SCOUT_PATIENCE - PK_SEC);
		_exit(describe(config, keeper, id, ends[1]));
	}
	close(ends[1]);
	pk_fs_read_fd(ends[0], PK_CONTROL_REQUEST_MAX, text);
	close(ends[0]);
	if (reader < 0 || waitpid(reader, &status, 0) < 0)
		return PK_INQUIRY_LATER;
	if (!WIFEXITED(status)) {
		pk_buf_reset(text);
		pk_buf_puts(text, "its engine's files took too long to read");
	}
	return status == 0 ? PK_INQUIRY_SETTLED : PK_INQUIRY_UNKNOWN;
}

static void give_up(int signal __maybe_unused)
{
	_exit(PK_INQUIRY_REFUSED);
}

/* Any daemon on the state directory will do, so a start can wait for a successor. */
static enum pk_inquiry_result ask_daemon(const struct pk_scout_config *config, const char *members)
{
	uint64_t timeout = config->settings.start_timeout;
	struct itimerval when = {.it_value = {(time_t)(timeout / PK_SEC),
					      (suseconds_t)(timeout % PK_SEC / PK_USEC)}};
	__autobuf struct pk_buf result = {};
	struct pk_error error;

	signal(SIGALRM, give_up);
	setitimer(ITIMER_REAL, &when, NULL);
	while (pk_control_ask(config->state_dir, "adopt", members, &result, &error) < 0)
		usleep(RETRY_USEC);
	return pk_streq(pk_buf_str(&result), "true") ? PK_INQUIRY_SETTLED : PK_INQUIRY_REFUSED;
}

static void report_trouble(const struct pk_scout_config *config, const char *id, const char *cause)
{
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf result = {};
	struct pk_error error;

	pk_json_string(&members, "container_id", id);
	pk_json_string(&members, "cause", cause);
	pk_control_ask(config->state_dir, "unidentified", pk_buf_str(&members), &result, &error);
}

enum pk_inquiry_result pk_inquiry_run(const struct pk_scout_config *config,
				      const struct pk_container_cgroup *found, bool held,
				      timer_t deadline)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, found->path);
	__cleanup(cJSON_Deletep) cJSON *container = NULL;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf text = {};
	__autofree char *checked = NULL;
	enum pk_inquiry_result result;
	struct pk_keeper keeper;
	int r = cgroup < 0 ? -EAGAIN : pk_keeper_find(cgroup, found->id, &keeper);

	if (r == -ESRCH)
		return PK_INQUIRY_NOTHING;
	/* Unless its start is held, a waiting process may run the workload at any moment. */
	if (r < 0 || (keeper.waiting && !held))
		return PK_INQUIRY_LATER;

	result = describe_apart(config, &keeper, found->id, &text);
	if (result == PK_INQUIRY_UNKNOWN && !pk_cgroup_is_populated(cgroup))
		return PK_INQUIRY_LATER;
	if (result == PK_INQUIRY_UNKNOWN && !held)
		report_trouble(config, found->id, pk_buf_str(&text));
	if (result != PK_INQUIRY_SETTLED || !text.len)
		return result;
	container = cJSON_Parse(text.data);
	checked = cJSON_PrintUnformatted(container);
	if (!checked)
		return PK_INQUIRY_UNKNOWN;

	pk_deadline_move(deadline, 0);
	pk_json_string(&members, "cgroup", found->path);
	pk_buf_printf(&members, ",\"cgroup_id\":\"%" PRIu64 "\"", found->cgroup_id);
	pk_json_bool(&members, "held", held);
	pk_json_uint(&members, "waiting", keeper.waiting);
	/* Only root's word decides which file the daemon writes to. */
	pk_json_uint(&members, "keeper", keeper.uid == 0 ? keeper.pid : 0);
	pk_json_raw(&members, "container", checked);
	return ask_daemon(config, pk_buf_str(&members));
}
