#include "daemon/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/fs.h"
#include "base/json.h"
#include "daemon/commands.h"
#include "daemon/requested_file.h"
#include "recording/recorder.h"
#include "sandbox/sandbox.h"
#include "sandbox/status.h"

#define PIPE_SIZE (1 << 20)
#define NAME_SIZE 48
#define FLUSH_MARK 8 /* at least what a flush ends with */

struct pk_spool {
	struct pk_job job;
	struct pk_workers *workers;
	struct pk_recorder *recorder; /* NULL once it has been stopped */
	struct event *readable;
	int pipe, file;
	bool is_writing;
	int result;
	uint64_t asked_by; /* the request that it was last flushed for */
};

static const char *name_of(const struct pk_requested *requested, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, PK_REQUESTED_DIR "/%" PRIu64 PK_SPOOL_SUFFIX,
		 requested->cgroup_id);
	return name;
}

static void free_spool(struct pk_spool *spool)
{
	pk_recorder_free(spool->recorder);
	event_freep(&spool->readable);
	pk_closep(&spool->pipe);
	pk_closep(&spool->file);
	free(spool);
}
PK_DEFINE_CLEANUP(struct pk_spool *, free_spool)

static void write_out(struct pk_job *job)
{
	struct pk_spool *spool = (struct pk_spool *)job;
	char bytes[16 << 10];
	ssize_t len;

	while ((len = read(spool->pipe, bytes, sizeof(bytes))) > 0)
		spool->result = spool->result ?: pk_fs_write_all(spool->file, bytes, (size_t)len);
}

static void on_written(struct pk_job *job)
{
	struct pk_spool *spool = (struct pk_spool *)job;

	spool->is_writing = false;
	if (spool->recorder)
		event_add(spool->readable, NULL);
	else
		free_spool(spool);
}

static void on_readable(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	static const struct pk_job_type type = {.work = write_out, .done = on_written};
	struct pk_spool *spool = context;

	spool->is_writing = true;
	pk_workers_submit(spool->workers, &spool->job, &type);
}

int pk_spool_start(struct pk_requested *requested, struct pk_policy *policy)
{
	__cleanup(free_spoolp) struct pk_spool *spool = malloc(sizeof(*spool));
	struct pk_daemon *daemon = requested->daemon;
	__autobuf struct pk_buf identity = {};
	__autoclose int input = -1;
	char name[NAME_SIZE];
	int ends[2], r;

	if (!spool)
		return -ENOMEM;
	*spool = (struct pk_spool){.workers = daemon->env->workers, .pipe = -1};
	spool->file = openat(daemon->state.dir, name_of(requested, name),
			     O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (spool->file < 0 || pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
		return -errno;
	spool->pipe = ends[0];
	input = ends[1];
	fcntl(input, F_SETPIPE_SZ, PIPE_SIZE);
	spool->readable = event_new(daemon->env->loop, spool->pipe, EV_READ, on_readable, spool);
	if (!spool->readable || event_add(spool->readable, NULL) < 0)
		return -ENOMEM;

	pk_status_write_identity(requested->sandbox, &identity);
	r = pk_recorder_new(input,
			    &(struct pk_recorded_run){.policy = policy,
						      .sandbox = pk_buf_str(&identity),
						      .start = pk_clock_now(),
						      .clock_offset = pk_clock_offset(),
						      .search = daemon->env->resolv.search},
			    &spool->recorder);
	if (r < 0)
		return r;
	requested->spool = TAKE_PTR(spool);
	daemon->requested->spools++;
	return 0;
}

void pk_spool_stop(struct pk_requested *requested)
{
	struct pk_spool *spool = TAKE_PTR(requested->spool);

	if (!spool)
		return;
	requested->daemon->requested->spools--;
	pk_recorder_free(TAKE_PTR(spool->recorder));
	if (!spool->is_writing)
		free_spool(spool);
}

void pk_spool_note_policy(struct pk_requested *requested)
{
	if (requested->spool)
		pk_recorder_set_policy(requested->spool->recorder,
				       pk_sandbox_binding(requested->sandbox)->policy);
}

static struct pk_recorder *recorder_of(const struct pk_daemon *daemon,
				       const struct pk_sandbox *sandbox)
{
	const struct pk_requested *requested = daemon->requested && daemon->requested->spools
						       ? pk_requested_of(daemon, sandbox)
						       : NULL;

	return requested && requested->spool ? requested->spool->recorder : NULL;
}

void pk_spool_on_event(void *context, struct pk_sandbox *sandbox, const struct pk_event *event)
{
	pk_recorder_add(recorder_of(context, sandbox), event);
}

void pk_spool_on_call(void *context, struct pk_sandbox *sandbox, const struct pk_tool_call *call)
{
	pk_recorder_add_call(recorder_of(context, sandbox), call);
}

void pk_spool_on_verdict(void *context, struct pk_sandbox *sandbox,
			 const struct pk_verdict *verdict)
{
	pk_recorder_note(recorder_of(context, sandbox), verdict);
}

/* The asker comes back until the worker is through. Each flush is for one asker alone. */
static int flush(struct pk_daemon *daemon, struct pk_spool *spool, uint64_t asker)
{
	int waiting = 0, r = 0;

	if (PK_TAKE(spool->asked_by, asker) != asker) {
		pk_monitor_catch_up(daemon->monitor);
		r = pk_recorder_flush(spool->recorder);
	}
	if (r < 0)
		return r == -EAGAIN ? -ENOBUFS : r;
	ioctl(spool->pipe, FIONREAD, &waiting);
	return waiting || spool->is_writing ? -EAGAIN : spool->result;
}

int pk_request_recording(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
			 struct pk_error *error)
{
	struct pk_requested *requested;
	char name[NAME_SIZE];
	struct stat file;
	int r = pk_commands_find_requested(daemon, request, &requested, error);

	if (r < 0)
		return r;
	if (fstatat(daemon->state.dir, name_of(requested, name), &file, 0) < 0)
		return pk_fail(error, -EBUSY, "%s is not recorded: create it with --record",
			       requested->name);
	r = requested->spool ? flush(daemon, requested->spool, pk_get_count(request, "asker"))
			     : -ESTALE;
	if (r == -EAGAIN)
		return pk_fail(error, r, "the recording is still being written");
	/* After a restart or a failure it must not read as whole, which it does if it ends at a
	 * flush. */
	if (r < 0)
		file.st_size -= MIN(file.st_size, FLUSH_MARK);
	pk_json_object(result, NULL);
	pk_json_string(result, "file", name);
	pk_json_int(result, "size", file.st_size);
	pk_json_object_end(result);
	return 0;
}
