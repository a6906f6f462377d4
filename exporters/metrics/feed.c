#include "exporters/metrics/feed.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

#define PATIENCE (2 * PK_SEC)
#define CHUNK ((size_t)65536)

static bool await_answer(struct pk_feed *feed, uint64_t deadline)
{
	struct pk_buf *answer = &feed->answer;

	while (!answer->len || answer->data[answer->len - 1] != '\n') {
		struct pollfd ready = {.fd = feed->fd, .events = POLLIN};
		char *room = pk_buf_reserve(answer, CHUNK);
		uint64_t now = pk_clock_now();
		ssize_t n;

		if (!room || now > deadline ||
		    poll(&ready, 1, (int)((deadline - now) / PK_MSEC)) == 0)
			return false;
		n = recv(feed->fd, room, CHUNK, MSG_DONTWAIT);
		if (n == 0 || (n < 0 && errno != EAGAIN))
			return false;
		pk_buf_truncate(answer, answer->len + (size_t)MAX(n, 0));
	}
	feed->asked = false;
	return true;
}

cJSON *pk_feed_ask(struct pk_feed *feed)
{
	uint64_t deadline = pk_clock_now() + PATIENCE;

	/* An answer that came too late for its own question is too old for this one. */
	if (feed->fd < 0 || (feed->asked && !await_answer(feed, deadline)))
		return NULL;
	pk_buf_reset(&feed->answer);
	feed->asked = send(feed->fd, "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
	return feed->asked && await_answer(feed, deadline) ? cJSON_Parse(feed->answer.data) : NULL;
}
