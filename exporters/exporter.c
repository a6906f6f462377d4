#include "exporters/exporter.h"

#include <event2/http.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/fs.h"
#include "base/loop.h"
#include "base/text.h"
#include "exporters/delivery.h"
#include "exporters/privileges.h"
#include "exporters/settings.h"
#include "exporters/sinks/otlp_metrics.h"
#include "exporters/sinks/prometheus.h"
#include "exporters/sinks/sinks.h"

#define FOLLOW_INTERVAL (500 * PK_MSEC)
#define LAST_ROUND (2 * PK_SEC)

static const struct pk_sink_class *const classes[PK_SINK_KINDS] = {
	[PK_SINK_WEBHOOK] = &pk_sink_webhook, [PK_SINK_SLACK] = &pk_sink_slack,
	[PK_SINK_OTLP] = &pk_sink_otlp_logs,  [PK_SINK_SYSLOG] = &pk_sink_syslog,
	[PK_SINK_STDOUT] = &pk_sink_stdout,
};

struct exporter {
	struct pk_export_settings settings;
	const char *state_dir;
	char journal_path[PATH_MAX];
	int misses; /* looks in a row that found the journal out of reach */
	int journal;
	int cursors;
	int listener;
	int stop;

	struct pk_delivery deliveries[PK_SINKS_MAX];
	size_t delivery_count;
	struct pk_pusher pushers[PK_SINKS_MAX];
	size_t pusher_count;
	struct pk_metrics *metrics;

	struct event_base *loop;
	struct evhttp *server;
	struct event *follower;
	struct event *endings[3];
};

static void exporter_free(struct exporter *exporter)
{
	for (size_t i = 0; i < exporter->delivery_count; i++)
		pk_delivery_release(&exporter->deliveries[i]);
	for (size_t i = 0; i < exporter->pusher_count; i++)
		pk_otlp_release(&exporter->pushers[i].otlp);
	for (size_t i = 0; i < ARRAY_SIZE(exporter->endings); i++)
		event_freep(&exporter->endings[i]);
	event_freep(&exporter->follower);
	if (exporter->server)
		evhttp_free(exporter->server);
	event_base_freep(&exporter->loop);
	pk_metrics_free(exporter->metrics);
	pk_closep(&exporter->journal);
	pk_closep(&exporter->cursors);
	pk_closep(&exporter->listener);
	pk_closep(&exporter->stop);
	free(exporter);
}
PK_DEFINE_CLEANUP(struct exporter *, exporter_free)

static int prepare_sink(struct exporter *exporter, const struct pk_sink_settings *sink,
			struct pk_error *error)
{
	bool otlp = sink->kind == PK_SINK_OTLP;
	int r = 0;

	if (!otlp || pk_otlp_wanted(sink, PK_OTLP_LOGS))
		r = pk_sink_new(classes[sink->kind], sink,
				&exporter->deliveries[exporter->delivery_count++].sink, error);
	if (r == 0 && otlp && pk_otlp_wanted(sink, PK_OTLP_METRICS))
		r = pk_pusher_prepare(&exporter->pushers[exporter->pusher_count++], sink, error);
	return r;
}

/* All that the settings ask for and that may need root: the files of secrets. */
static int prepare(const cJSON *json, struct exporter **exporter, struct pk_error *error)
{
	__cleanup(exporter_freep) struct exporter *made = calloc(1, sizeof(*made));
	int r;

	if (!made)
		return pk_fail(error, -ENOMEM, "out of memory");
	made->journal = made->cursors = made->listener = made->stop = -1;

	r = pk_export_settings_parse(json, &made->settings, error);
	if (r == 0)
		r = pk_privileges_check(made->settings.user, error);
	if (r == 0)
		r = pk_host_name_check(error);
	for (size_t i = 0; r == 0 && i < made->settings.sink_count; i++)
		r = prepare_sink(made, &made->settings.sinks[i], error);
	if (r < 0)
		return r;
	*exporter = TAKE_PTR(made);
	return 0;
}

int pk_exporter_check(const cJSON *settings, struct pk_error *error)
{
	__cleanup(exporter_freep) struct exporter *exporter = NULL;

	return prepare(settings, &exporter, error);
}

/* The exporter keeps descriptors, so it needs no leave to walk to its directories. */
static int open_places(struct exporter *exporter, const struct pk_export_options *options,
		       struct pk_error *error)
{
	__autobuf struct pk_buf path = {};
	int r;

	exporter->journal = pk_reader_open_dir(options->state_dir, error);
	if (exporter->journal < 0)
		return exporter->journal;

	if (options->cursor_dir)
		pk_buf_puts(&path, options->cursor_dir);
	else
		pk_buf_printf(&path, "%s/cursors", options->state_dir);
	r = pk_fs_make_dirs(pk_buf_str(&path), 0700);
	if (r == 0) {
		exporter->cursors =
			open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
		r = exporter->cursors < 0 ? -errno : 0;
	}
	if (r < 0)
		return pk_fail_errno(error, r, "cannot keep cursors in %s", pk_buf_str(&path));

	if (exporter->settings.metrics)
		r = exporter->listener =
			pk_prometheus_listen(&exporter->settings.metrics_at, error);
	return MIN(r, 0);
}

static void on_ending(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *loop)
{
	event_base_loopbreak(loop);
}

static const char *locate_journal(const struct exporter *exporter, char path[PATH_MAX])
{
	char link[32];
	ssize_t len;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", exporter->journal);
	len = readlink(link, path, PATH_MAX - 1);
	path[MAX(len, 0)] = '\0';
	return path;
}

/* Without root, it may not be able to walk to the journal. It can still see that its own moved. */
static bool has_lost_journal(struct exporter *exporter)
{
	struct pk_error ignored;
	char path[PATH_MAX];

	return pk_reader_reopen_dir(exporter->journal, exporter->state_dir, &ignored) == -EACCES &&
	       !pk_streq(locate_journal(exporter, path), exporter->journal_path);
}

static void on_follow(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	struct exporter *exporter = context;
	bool more = exporter->metrics && pk_metrics_follow(exporter->metrics);

	/* Once is a directory that is being made, and does not have its group yet. */
	exporter->misses = has_lost_journal(exporter) ? exporter->misses + 1 : 0;
	if (exporter->misses > 1)
		event_base_loopbreak(exporter->loop);
	pk_loop_after(exporter->follower, more ? 0 : FOLLOW_INTERVAL);
}

static int make_loop(struct exporter *exporter, int feed, bool once)
{
	struct event_base *loop = exporter->loop = event_base_new();

	exporter->stop = eventfd(0, EFD_CLOEXEC);
	if (!loop || exporter->stop < 0)
		return -ENOMEM;
	if (once)
		return 0;
	exporter->endings[0] = evsignal_new(loop, SIGTERM, on_ending, loop);
	exporter->endings[1] = evsignal_new(loop, SIGINT, on_ending, loop);
	exporter->endings[2] = feed < 0 ? evsignal_new(loop, SIGHUP, on_ending, loop)
					: event_new(loop, feed, EV_CLOSED, on_ending, loop);
	for (size_t i = 0; i < ARRAY_SIZE(exporter->endings); i++)
		if (!exporter->endings[i] || event_add(exporter->endings[i], NULL) < 0)
			return -ENOMEM;

	exporter->follower = evtimer_new(loop, on_follow, exporter);
	if (!exporter->follower || pk_loop_after(exporter->follower, 0) < 0)
		return -ENOMEM;
	if (exporter->listener < 0)
		return 0;
	exporter->server = pk_prometheus_serve(loop, exporter->listener, exporter->metrics);
	if (!exporter->server)
		return -ENOMEM;
	exporter->listener = -1;
	return 0;
}

static struct pk_worker *worker_at(struct exporter *exporter, size_t i)
{
	if (i < exporter->delivery_count)
		return &exporter->deliveries[i].worker;
	i -= exporter->delivery_count;
	return i < exporter->pusher_count ? &exporter->pushers[i].worker : NULL;
}

static int start(struct exporter *exporter, const struct pk_export_options *options,
		 struct pk_error *error)
{
	struct pk_worker *worker;
	int r = 0;

	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return pk_fail(error, -ELIBBAD, "libcurl cannot be started");
	if (exporter->listener >= 0 || exporter->pusher_count)
		r = pk_metrics_new(exporter->journal, exporter->cursors, options->feed,
				   exporter->settings.metrics_sandboxes, &exporter->metrics, error);
	if (r == 0 && make_loop(exporter, options->feed, options->once) < 0)
		r = pk_fail(error, -ENOMEM, "cannot make the exporter's event loop");

	for (size_t i = 0; r == 0 && i < exporter->delivery_count; i++) {
		exporter->deliveries[i].once = options->once;
		r = pk_delivery_open(&exporter->deliveries[i], exporter->journal, exporter->cursors,
				     error);
	}
	for (size_t i = 0; i < exporter->pusher_count; i++)
		exporter->pushers[i].metrics = exporter->metrics;

	for (size_t i = 0; r == 0 && (worker = worker_at(exporter, i)); i++) {
		worker->stop = exporter->stop;
		if (exporter->metrics)
			exporter->metrics->workers[exporter->metrics->worker_count++] = worker;
	}
	for (size_t i = 0; r == 0 && (worker = worker_at(exporter, i)); i++)
		r = pk_worker_start(worker, error);
	return r;
}

/* Each sink gets a last chance. Returns false if one is still stuck in it at the deadline. */
static bool finish(struct exporter *exporter, uint64_t deadline)
{
	struct pk_worker *worker;
	bool joined = true;

	eventfd_write(exporter->stop, 1);
	for (size_t i = 0; (worker = worker_at(exporter, i)); i++)
		joined &= pk_worker_join(worker, deadline);
	return joined;
}

static int run_once(struct exporter *exporter, struct pk_error *error)
{
	struct pk_worker *worker;

	while (exporter->metrics && pk_metrics_follow(exporter->metrics))
		;
	for (size_t i = 0; i < exporter->delivery_count; i++)
		pk_worker_join(&exporter->deliveries[i].worker, INT64_MAX);
	finish(exporter, INT64_MAX);
	for (size_t i = 0; (worker = worker_at(exporter, i)); i++)
		if (worker->down)
			return pk_fail(error, -EIO, "%s did not get everything", worker->name);
	return 0;
}

int pk_exporter_run(const struct pk_export_options *options, struct pk_error *error)
{
	__cleanup(exporter_freep) struct exporter *exporter = NULL;
	int r = prepare(options->settings, &exporter, error);

	if (!exporter)
		return r;
	r = open_places(exporter, options, error);
	if (r == 0)
		r = pk_privileges_drop(exporter->settings.user, exporter->journal,
				       exporter->cursors, error);
	if (r < 0)
		return r;

	exporter->state_dir = options->state_dir;
	locate_journal(exporter, exporter->journal_path);
	signal(SIGPIPE, SIG_IGN);
	r = start(exporter, options, error);
	if (r == 0 && options->once)
		return run_once(exporter, error);
	if (r == 0)
		event_base_dispatch(exporter->loop);
	if (exporter->misses > 1)
		r = pk_fail(error, -ESTALE,
			    "the journal was replaced, and only a new exporter can open it");

	/* A thread that is stuck still uses the exporter, and the libraries that exit() tears down.
	 */
	if (!finish(exporter, pk_clock_now() + LAST_ROUND))
		_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	return r;
}
