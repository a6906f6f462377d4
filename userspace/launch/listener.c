#include "launch/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "api/socket.h"
#include "base/clock.h"
#include "base/hash.h"
#include "launch/serve.h"
#include "run/child.h"

/* For each user. */
#define SESSIONS_MAX 1024
#define REQUESTS_PER_SECOND 1000
/* A client that is refused before it has sent its request must still be able to send it. */
#define REFUSED_KEPT 64
#define REFUSED_MS 1000

struct user {
	uid_t uid;
	unsigned int sessions;
	uint64_t paid_until; /* each request moves this on by its share of a second */
	UT_hash_handle hh;
};

struct child {
	pid_t pid;
	struct user *user;
	UT_hash_handle hh;
};

struct listener {
	const char *state_dir;
	gid_t group;
	struct user *users; /* only root and members, so an administrator bounds them */
	struct child *children;
	int refused[REFUSED_KEPT];
	size_t refusals; /* since those were last closed */
};

static void close_refused(struct listener *listener)
{
	for (size_t i = 0; i < MIN(listener->refusals, REFUSED_KEPT); i++)
		close(listener->refused[i]);
	listener->refusals = 0;
}

static void release(struct listener *listener)
{
	close_refused(listener);
	PK_HASH_DESTROY(hh, listener->children, free);
	PK_HASH_DESTROY(hh, listener->users, free);
}

static struct user *user_of(struct listener *listener, uid_t uid)
{
	__autofree struct user *new = NULL;
	struct user *user;

	HASH_FIND(hh, listener->users, &uid, sizeof(uid), user);
	new = user ? NULL : calloc(1, sizeof(*new));
	if (!new)
		return user;
	new->uid = uid;
	HASH_ADD(hh, listener->users, uid, sizeof(uid), new);
	return PK_HASH_ADDED(new->hh) ? TAKE_PTR(new) : NULL;
}

static int admit(struct listener *listener, const struct pk_peer_process *peer,
		 struct user **result, struct pk_error *error)
{
	uint64_t now = pk_clock_now();
	struct user *user;

	if (peer->user.uid && listener->group == PK_NO_GROUP)
		return pk_fail(error, -EPERM,
			       "permission denied: only root may use this daemon, as it has no "
			       "--group; run picket with sudo");
	if (peer->user.uid && !pk_peer_is_in_group(peer, listener->group))
		return pk_fail(
			error, -EPERM,
			"permission denied: only root and the members of group %u may use this "
			"daemon",
			listener->group);
	user = *result = user_of(listener, peer->user.uid);
	if (!user)
		return pk_fail(error, -ENOMEM, "out of memory");
	if (user->sessions >= SESSIONS_MAX)
		return pk_fail(error, -EUSERS, "one user may have at most %d requests under way",
			       SESSIONS_MAX);
	if (user->paid_until > now + PK_SEC)
		return pk_fail(error, -EUSERS, "one user may make at most %d requests a second",
			       REQUESTS_PER_SECOND);
	user->paid_until = MAX(user->paid_until, now) + PK_SEC / REQUESTS_PER_SECOND;
	return 0;
}

static _Noreturn void serve(struct pk_session *session)
{
	/* A session outlives us, and must not keep the socket open for nobody to accept. */
	session->connection = dup3(session->connection, STDERR_FILENO + 1, O_CLOEXEC);
	close_range(STDERR_FILENO + 2, ~0U, 0);
	setsid();
	pk_serve(session);
	_exit(0);
}

static int start_session(struct listener *listener, int connection, struct pk_error *error)
{
	struct pk_session session = {.state_dir = listener->state_dir, .connection = connection};
	__autofree struct child *child = calloc(1, sizeof(*child));
	int r;

	if (!child)
		return pk_fail(error, -ENOMEM, "out of memory");
	r = pk_peer_identify(connection, &session.peer);
	r = r < 0 ? pk_fail_errno(error, r, "cannot tell who is asking")
		  : admit(listener, &session.peer, &child->user, error);
	if (r == 0)
		child->pid = fork();
	if (r == 0 && child->pid == 0)
		serve(&session);
	pk_peer_release(&session.peer);
	if (r != 0 || !child->user)
		return r;
	if (child->pid < 0)
		return pk_fail(error, -EUSERS, "cannot start a process for the request");
	HASH_ADD(hh, listener->children, pid, sizeof(child->pid), child);
	if (PK_HASH_ADDED(child->hh))
		TAKE_PTR(child)->user->sessions++;
	return 0;
}

static bool accept_one(struct listener *listener, int socket)
{
	__autoclose int connection = accept4(socket, NULL, NULL, SOCK_CLOEXEC);
	struct pk_error error;
	int r = connection < 0 ? 0 : start_session(listener, connection, &error);

	if (r == 0)
		return connection >= 0;
	pk_answer_error(connection, r, error.text);
	if (listener->refusals >= REFUSED_KEPT)
		close(listener->refused[listener->refusals % REFUSED_KEPT]);
	listener->refused[listener->refusals++ % REFUSED_KEPT] = TAKE_FD(connection);
	return true;
}

static void reap(struct listener *listener)
{
	struct child *child;
	pid_t pid;

	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0) {
		HASH_FIND(hh, listener->children, &pid, sizeof(pid), child);
		if (!child)
			continue;
		child->user->sessions--;
		HASH_DEL(listener->children, child);
		free(child);
	}
}

int pk_listener_run(const char *state_dir, gid_t group, int socket, int lifeline,
		    struct pk_error *error)
{
	__cleanup(release) struct listener listener = {.state_dir = state_dir, .group = group};
	struct signalfd_siginfo signal = {.ssi_signo = SIGCHLD};
	__autoclose int signals = pk_child_take_signals(&(struct pk_signals){});
	struct pollfd fds[] = {{socket, POLLIN, 0}, {signals, POLLIN, 0}, {lifeline, POLLIN, 0}};

	if (signals < 0)
		return pk_fail_errno(error, signals, "cannot catch signals");
	while (!fds[2].revents && signal.ssi_signo != SIGTERM && signal.ssi_signo != SIGINT) {
		if (poll(fds, ARRAY_SIZE(fds), listener.refusals ? REFUSED_MS : -1) == 0)
			close_refused(&listener);
		if (fds[1].revents && read(signals, &signal, sizeof(signal)) > 0)
			reap(&listener);
		if (fds[0].revents)
			accept_one(&listener, socket);
	}
	/* A daemon that lives has the socket too, for our successor. */
	if (lifeline >= 0 && !fds[2].revents)
		return 0;
	/* From here a client is refused, and knows that it may try again. None is left in between.
	 */
	shutdown(socket, SHUT_RD);
	while (accept_one(&listener, socket))
		;
	return 0;
}
