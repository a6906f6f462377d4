#include <sys/socket.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"

#define REPLY_MAX (64 << 20)
#define TIMEOUT_SECONDS 30

static int connect_to(const char *state_dir, struct pk_error *error)
{
	const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
	__autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	__autoclose int dir = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = pk_socket_address(dir, PK_CONTROL_SOCKET);

	if (fd >= 0 && dir >= 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0 &&
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return TAKE_FD(fd);

	if (errno == ENOENT || errno == ECONNREFUSED)
		return pk_fail(
			error, -ECONNREFUSED,
			"no daemon is running on %s: start 'picket daemon', or give --state-dir",
			state_dir);
	if (errno == EACCES)
		return pk_fail(error, -EACCES,
			       "only root may talk to the daemon: run picket with sudo");
	return pk_fail_errno(error, -errno, "cannot reach the daemon on %s", state_dir);
}

static int unwrap(const struct pk_buf *reply, bool exactly, struct pk_buf *result,
		  struct pk_error *error)
{
	const char *value = pk_text_after(pk_buf_str(reply), "{\"result\":");
	__cleanup(cJSON_Deletep) cJSON *failure = NULL;
	int code;

	/* Cut out as text, since cJSON would round large numbers. */
	if (value && strlen(value) > 2 && pk_streq(reply->data + reply->len - 2, "}\n")) {
		pk_buf_append(result, value, strlen(value) - 2);
		return result->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
	}
	failure = cJSON_Parse(pk_buf_str(reply));
	code = failure ? (int)MIN(pk_get_count(failure, "errno"), 4095) : ECONNRESET;
	return pk_fail(error, exactly && code ? -code : -EREMOTEIO, "%s",
		       cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(failure, "error"))
			       ?: "the daemon hung up");
}

static int ask(const char *state_dir, const char *command, const char *members, bool exactly,
	       struct pk_buf *result, struct pk_error *error)
{
	__autoclose int fd = connect_to(state_dir, error);
	__autobuf struct pk_buf request = {};
	__autobuf struct pk_buf reply = {};
	int r;

	if (fd < 0)
		return fd;
	pk_json_object(&request, NULL);
	pk_json_string(&request, "command", command);
	pk_json_raw(&request, NULL, members ?: "");
	pk_json_object_end(&request);
	pk_buf_putc(&request, '\n');
	if (request.len > PK_CONTROL_REQUEST_MAX)
		return pk_fail(error, -E2BIG, "a request may have at most %d bytes",
			       PK_CONTROL_REQUEST_MAX);

	/* A daemon that refuses us says why and hangs up, without reading. */
	send(fd, request.data, request.len, MSG_NOSIGNAL);
	r = pk_fs_read_fd(fd, REPLY_MAX, &reply);
	if (r == -EAGAIN)
		return pk_fail(error, -ETIMEDOUT, "the daemon did not answer in %d s",
			       TIMEOUT_SECONDS);
	if (r < 0 && r != -ECONNRESET)
		return pk_fail_errno(error, r, "cannot talk to the daemon");
	return unwrap(&reply, exactly, result, error);
}

int pk_control_ask(const char *state_dir, const char *command, const char *members,
		   struct pk_buf *result, struct pk_error *error)
{
	return ask(state_dir, command, members, false, result, error);
}

int pk_control_ask_exactly(const char *state_dir, const char *command, const char *members,
			   struct pk_buf *result, struct pk_error *error)
{
	return ask(state_dir, command, members, true, result, error);
}
