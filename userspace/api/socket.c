#include "api/socket.h"

#include <event2/http.h>
#include <grp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/units.h"
#include "journal/record.h"

#define HEAD_MAX 1024
#define BODY_MAX (1U << 30)
#define FDS_MAX 4
#define RATE_PATIENCE (30 * PK_SEC)

int pk_api_find_group(const char *name, gid_t *group, struct pk_error *error)
{
	const struct group *entry = name ? getgrnam(name) : NULL;
	uint64_t number = PK_NO_GROUP;

	if (name && !entry && pk_units_parse_count(name, UINT32_MAX - 1, &number) < 0)
		return pk_fail(error, -ENOENT, "there is no group '%s'", name);
	*group = entry ? entry->gr_gid : (gid_t)number;
	return 0;
}

int pk_api_listen(int state_dir, struct pk_error *error)
{
	__autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = pk_socket_address(state_dir, PK_API_SOCKET_FILE);

	mkdirat(state_dir, PK_API_DIR, 0755);
	unlinkat(state_dir, PK_API_SOCKET_FILE, 0);
	if (fd < 0 || fchmodat(state_dir, PK_API_DIR, 0755, 0) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchmodat(state_dir, PK_API_SOCKET_FILE, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    (symlinkat(PK_API_SOCKET_FILE, state_dir, PK_API_SOCKET) < 0 && errno != EEXIST))
		return pk_fail_errno(error, -errno, "cannot make " PK_API_SOCKET);
	return TAKE_FD(fd);
}

static int connect_to(const char *state_dir, struct pk_error *error)
{
	__autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	__autoclose int dir = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = pk_socket_address(dir, PK_API_SOCKET);

	if (fd >= 0 && dir >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return TAKE_FD(fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return pk_fail(
			error, -ECONNREFUSED,
			"no daemon is running on %s: start 'picket daemon', or give --state-dir",
			state_dir);
	if (errno == EACCES && getenv("PICKET_CALL"))
		return pk_fail(error, -EPERM,
			       "permission denied: a process in a sandbox may not use the daemon");
	return pk_fail_errno(error, -errno, "cannot reach the daemon on %s", state_dir);
}

/* A server that refuses us says why and hangs up, without reading. */
static void send_all(int fd, const struct pk_buf *text, const struct pk_api_question *question)
{
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(FDS_MAX * sizeof(int))];
	} control = {};
	size_t size = MIN(question->fd_count, FDS_MAX) * sizeof(int);
	struct iovec part = {text->data, text->len};
	struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
	ssize_t sent;

	if (size) {
		control.head = (struct cmsghdr){.cmsg_len = CMSG_LEN(size),
						.cmsg_level = SOL_SOCKET,
						.cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(&control.head), question->fds, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}
	while (part.iov_len && (sent = sendmsg(fd, &message, MSG_NOSIGNAL)) > 0) {
		part = (struct iovec){(char *)part.iov_base + sent, part.iov_len - (size_t)sent};
		message.msg_controllen = 0;
	}
}

int pk_api_send(const char *state_dir, const struct pk_api_question *question,
		struct pk_error *error)
{
	__autofree char *name = question->name ? evhttp_uriencode(question->name, -1, false) : NULL;
	const char *members = question->members ?: "";
	__autobuf struct pk_buf text = {};
	int fd;

	if (question->name && !*question->name)
		return pk_fail(error, -EINVAL, "a sandbox's name cannot be empty");
	pk_buf_printf(&text,
		      "%s %s%s%s HTTP/1.1\r\nHost: picket\r\nContent-Type: application/json\r\n"
		      "Content-Length: %zu\r\n\r\n{%s}",
		      question->method, name ? "/v1/sandboxes/" : "", name ?: "",
		      question->rest ?: "", strlen(members) + 2, members);
	if (text.failed || !name != !question->name)
		return pk_fail(error, -ENOMEM, "out of memory");
	fd = connect_to(state_dir, error);
	if (fd >= 0)
		send_all(fd, &text, question);
	return fd;
}

/* A byte at a time, so that the body is left for whoever wants to read it. */
static int read_head(int connection, char head[HEAD_MAX])
{
	for (size_t len = 0; len < HEAD_MAX - 1 && read(connection, head + len, 1) == 1;) {
		head[++len] = '\0';
		if (len > 4 && pk_streq(head + len - 4, "\r\n\r\n"))
			return (int)strtol(pk_text_after(head, "HTTP/1.1 ") ?: "", NULL, 10);
	}
	return 0;
}

int pk_api_receive(int connection, struct pk_buf *body, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *failure = NULL;
	__autobuf struct pk_buf text = {};
	const char *length;
	char head[HEAD_MAX];
	int status = read_head(connection, head);
	int r = pk_api_error_of(status);

	if (!status)
		return pk_fail(error, -ECONNRESET, "the daemon hung up");
	if (r == 0 && !body)
		return 0;
	pk_fs_read_fd(connection, BODY_MAX, r == 0 ? body : &text);
	length = strstr(head, "Content-Length: ");
	if (r == 0 && length && strtoull(strchr(length, ' '), NULL, 10) != body->len)
		return pk_fail(error, -ECONNRESET, "the daemon's answer was cut off");
	if (r == 0)
		return 0;
	failure = cJSON_Parse(pk_buf_str(&text));
	return pk_fail(error, strstr(head, "Retry-After") ? -EUSERS : r, "%s",
		       pk_get_text(failure, "error"));
}

int pk_api_ask(const char *state_dir, const struct pk_api_question *question, struct pk_buf *body,
	       struct pk_error *error)
{
	for (uint64_t deadline = pk_clock_now() + RATE_PATIENCE;; usleep(100000)) {
		__autoclose int connection = pk_api_send(state_dir, question, error);
		int r = connection < 0 ? connection : pk_api_receive(connection, body, error);

		if (r != -EUSERS || pk_clock_now() > deadline)
			return r;
	}
}
