#include "daemon/configmaps.h"

#include <limits.h>

#include "base/text.h"
#include "base/workers.h"
#include "daemon/reload.h"

/* A kubelet writes each version to a new directory, and then points this link at it. */
#define LINK "..data"
/* Not inotify, whose instances a node's pods often use up. */
#define PERIOD PK_SEC

struct pk_configmaps {
	struct pk_job job;
	struct pk_daemon *daemon; /* NULL once it has left, for a job that is still out */
	struct event *timer;	  /* while it is not pending, the job is out */
	struct pk_buf links[2];
	struct pk_buf loaded, seen; /* the links' targets */
};

static void free_configmaps(struct pk_configmaps *maps)
{
	for (size_t i = 0; i < ARRAY_SIZE(maps->links); i++)
		pk_buf_release(&maps->links[i]);
	pk_buf_release(&maps->loaded);
	pk_buf_release(&maps->seen);
	event_freep(&maps->timer);
	free(maps);
}

static void read_links(struct pk_job *job)
{
	struct pk_configmaps *maps = (struct pk_configmaps *)job;

	pk_buf_reset(&maps->seen);
	for (size_t i = 0; i < ARRAY_SIZE(maps->links); i++) {
		char target[NAME_MAX + 1] = "";

		if (readlink(pk_buf_str(&maps->links[i]), target, NAME_MAX) > 0)
			pk_buf_printf(&maps->seen, "%s/", target);
	}
}

/* The first look reloads too: a standby read its files long before it came to run. */
static void on_read(struct pk_job *job)
{
	struct pk_configmaps *maps = (struct pk_configmaps *)job;

	if (!maps->daemon) {
		free_configmaps(maps);
		return;
	}
	if (!maps->seen.failed && !pk_streq(pk_buf_str(&maps->seen), pk_buf_str(&maps->loaded))) {
		maps->seen = PK_TAKE(maps->loaded, maps->seen);
		pk_reload(maps->daemon, 0);
	}
	if (pk_loop_after(maps->timer, PERIOD) < 0) {
		pk_log("warning: out of memory, so a changed ConfigMap now takes 'picket reload'");
		free_configmaps(TAKE_PTR(maps->daemon->configmaps));
	}
}

static void look(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *context)
{
	static const struct pk_job_type type = {
		.work = read_links, .done = on_read, .routine = true};
	struct pk_configmaps *maps = context;

	pk_workers_submit(maps->daemon->env->workers, &maps->job, &type);
}

int pk_configmaps_follow(struct pk_daemon *daemon, struct pk_error *error)
{
	const char *file = daemon->config->file, *dir = daemon->config->policy_dir;
	struct pk_configmaps *maps = calloc(1, sizeof(*maps));
	bool failed;

	if (!maps)
		return pk_fail(error, -ENOMEM, "out of memory");
	maps->daemon = daemon;
	if (file)
		pk_buf_printf(&maps->links[0], "%.*s" LINK, (int)(pk_text_basename(file) - file),
			      file);
	if (dir)
		pk_buf_printf(&maps->links[1], "%s/" LINK, dir);
	read_links(&maps->job);
	maps->timer = evtimer_new(daemon->env->loop, look, maps);
	failed = maps->links[0].failed || maps->links[1].failed || maps->seen.failed ||
		 !maps->timer || pk_loop_after(maps->timer, 0) < 0;
	if (failed || !maps->seen.len)
		free_configmaps(maps);
	else
		daemon->configmaps = maps;
	return failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}

void pk_configmaps_leave(struct pk_daemon *daemon)
{
	struct pk_configmaps *maps = TAKE_PTR(daemon->configmaps);

	if (!maps)
		return;
	if (evtimer_pending(maps->timer, NULL)) {
		free_configmaps(maps);
		return;
	}
	maps->daemon = NULL;
	event_free(TAKE_PTR(maps->timer));
}
