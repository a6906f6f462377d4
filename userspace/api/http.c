/*
 * The library gets its bytes through a socket of ours. So whatever it would say to a request that
 * is not HTTP becomes one of our errors, and it cannot shut the connection down.
 */
#include "api/http.h"

#include <microhttpd.h>
#include <poll.h>
#include <sys/socket.h>

#include "api/parse.h"
#include "base/clock.h"
#include "base/text.h"

#define HEAD_MAX (32 << 10)
/* Chunks have their own heads, which a client may make as long as it likes. */
#define WIRE_MAX (2 * PK_API_BODY_MAX)

struct reading {
	struct pk_api_request *request;
	struct pk_error *error;
	struct pk_buf target, body;
	bool has_head, is_done;
	int result;
};

static enum MHD_Result conclude(struct reading *reading, int result)
{
	reading->result = result;
	reading->is_done = true;
	return MHD_NO;
}

static enum MHD_Result refuse_size(struct reading *reading)
{
	return conclude(reading,
			pk_fail(reading->error, -E2BIG, "a request may have at most %u MiB",
				PK_API_BODY_MAX >> 20));
}

static void *on_target(void *context, const char *target,
		       struct MHD_Connection *connection __maybe_unused)
{
	pk_buf_puts(&((struct reading *)context)->target, target ?: "");
	return NULL;
}

static enum MHD_Result on_part(void *context, struct MHD_Connection *connection,
			       const char *path __maybe_unused, const char *method,
			       const char *version __maybe_unused, const char *data, size_t *len,
			       void **state __maybe_unused)
{
	const char *length = MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
							 MHD_HTTP_HEADER_CONTENT_LENGTH);
	struct reading *reading = context;

	if (!PK_TAKE(reading->has_head, true))
		return length && strtoull(length, NULL, 10) > PK_API_BODY_MAX ? refuse_size(reading)
									      : MHD_YES;
	if (reading->body.len + *len > PK_API_BODY_MAX)
		return refuse_size(reading);
	if (*len) {
		pk_buf_append(&reading->body, data, PK_TAKE(*len, 0));
		return MHD_YES;
	}
	if (reading->body.failed || reading->target.failed)
		return conclude(reading, pk_fail(reading->error, -ENOMEM, "out of memory"));
	return conclude(reading, pk_api_parse(method, pk_buf_str(&reading->target),
					      pk_buf_str(&reading->body), reading->body.len,
					      reading->request, reading->error));
}

/* Lets the library take all that it has been given, and deals with what it says. */
static void digest(struct reading *reading, struct MHD_Daemon *parser, const int pair[2],
		   int connection)
{
	MHD_UNSIGNED_LONG_LONG wait;
	char said[256] = "";
	ssize_t len;

	/* One more turn than it asks for, as it may have an answer to send. */
	for (int idle = 0; idle < 2 && !reading->is_done;) {
		MHD_run(parser);
		len = recv(pair[0], said, sizeof(said) - 1, MSG_DONTWAIT);
		if (len > 0 && pk_text_after(said, "HTTP/1.1 100 "))
			send(connection, said, (size_t)len, MSG_NOSIGNAL);
		else if (!reading->is_done && (len >= 0 || errno != EAGAIN))
			conclude(reading,
				 pk_text_after(said, "HTTP/1.1 413") ||
						 pk_text_after(said, "HTTP/1.1 414") ||
						 pk_text_after(said, "HTTP/1.1 431")
					 ? pk_fail(reading->error, -E2BIG,
						   "the request is too large, or its head is")
					 : pk_fail(reading->error, -EINVAL,
						   "the request is not well-formed HTTP/1.1"));
		idle += poll(&(struct pollfd){.fd = pair[1], .events = POLLIN}, 1, 0) <= 0 &&
			(MHD_get_timeout(parser, &wait) != MHD_YES || wait);
	}
}

static void pump(struct reading *reading, struct MHD_Daemon *parser, const int pair[2],
		 int connection)
{
	uint64_t deadline = pk_clock_now() + PK_API_SEND_SECONDS * PK_SEC;
	char bytes[16 << 10];

	for (size_t total = 0; !reading->is_done;) {
		uint64_t left = deadline - MIN(deadline, pk_clock_now());
		ssize_t len;

		if (!left || poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1,
				  (int)(left / PK_MSEC)) == 0) {
			conclude(reading, pk_fail(reading->error, -ETIME,
						  "the request was not complete within %d s",
						  PK_API_SEND_SECONDS));
			return;
		}
		len = read(connection, bytes, sizeof(bytes));
		total += (size_t)MAX(len, 0);
		if (len <= 0 || send(pair[0], bytes, (size_t)len, MSG_NOSIGNAL) != len)
			conclude(reading,
				 pk_fail(reading->error, -EINVAL, "the request was cut off"));
		else if (total > WIRE_MAX)
			refuse_size(reading);
		else
			digest(reading, parser, pair, connection);
	}
}

int pk_http_read(int connection, struct pk_api_request *request, struct pk_error *error)
{
	struct reading reading = {.request = request, .error = error};
	struct MHD_Daemon *parser = MHD_start_daemon(
		MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_part, &reading,
		MHD_OPTION_URI_LOG_CALLBACK, on_target, &reading,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEAD_MAX, MHD_OPTION_END);
	struct sockaddr address = {.sa_family = AF_UNIX};
	int pair[2] = {-1, -1};

	if (parser && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0 &&
	    MHD_add_connection(parser, pair[1], &address, sizeof(address)) == MHD_YES)
		pump(&reading, parser, pair, connection);
	else
		reading.result = pk_fail(error, -ENOMEM, "cannot start the parser");
	if (parser)
		MHD_stop_daemon(parser);
	pk_closep(&pair[0]);
	close(connection);
	pk_buf_release(&reading.target);
	pk_buf_release(&reading.body);
	return reading.result;
}
