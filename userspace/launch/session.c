#include "launch/session.h"

#include <sys/socket.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/json.h"

#define DAEMON_PATIENCE (30 * PK_SEC)

static void write_head(struct pk_buf *out, int status, const char *type, size_t length)
{
	pk_buf_printf(out, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: %s\r\n", status,
		      pk_api_status_text(status), type);
	if (length != SIZE_MAX)
		pk_buf_printf(out, "Content-Length: %zu\r\n", length);
}

int pk_answer_begin(int connection, int status, const char *type, size_t length)
{
	__autobuf struct pk_buf head = {};

	write_head(&head, status, type, length);
	pk_buf_puts(&head, "\r\n");
	return pk_fs_write_all(connection, head.data, head.len);
}

void pk_answer_json(int connection, int status, const struct pk_buf *json)
{
	if (json->failed)
		pk_answer_error(connection, -ENOMEM, "out of memory");
	else if (pk_answer_begin(connection, status, "application/json", json->len) == 0)
		pk_fs_write_all(connection, json->data, json->len);
}

/* It is short, and never waits: the listener sends some. */
void pk_answer_error(int connection, int error, const char *text)
{
	__autobuf struct pk_buf body = {};
	__autobuf struct pk_buf all = {};

	pk_json_object(&body, NULL);
	pk_json_string(&body, "error", text);
	pk_json_object_end(&body);
	write_head(&all, pk_api_status_of(error), "application/json", body.len);
	pk_buf_printf(&all, "%s\r\n%s", error == -EUSERS ? "Retry-After: 1\r\n" : "",
		      pk_buf_str(&body));
	send(connection, all.data, all.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	shutdown(connection, SHUT_WR);
}

int pk_session_ask(struct pk_session *session, const char *command, const char *members,
		   struct pk_buf *result, struct pk_error *error)
{
	uint64_t began = pk_clock_now();
	__autobuf struct pk_buf all = {};

	pk_json_uint(&all, "as", session->peer.user.uid);
	pk_json_string(&all, "name", session->request.name);
	pk_json_raw(&all, NULL, members ?: "");
	for (;;) {
		int r = pk_control_ask_exactly(session->state_dir, command, pk_buf_str(&all),
					       result, error);
		uint64_t waited = pk_clock_now() - began;

		session->was_cut_off |= r == -ECONNRESET;
		if (r != -EAGAIN && r != -ECONNREFUSED && r != -ECONNRESET)
			return r;
		if (waited > DAEMON_PATIENCE)
			return -EAGAIN;
		usleep((useconds_t)(MIN(MAX(waited / 4, PK_MSEC), 100 * PK_MSEC) / PK_USEC));
	}
}

int pk_session_ask_json(struct pk_session *session, const char *command, const char *members,
			cJSON **result, struct pk_error *error)
{
	__autobuf struct pk_buf text = {};
	int r = pk_session_ask(session, command, members, &text, error);

	if (r < 0)
		return r;
	*result = cJSON_Parse(pk_buf_str(&text));
	return *result ? 0 : pk_fail(error, -ENOMEM, "out of memory");
}
