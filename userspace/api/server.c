#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <stdio.h>
#include <utlist.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/json.h"

#define CLIENTS_MAX 128
#define CLIENT_TIMEOUT_SECONDS 10

struct client {
	struct pk_control *control;
	struct bufferevent *stream;
	uint64_t ticket;
	bool has_place; /* among CLIENTS_MAX, which one whose answer is deferred gives up */
	struct client *prev, *next;
};

struct pk_control {
	struct pk_control_handler handler;
	struct evconnlistener *listener;
	int state_dir;
	struct client *clients;
	size_t client_count;
	uint64_t requests; /* the ticket of the latest */
};

struct sockaddr_un pk_socket_address(int state_dir, const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", state_dir,
		 name);
	return address;
}

static void write_reply(struct pk_buf *reply, const char *result, int code, const char *error)
{
	pk_json_object(reply, NULL);
	if (result) {
		pk_json_raw(reply, "result", *result ? result : "null");
	} else {
		pk_json_string(reply, "error", error);
		pk_json_int(reply, "errno", -code);
	}
	pk_json_object_end(reply);
	pk_buf_putc(reply, '\n');
}

void pk_control_answer(const struct pk_control_handler *handler, const char *text, size_t len,
		       struct pk_buf *reply)
{
	__cleanup(cJSON_Deletep) cJSON *request = cJSON_ParseWithLength(text, len);
	const char *command =
		cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(request, "command"));
	__autobuf struct pk_buf result = {};
	struct pk_error error;
	int r;

	if (!command)
		r = pk_fail(&error, -EINVAL, "a request is one line of JSON, with a \"command\"");
	else
		r = handler->answer(handler->context, command, request, &result, &error);
	if (r == -EINPROGRESS)
		return;
	if (r == 0 && result.failed)
		r = pk_fail(&error, -ENOMEM, "the daemon is out of memory");
	write_reply(reply, r < 0 ? NULL : pk_buf_str(&result), r, error.text);
}

static void leave_place(struct client *client)
{
	if (PK_TAKE(client->has_place, false) && client->control->client_count-- == CLIENTS_MAX)
		evconnlistener_enable(client->control->listener);
}

static void drop(struct client *client)
{
	DL_DELETE(client->control->clients, client);
	leave_place(client);
	bufferevent_free(client->stream);
	free(client);
}

static void on_written(struct bufferevent *stream __maybe_unused, void *client)
{
	drop(client);
}

static void on_trouble(struct bufferevent *stream __maybe_unused, short what __maybe_unused,
		       void *client)
{
	drop(client);
}

static void send_reply(struct client *client, const struct pk_buf *reply)
{
	bufferevent_setcb(client->stream, NULL, on_written, on_trouble, client);
	if (reply->failed || bufferevent_write(client->stream, reply->data, reply->len) < 0)
		drop(client);
}

int pk_control_defer(struct pk_control *control, uint64_t *ticket)
{
	*ticket = control->requests;
	return -EINPROGRESS;
}

static void reply_to(struct pk_control *control, uint64_t ticket, const char *result, int code,
		     const char *error)
{
	__autobuf struct pk_buf reply = {};
	struct client *client = NULL;

	if (control && ticket)
		DL_SEARCH_SCALAR(control->clients, client, ticket, ticket);
	write_reply(&reply, result, code, error);
	if (client)
		send_reply(client, &reply);
}

void pk_control_reply(struct pk_control *control, uint64_t ticket, const char *result,
		      const char *error)
{
	reply_to(control, ticket, result, -EIO, error);
}

void pk_control_refuse(struct pk_control *control, uint64_t ticket, int code, const char *error)
{
	reply_to(control, ticket, NULL, code, error);
}

static void on_read(struct bufferevent *stream, void *context)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	__autobuf struct pk_buf reply = {};
	struct client *client = context;
	size_t len = 0;
	__autofree char *line = evbuffer_readln(input, &len, EVBUFFER_EOL_LF);

	if (!line && evbuffer_get_length(input) < PK_CONTROL_REQUEST_MAX)
		return;
	client->ticket = ++client->control->requests;
	if (!line)
		write_reply(&reply, NULL, -E2BIG, "the request is too long");
	else
		pk_control_answer(&client->control->handler, line, len, &reply);

	bufferevent_disable(stream, EV_READ);
	if (reply.len || reply.failed)
		send_reply(client, &reply);
	else
		leave_place(client);
}

/* A peer that is refused is told so at once, and never holds a place. */
static bool admit(const struct pk_control *control, int fd)
{
	__autobuf struct pk_buf reply = {};
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0 &&
	    control->handler.admits(control->handler.context, fd))
		return true;
	write_reply(&reply, NULL, -EPERM,
		    "only root, outside every sandbox, may use the control socket");
	send(fd, reply.data, reply.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	return false;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd,
		      struct sockaddr *address __maybe_unused, int address_len __maybe_unused,
		      void *context)
{
	const struct timeval timeout = {.tv_sec = CLIENT_TIMEOUT_SECONDS};
	struct pk_control *control = context;
	struct client *client = admit(control, fd) ? calloc(1, sizeof(*client)) : NULL;

	if (client)
		client->stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd,
							BEV_OPT_CLOSE_ON_FREE);
	if (!client || !client->stream) {
		free(client);
		close(fd);
		return;
	}
	client->control = control;
	client->has_place = true;
	DL_APPEND(control->clients, client);
	if (++control->client_count == CLIENTS_MAX)
		evconnlistener_disable(listener);

	bufferevent_setcb(client->stream, on_read, NULL, on_trouble, client);
	bufferevent_setwatermark(client->stream, EV_READ, 0, PK_CONTROL_REQUEST_MAX);
	bufferevent_set_timeouts(client->stream, &timeout, &timeout);
	bufferevent_enable(client->stream, EV_READ);
}

int pk_control_listen(struct event_base *loop, int state_dir,
		      const struct pk_control_handler *handler, struct pk_control **result,
		      struct pk_error *error)
{
	__autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	__autofree struct pk_control *control = calloc(1, sizeof(*control));
	struct sockaddr_un address = pk_socket_address(state_dir, PK_CONTROL_SOCKET);

	unlinkat(state_dir, PK_CONTROL_SOCKET, 0);
	/* bind() gives the file the socket's own mode. */
	if (fd < 0 || !control || fchmod(fd, 0600) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return pk_fail_errno(error, -errno, "cannot make the control socket");

	control->handler = *handler;
	control->state_dir = state_dir;
	control->listener =
		evconnlistener_new(loop, on_accept, control,
				   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN, fd);
	if (!control->listener)
		return pk_fail_errno(error, -errno, "cannot listen on the control socket");
	TAKE_FD(fd);
	*result = TAKE_PTR(control);
	return 0;
}

void pk_control_free(struct pk_control *control)
{
	struct client *client, *next;

	if (!control)
		return;
	DL_FOREACH_SAFE(control->clients, client, next)
		drop(client);
	evconnlistener_free(control->listener);
	unlinkat(control->state_dir, PK_CONTROL_SOCKET, 0);
	free(control);
}
