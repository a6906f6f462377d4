#include "daemon/feeds.h"

#include "base/fs.h"
#include "base/helper.h"
#include "base/text.h"
#include "base/units.h"
#include "feed/guest_dir.h"
#include "feed/line.h"
#include "feed/store.h"
#include "feed/writer.h"
#include "host/cgroup.h"
#include "sandbox/sandbox.h"

/* Each feed's number is the id of its sandbox's cgroup. */
struct pk_feeds {
	int parent;
	int guest;
	struct pk_buf guest_path;
	struct pk_buf parent_path;
	struct pk_feed_writer *writer; /* NULL if the feeds could not be set up */
	int failure;		       /* and why not */
	struct pk_buf inherited; /* the numbers that an earlier daemon left, until the first tick */
};

static void on_trouble(void *context, const char *text)
{
	pk_sandbox_gap(((struct pk_daemon *)context)->env, NULL, 0, text);
}

static void list_inherited(struct pk_feeds *feeds)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(feeds->parent, ".");
	struct dirent *entry;
	uint64_t number;

	while (listing && (entry = pk_fs_next(listing)))
		if (pk_units_parse_count(entry->d_name, UINT64_MAX, &number) == 0)
			pk_buf_append(&feeds->inherited, &number, sizeof(number));
}

static int set_up(struct pk_daemon *daemon, struct pk_feeds *feeds)
{
	__autoclose int place = -1;

	if (mkdirat(daemon->state.dir, PK_FEEDS_DIR, 0700) < 0 && errno != EEXIST)
		return -errno;
	feeds->parent =
		openat(daemon->state.dir, PK_FEEDS_DIR, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (feeds->parent < 0)
		return -errno;
	feeds->guest = pk_feed_store_directory(daemon->state.dir, PK_GUEST_DIR);
	place = feeds->guest < 0 ? feeds->guest
				 : pk_feed_store_directory(feeds->guest, PK_GUEST_FEED);
	if (place < 0)
		return place;
	list_inherited(feeds);
	return pk_feed_writer_new(&(struct pk_feed_writer_config){.loop = daemon->env->loop,
								  .workers = daemon->env->workers,
								  .parent = feeds->parent,
								  .guest = feeds->guest,
								  .on_trouble = on_trouble,
								  .context = daemon},
				  &feeds->writer);
}

/* A full disk is no reason not to enforce. */
int pk_feeds_open(struct pk_daemon *daemon, struct pk_error *error)
{
	struct pk_feeds *feeds = daemon->feeds = calloc(1, sizeof(*feeds));
	struct pk_error warning;
	char program[PATH_MAX];

	if (!feeds)
		return pk_fail(error, -ENOMEM, "out of memory");
	feeds->parent = feeds->guest = -1;
	pk_buf_printf(&feeds->guest_path, "%s/" PK_GUEST_DIR, daemon->config->state_dir);
	pk_buf_printf(&feeds->parent_path, "%s/" PK_FEEDS_DIR, daemon->config->state_dir);
	feeds->failure = set_up(daemon, feeds);
	if (feeds->failure < 0)
		pk_log("warning: sandboxes get no feeds of their denials: %s: %s",
		       pk_buf_str(&feeds->parent_path), strerror(-feeds->failure));
	else if (pk_helper_find(PK_HELPER_GUEST, program, &warning) < 0 ||
		 pk_guest_dir_install(feeds->guest, program, &warning) < 0)
		pk_log("warning: containers may lack 'picket why': %s", warning.text);
	return 0;
}

void pk_feeds_free(struct pk_feeds *feeds)
{
	if (!feeds)
		return;
	pk_feed_writer_free(feeds->writer);
	pk_closep(&feeds->parent);
	pk_closep(&feeds->guest);
	pk_buf_release(&feeds->guest_path);
	pk_buf_release(&feeds->parent_path);
	pk_buf_release(&feeds->inherited);
	free(feeds);
}

static bool has_feed(const struct pk_feeds *feeds, uint64_t number)
{
	const uint64_t *inherited = (const uint64_t *)feeds->inherited.data;

	if (!feeds->writer)
		return false;
	for (size_t i = 0; i < feeds->inherited.len / sizeof(*inherited); i++)
		if (inherited[i] == number)
			return true;
	return pk_feed_writer_has(feeds->writer, number);
}

static int keep(struct pk_feeds *feeds, const struct pk_sandbox *sandbox)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);

	return pk_feed_writer_keep(feeds->writer, info.cgroup_id, info.id);
}

int pk_feeds_give(struct pk_daemon *daemon, struct pk_sandbox *sandbox, struct pk_buf *name)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct pk_feeds *feeds = daemon->feeds;
	char text[PK_FEED_NAME_TEXT];
	__autoclose int dir = -1;

	if (!feeds->writer)
		return feeds->failure;
	pk_feed_writer_name(feeds->writer, info.cgroup_id, text);
	if (!pk_feed_writer_has(feeds->writer, info.cgroup_id)) {
		dir = pk_feed_store_open(feeds->parent, text, info.id);
		if (dir < 0)
			return dir;
	}
	pk_buf_puts(name, text);
	return keep(feeds, sandbox);
}

struct offer {
	struct pk_job job;
	struct pk_daemon *daemon;
	uint64_t number;
	char name[PK_FEED_NAME_TEXT];
	char id[PK_FEED_ID_TEXT];
	int cgroup;
	uint32_t pid;
	void (*done)(void *daemon, uint64_t ticket);
	uint64_t ticket;
	bool made; /* it has the mount, and so now has a directory */
	int result;
};

/* A few are enough: one whose namespace is not the container's own is rare. */
#define PROCESSES_TRIED 8

static int find_view(const struct offer *offer, const char *guest, struct pk_guest_view *view)
{
	__autobuf struct pk_buf pids = {};

	if (offer->pid)
		pk_buf_append(&pids, &offer->pid, sizeof(offer->pid));
	else
		pk_cgroup_processes(offer->cgroup, &pids);
	for (size_t i = 0; i < MIN(pk_pids_count(&pids), PROCESSES_TRIED); i++) {
		/* Asked afterwards, as the pid may have passed to another container. */
		if (pk_guest_view_open(pk_pids_at(&pids, i), guest, view) == 0 &&
		    pk_cgroup_holds(offer->cgroup, pk_pids_at(&pids, i)))
			return 0;
		pk_guest_view_close(view);
	}
	return -ENOENT;
}

static void mount_feed(struct pk_job *job)
{
	__cleanup(pk_guest_view_close) struct pk_guest_view view = {-1, -1};
	struct offer *offer = (struct offer *)job;
	const struct pk_feeds *feeds = offer->daemon->feeds;
	const char *guest = pk_buf_str(&feeds->guest_path);
	__autoclose int parent = -1;
	__autoclose int dir = -1;

	if (find_view(offer, guest, &view) < 0)
		return;
	parent = open(pk_buf_str(&feeds->parent_path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	dir = parent < 0 ? -errno : pk_feed_store_open(parent, offer->name, offer->id);
	offer->made = true;
	offer->result = dir < 0 ? dir : pk_guest_view_mount(&view, guest, dir);
}

static void work(struct pk_job *job)
{
	struct offer *offer = (struct offer *)job;
	int r = pk_workers_call_apart(mount_feed, job, offer->cgroup);

	offer->result = r ?: offer->result;
	pk_closep(&offer->cgroup);
}

static void conclude(struct offer *offer, int result)
{
	struct pk_daemon *daemon = offer->daemon;
	struct pk_sandbox *sandbox = pk_monitor_find(daemon->monitor, offer->number);
	struct pk_error gap;

	if (sandbox && result < 0) {
		pk_fail_errno(&gap, result, "cannot mount the container's feed of denials");
		pk_sandbox_gap(daemon->env, sandbox, 0, gap.text);
	}
	if (offer->done && !daemon->stopping)
		offer->done(daemon, offer->ticket);
}

static void on_late(struct pk_job *job)
{
	conclude((struct offer *)job, -ETIMEDOUT);
}

static void on_done(struct pk_job *job)
{
	__autofree struct offer *offer = (struct offer *)job;
	struct pk_sandbox *sandbox = pk_monitor_find(offer->daemon->monitor, offer->number);
	struct pk_feeds *feeds = offer->daemon->feeds;

	if (offer->made && sandbox)
		offer->result = keep(feeds, sandbox) ?: offer->result;
	else if (offer->made)
		pk_feed_writer_remove(feeds->writer, offer->number);
	if (!job->is_late)
		conclude(offer, offer->result);
}

void pk_feeds_offer(struct pk_daemon *daemon, struct pk_sandbox *sandbox, uint32_t pid,
		    void (*done)(void *daemon, uint64_t ticket), uint64_t ticket)
{
	static const struct pk_job_type type = {work, on_done, on_late, .deadline = 2 * PK_SEC};
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct offer wanted = {.daemon = daemon,
			       .number = info.cgroup_id,
			       .pid = pid,
			       .done = done,
			       .ticket = ticket};
	struct pk_feeds *feeds = daemon->feeds;
	__autofree struct offer *offer = NULL;

	if (!feeds->writer || info.cgroup < 0) {
		conclude(&wanted, 0);
		return;
	}
	pk_feed_writer_name(feeds->writer, info.cgroup_id, wanted.name);
	pk_text_copy(wanted.id, sizeof(wanted.id), info.id);
	offer = malloc(sizeof(*offer));
	wanted.cgroup = offer ? fcntl(info.cgroup, F_DUPFD_CLOEXEC, 0) : -1;
	if (wanted.cgroup < 0) {
		conclude(&wanted, -errno);
		return;
	}
	*offer = wanted;
	pk_workers_submit(daemon->env->workers, &TAKE_PTR(offer)->job, &type);
}

void pk_feeds_on_denial(void *context, struct pk_sandbox *sandbox, const struct pk_event *event,
			const char *entry)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct pk_daemon *daemon = context;
	__autobuf struct pk_buf line = {};

	if (daemon->env->rereading || !has_feed(daemon->feeds, info.cgroup_id) ||
	    keep(daemon->feeds, sandbox) < 0)
		return;
	pk_feed_line(info.policy, event, entry, &line);
	pk_feed_writer_add(daemon->feeds->writer, info.cgroup_id, &line);
}

/* By now each sandbox of the earlier daemon's has been taken up, or has gone. */
static void settle_inherited(struct pk_daemon *daemon)
{
	__autobuf struct pk_buf numbers = PK_TAKE(daemon->feeds->inherited, (struct pk_buf){});

	for (size_t at = 0; at < numbers.len; at += sizeof(uint64_t)) {
		uint64_t number = *(uint64_t *)(numbers.data + at);
		struct pk_sandbox *sandbox = pk_monitor_find(daemon->monitor, number);

		if (sandbox)
			keep(daemon->feeds, sandbox);
		else
			pk_feed_writer_remove(daemon->feeds->writer, number);
	}
}

void pk_feeds_on_caught_up(void *context)
{
	struct pk_daemon *daemon = context;

	if (!daemon->feeds->writer)
		return;
	settle_inherited(daemon);
	pk_feed_writer_caught_up(daemon->feeds->writer, daemon->env->busy_at);
}

void pk_feeds_on_release(void *context, struct pk_sandbox *sandbox)
{
	struct pk_feeds *feeds = ((struct pk_daemon *)context)->feeds;
	uint64_t number = pk_sandbox_info(sandbox).cgroup_id;

	if (feeds && has_feed(feeds, number))
		pk_feed_writer_remove(feeds->writer, number);
}
