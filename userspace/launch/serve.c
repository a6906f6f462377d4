#include "launch/serve.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "api/http.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "launch/operations.h"

#define PARSER_MEMORY (1UL << 30)
#define PARSED_MAX (8 * PK_API_BODY_MAX)
#define ANSWER_SECONDS 60

/* They come with the first byte, which stays for the parser. */
static int take_descriptors(struct pk_session *session, struct pk_error *error)
{
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(sizeof(session->fds))];
	} control = {};
	char byte;
	struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	size_t size;

	if (poll(&(struct pollfd){.fd = session->connection, .events = POLLIN}, 1,
		 PK_API_SEND_SECONDS * 1000) <= 0)
		return pk_fail(error, -ETIME, "no request came within %d s", PK_API_SEND_SECONDS);
	if (recvmsg(session->connection, &message, MSG_PEEK | MSG_CMSG_CLOEXEC) <= 0 ||
	    !message.msg_controllen || control.head.cmsg_type != SCM_RIGHTS)
		return 0;
	size = control.head.cmsg_len - CMSG_LEN(0);
	if (message.msg_flags & MSG_CTRUNC || size < 3 * sizeof(int))
		return pk_fail(error, -EINVAL, "a call takes three descriptors, or four");
	memcpy(session->fds, CMSG_DATA(&control.head), size);
	return 0;
}

/* It keeps the connection and its way back to us, and has no files, no processes and no rights. */
static int confine(const struct pk_session *session, int result)
{
	__autobuf struct pk_buf jail = {};

	pk_buf_printf(&jail, "%s/" PK_API_DIR "/empty", session->state_dir);
	mkdir(pk_buf_str(&jail), 0555);
	if (dup2(session->connection, STDIN_FILENO) < 0 || dup2(result, STDOUT_FILENO) < 0 ||
	    close_range(STDERR_FILENO, ~0U, 0) < 0 || chroot(pk_buf_str(&jail)) < 0 ||
	    chdir("/") < 0 ||
	    setrlimit(RLIMIT_AS, &(struct rlimit){PARSER_MEMORY, PARSER_MEMORY}) < 0 ||
	    setrlimit(RLIMIT_NPROC, &(struct rlimit){}) < 0)
		return -errno;
	return pk_user_become(&PK_NO_RIGHTS);
}

static _Noreturn void parse(const struct pk_session *session, int result)
{
	struct pk_api_request request = {};
	struct pk_buf out = {};
	struct pk_error error;
	int r = confine(session, result);

	prctl(PR_SET_NAME, "pk-parser");
	if (r < 0)
		r = pk_fail(&error, -EIO, "cannot confine the parser: %s", strerror(-r));
	r = r ?: pk_http_read(STDIN_FILENO, &request, &error);
	pk_api_request_encode(&request, r, &error, &out);
	_exit(pk_fs_write_all(STDOUT_FILENO, out.data, out.len) < 0);
}

static int read_request(struct pk_session *session, struct pk_buf *parsed, struct pk_error *error)
{
	const struct timeval patience = {.tv_sec = 2 * PK_API_SEND_SECONDS};
	__autoclose int ours = -1;
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return pk_fail_errno(error, -errno, "cannot start the parser");
	ours = pair[0];
	pid = fork();
	if (pid == 0)
		parse(session, pair[1]);
	close(pair[1]);
	if (pid < 0)
		return pk_fail(error, -EIO, "cannot start the parser");
	setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	pk_fs_read_fd(ours, PARSED_MAX, parsed);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return pk_api_request_decode(parsed->data, parsed->len, &session->request, error);
}

/* The daemon looks at the socket itself, which is in the cgroup of whoever connected. */
static int admit(struct pk_session *session, struct pk_error *error)
{
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf result = {};

	pk_json_int(&members, "pid", getpid());
	pk_json_int(&members, "fd", session->connection);
	return pk_session_ask(session, "admit", pk_buf_str(&members), &result, error);
}

/* Some clients read no answer unless they could send their whole request. */
static void let_finish(int connection)
{
	uint64_t deadline = pk_clock_now() + PK_SEC;
	char bytes[64 << 10];

	while (pk_clock_now() < deadline &&
	       poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, 1000) > 0 &&
	       read(connection, bytes, sizeof(bytes)) > 0)
		;
}

void pk_serve(struct pk_session *session)
{
	const struct timeval patience = {.tv_sec = ANSWER_SECONDS};
	__autobuf struct pk_buf parsed = {};
	struct pk_error error;
	int r;

	for (size_t i = 0; i < PK_SESSION_FDS; i++)
		session->fds[i] = -1;
	setsockopt(session->connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	r = admit(session, &error) ?: take_descriptors(session, &error);
	r = r ?: read_request(session, &parsed, &error);
	session->was_cut_off = false;
	r = r ?: pk_operations_carry_out(session, &error);
	if (r < 0 && !session->has_answered) {
		pk_answer_error(session->connection, r, error.text);
		let_finish(session->connection);
	}
	pk_api_request_release(&session->request);
}
