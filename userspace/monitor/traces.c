#include "monitor/traces.h"

#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/helper.h"
#include "base/text.h"
#include "gvisor/setup.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "monitor/registry.h"
#include "sandbox/trace.h"
#include "sensor/ring.h"

/* However many streams flood us, a turn of the loop takes so many notes, and they take turns. */
#define STREAMS_AT_ONCE 8
#define NOTES_AT_ONCE 8
#define RING_BATCH 256
/* The sender's cgroup, and those above it: under Kubernetes the sandbox may be the pod's. */
#define LEVELS 4
/* A kill needs a descriptor too. */
#define SPARE_FDS 256
#define PAUSE (100 * PK_MSEC)

struct stream {
	struct pk_traces *traces;
	uint64_t cgroups[LEVELS];
	uint64_t sandbox; /* the id of its cgroup, once it is attached */
	bool is_unclaimed_pod;
	int notes;
	int helper;
	struct event *death;
	struct stream *prev, *next;
};

struct pk_traces {
	struct pk_monitor *monitor;
	bool (*selects_late)(void *context);
	void *context;
	int program;
	int listener;
	int ready; /* an epoll of the streams' notes */
	struct event *arrival;
	struct event *pause; /* of that */
	struct event *reading;
	struct stream *streams;
	size_t count;
	struct pk_trace_note note;
};

static void free_stream(struct stream *stream)
{
	DL_DELETE(stream->traces->streams, stream);
	stream->traces->count--;
	event_freep(&stream->death);
	pk_closep(&stream->notes);
	if (stream->helper >= 0) {
		pidfd_send_signal(stream->helper, SIGKILL, NULL, 0);
		waitid(P_PIDFD, (id_t)stream->helper, &(siginfo_t){}, WEXITED);
	}
	pk_closep(&stream->helper);
	free(stream);
}

static void on_death(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *stream)
{
	free_stream(stream);
}

static struct pk_sandbox *sandbox_at(const struct pk_traces *traces, uint64_t cgroup_id)
{
	struct pk_entry *entry = pk_registry_find(traces->monitor, cgroup_id);

	return entry ? entry->sandbox : NULL;
}

/* From then on gVisor drops each point at once. */
static void end_stream(struct stream *stream)
{
	struct pk_sandbox *sandbox = sandbox_at(stream->traces, PK_TAKE(stream->sandbox, 0));

	if (sandbox)
		pk_trace_detach(sandbox);
	epoll_ctl(stream->traces->ready, EPOLL_CTL_DEL, stream->notes, NULL);
	pk_closep(&stream->notes);
	pidfd_send_signal(stream->helper, SIGKILL, NULL, 0);
	event_add(stream->death, NULL);
}

static void attach(struct stream *stream)
{
	for (size_t i = 0; i < LEVELS && !stream->sandbox && stream->notes >= 0; i++) {
		struct pk_sandbox *sandbox = sandbox_at(stream->traces, stream->cgroups[i]);

		if (sandbox) {
			stream->is_unclaimed_pod = false;
			stream->sandbox = pk_trace_attach(sandbox) == 0 ? stream->cgroups[i] : 0;
			return;
		}
	}
}

void pk_traces_offer(struct pk_monitor *monitor, struct pk_sandbox *sandbox)
{
	uint64_t cgroup_id = pk_sandbox_info(sandbox).cgroup_id;

	for (struct stream *stream = monitor->traces ? monitor->traces->streams : NULL; stream;
	     stream = stream->next) {
		/* One that was let go and is adopted again has missed a part. */
		if (stream->sandbox == cgroup_id)
			end_stream(stream);
		for (size_t i = 0; i < LEVELS; i++)
			if (stream->cgroups[i] == cgroup_id)
				attach(stream);
	}
}

/* A container that speaks and is no sandbox by then was not selected. */
static void read_notes(struct stream *stream)
{
	struct pk_traces *traces = stream->traces;

	for (size_t i = 0; i < NOTES_AT_ONCE; i++) {
		ssize_t size = recv(stream->notes, &traces->note, sizeof(traces->note),
				    MSG_DONTWAIT | MSG_TRUNC);
		struct pk_sandbox *sandbox;

		if (size < 0 && errno == EAGAIN)
			return;
		if (size > 0 && stream->is_unclaimed_pod && traces->selects_late(traces->context))
			continue;
		/* What the hooks saw before this act, such as the answer to a lookup, goes first.
		 */
		pk_ring_drain(traces->monitor->env.sensor, RING_BATCH);
		sandbox = sandbox_at(traces, stream->sandbox);
		if (size <= 0 || !sandbox || !pk_trace_take(sandbox, &traces->note, (size_t)size)) {
			end_stream(stream);
			return;
		}
	}
}

static void on_notes(evutil_socket_t fd, short what __maybe_unused, void *context __maybe_unused)
{
	struct epoll_event ready[STREAMS_AT_ONCE];
	int count = epoll_wait(fd, ready, STREAMS_AT_ONCE, 0);

	for (int i = 0; i < count; i++)
		read_notes(ready[i].data.ptr);
}

/*
 * The peer is `runsc create`, which has joined the container's cgroup to start the kernel there.
 * It stays until it has our answer to its greeting, and then hands the socket to that kernel.
 */
static int locate_peer(struct stream *stream, int connection)
{
	__autobuf struct pk_buf text = {}, path = {};
	socklen_t len = sizeof(struct ucred);
	__autoclose int file = -1;
	struct ucred peer;
	const char *own;
	int r;

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
		return -errno;
	if (peer.uid != 0)
		return -EPERM;
	file = pk_proc_open((uint32_t)peer.pid, "cgroup", O_RDONLY);
	r = file < 0 ? file : pk_fs_read_fd(file, 1 << 16, &text);
	own = pk_proc_field(pk_buf_str(&text), "0::");
	if (r < 0 || !own)
		return r ?: -ENOENT;
	pk_buf_printf(&path, "%s%.*s", stream->traces->monitor->env.cgroup_mount,
		      (int)strcspn(own, "\n"), own);
	stream->is_unclaimed_pod = strstr(pk_buf_str(&path), "kubepods");
	for (size_t i = 0; i < LEVELS && !path.failed; i++) {
		__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, path.data);

		if (cgroup < 0)
			return i ? 0 : cgroup;
		stream->cgroups[i] = pk_cgroup_id(cgroup);
		pk_buf_puts(&path, "/..");
	}
	return path.failed ? -ENOMEM : 0;
}

static int start_helper(struct stream *stream, int connection)
{
	static const char *const argv[] = {PK_HELPER_GVISOR, NULL};
	struct pk_traces *traces = stream->traces;
	__autoclose int theirs = -1;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	stream->notes = pair[0];
	theirs = pair[1];
	stream->helper =
		pk_helper_spawn(traces->program, argv, (const int[]){connection, theirs, -1}, 3);
	if (stream->helper < 0)
		return stream->helper;
	stream->death =
		event_new(traces->monitor->env.loop, stream->helper, EV_READ, on_death, stream);
	if (!stream->death)
		return -ENOMEM;
	return epoll_ctl(traces->ready, EPOLL_CTL_ADD, stream->notes,
			 &(struct epoll_event){.events = EPOLLIN, .data.ptr = stream}) < 0
		       ? -errno
		       : 0;
}

static int add_stream(struct pk_traces *traces, int connection)
{
	struct stream *stream;
	int r;

	if (traces->count == PK_SANDBOXES_MAX || connection >= getdtablesize() - SPARE_FDS)
		return -EMFILE;
	stream = malloc(sizeof(*stream));
	if (!stream)
		return -ENOMEM;
	*stream = (struct stream){.traces = traces, .notes = -1, .helper = -1};
	DL_APPEND(traces->streams, stream);
	traces->count++;
	r = locate_peer(stream, connection) ?: start_helper(stream, connection);
	if (r < 0)
		free_stream(stream);
	else
		attach(stream);
	return r;
}

/* Where we hang up, runsc does not make the container. */
static void on_arrival(evutil_socket_t fd, short what __maybe_unused, void *context)
{
	__autoclose int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
	int r = connection < 0 ? 0 : add_stream(context, connection);
	struct pk_traces *traces = context;

	/* It stays in the queue, and would wake us again at once. */
	if (connection < 0 && errno != EAGAIN && pk_loop_after(traces->pause, PAUSE) == 0)
		event_del(traces->arrival);
	if (r < 0)
		pk_log("cannot take the trace of a gVisor container: %s", strerror(-r));
}

static void on_paused(evutil_socket_t fd __maybe_unused, short what __maybe_unused, void *traces)
{
	event_add(((struct pk_traces *)traces)->arrival, NULL);
}

static int start_listening(struct pk_traces *traces)
{
	struct event_base *loop = traces->monitor->env.loop;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int dir = traces->monitor->config.state_dir;

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" PK_TRACE_SOCKET,
		 dir);
	unlinkat(dir, PK_TRACE_SOCKET, 0);
	traces->ready = epoll_create1(EPOLL_CLOEXEC);
	traces->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (traces->ready < 0 || traces->listener < 0 ||
	    bind(traces->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchmodat(dir, PK_TRACE_SOCKET, 0600, 0) < 0 || listen(traces->listener, SOMAXCONN) < 0)
		return -errno;
	traces->arrival =
		event_new(loop, traces->listener, EV_READ | EV_PERSIST, on_arrival, traces);
	traces->reading = event_new(loop, traces->ready, EV_READ | EV_PERSIST, on_notes, NULL);
	traces->pause = evtimer_new(loop, on_paused, traces);
	return !traces->pause || !traces->arrival || !traces->reading ||
			       event_add(traces->arrival, NULL) < 0 ||
			       event_add(traces->reading, NULL) < 0
		       ? -ENOMEM
		       : 0;
}

int pk_traces_open(struct pk_monitor *monitor, bool (*selects_late)(void *context), void *context,
		   struct pk_error *error)
{
	struct pk_traces *traces = monitor->traces = calloc(1, sizeof(*traces));
	int r;

	if (!traces)
		return pk_fail(error, -ENOMEM, "out of memory");
	traces->monitor = monitor;
	traces->selects_late = selects_late;
	traces->context = context;
	traces->listener = traces->ready = -1;
	traces->program = pk_helper_open(PK_HELPER_GVISOR, error);
	if (traces->program < 0) {
		pk_log("warning: no gVisor container that is set to be traced can start: %s",
		       error->text);
		return 0;
	}
	r = start_listening(traces);
	return r < 0 ? pk_fail_errno(error, r, "cannot make " PK_TRACE_SOCKET) : 0;
}

void pk_traces_close(struct pk_monitor *monitor)
{
	__autofree struct pk_traces *traces = TAKE_PTR(monitor->traces);
	struct stream *stream, *next;

	if (!traces)
		return;
	if (traces->listener >= 0)
		unlinkat(monitor->config.state_dir, PK_TRACE_SOCKET, 0);
	event_freep(&traces->arrival);
	event_freep(&traces->pause);
	event_freep(&traces->reading);
	/* They die side by side. */
	DL_FOREACH(traces->streams, stream)
		pidfd_send_signal(stream->helper, SIGKILL, NULL, 0);
	DL_FOREACH_SAFE(traces->streams, stream, next)
		free_stream(stream);
	pk_closep(&traces->program);
	pk_closep(&traces->listener);
	pk_closep(&traces->ready);
}
