/*
 * RFC 5424 or RFC 3164 messages whose text is the record. A stream counts octets (RFC 5425 and
 * RFC 6587), and a datagram holds one message (RFC 5426).
 */
#include <fnmatch.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/text.h"
#include "exporters/lib/ocsf.h"
#include "exporters/lib/truncate.h"
#include "exporters/sinks/sinks.h"

#define TRANSPORTS "udp|tcp|tls|unix"
#define REFUSAL_WAIT_MS 20
#define HEADER_MAX 96 /* without the host's name */

enum transport {
	UDP,
	TCP,
	TLS,
	UNIX,
};

struct syslog {
	struct pk_sink sink;
	struct pk_url url;
	enum transport transport;
	int facility;
	size_t message_bytes;
	bool rfc3164;
};

static bool is_stream(const struct syslog *syslog)
{
	return syslog->transport == TCP || syslog->transport == TLS;
}

/* journald, and rsyslog as it comes, take all of an RFC 5424 header on this socket for text. */
static bool is_system_log(const char *path)
{
	return fnmatch("*/dev/log", path, 0) == 0 || pk_streq(pk_text_basename(path), "dev-log");
}

static int check_room(const struct syslog *syslog, struct pk_error *error)
{
	const struct pk_sink *sink = &syslog->sink;
	size_t least =
		HEADER_MAX + strlen(sink->host) + (sink->ocsf ? PK_OCSF_MIN : PK_TRUNCATE_MIN);

	if (syslog->message_bytes < least)
		return pk_fail(error, -EINVAL,
			       "'message_bytes' must be at least %zu for this format and host name",
			       least);
	return 0;
}

static int prepare(struct pk_sink *sink, struct pk_error *error)
{
	const struct pk_sink_settings *settings = sink->settings;
	struct syslog *syslog = (struct syslog *)sink;
	struct pk_url *url = &syslog->url;
	int r = pk_collector_prepare(&sink->collector, settings, error);

	if (r < 0)
		return r;
	r = pk_url_parse(pk_buf_str(&sink->collector.url), url);
	if (r == 0)
		r = pk_choice_index(TRANSPORTS, url->scheme);
	if (r < 0 || (r == UNIX) != !*url->host ||
	    (r == UNIX && (!*url->rest || strlen(url->rest) >= sizeof(struct sockaddr_un) - 2)))
		return pk_fail(
			error, -EINVAL,
			"the URL must be udp://, tcp:// or tls://HOST[:PORT], or unix:///PATH");

	syslog->transport = (enum transport)r;
	if (!url->port)
		url->port = r == TLS ? 6514 : 514;
	syslog->facility = pk_choice_index(PK_SYSLOG_FACILITIES,
					   settings->facility ? settings->facility : "daemon");
	/* What RFC 5426 asks every receiver to take, and what rsyslog takes unless told more. */
	syslog->message_bytes = r == UDP ? 2048 : 8096;
	if (settings->message_bytes)
		syslog->message_bytes = settings->message_bytes;
	syslog->rfc3164 = settings->header ? pk_streq(settings->header, "rfc3164")
					   : r == UNIX && is_system_log(url->rest);
	return check_room(syslog, error);
}

static void put_rfc5424(struct pk_buf *out, const struct pk_record *record, const char *host)
{
	char time[PK_TIME_TEXT];

	pk_buf_printf(out, "1 %.26sZ %s picket - %s [meta sequenceId=\"%" PRIu64 "\"] ",
		      pk_clock_format(record->time, time), host,
		      pk_record_is_call_kill(record) ? "call-kill"
						     : pk_record_type_name(record->type),
		      (record->seq - 1) % INT32_MAX + 1);
}

/* Without a `host`, it is what syslog(3) writes: a local daemon would take one for the tag. */
static void put_rfc3164(struct pk_buf *out, const struct pk_record *record, const char *host)
{
	time_t seconds = (time_t)(record->time / PK_SEC);
	struct tm parts = {};
	char time[32];

	localtime_r(&seconds, &parts);
	strftime(time, sizeof(time), "%b %e %T", &parts);
	pk_buf_printf(out, "%s %s%spicket[%d]: ", time, host ?: "", host ? " " : "", getpid());
}

/* The text is ASCII, since UTF-8 would need a byte-order mark that JSON parsers trip on. */
static void encode(struct pk_sink *sink, const struct pk_record *record, struct pk_buf *out)
{
	static const int levels[PK_SEVERITIES] = {6, 4, 3, 2};
	const struct syslog *syslog = (struct syslog *)sink;
	__autobuf struct pk_buf message = {};

	pk_buf_printf(&message, "<%d>", syslog->facility * 8 + levels[pk_record_severity(record)]);
	if (syslog->rfc3164)
		put_rfc3164(&message, record, syslog->transport == UNIX ? NULL : sink->host);
	else
		put_rfc5424(&message, record, sink->host);
	if (sink->ocsf)
		pk_ocsf_write_within(record, sink->host, syslog->message_bytes - message.len,
				     &message);
	else
		pk_truncate_record(record, syslog->message_bytes - message.len, &message);

	pk_buf_printf(out, "%zu %s", message.len, pk_buf_str(&message));
	out->failed |= message.failed;
}

static bool await(int fd, short events, uint64_t deadline)
{
	uint64_t now = pk_clock_now();

	return now < deadline && poll(&(struct pollfd){.fd = fd, .events = events}, 1,
				      (int)((deadline - now) / PK_MSEC) + 1) > 0;
}

static int send_datagrams(const struct sockaddr *to, socklen_t size, const char *pieces, size_t len,
			  uint64_t deadline)
{
	__autoclose int fd = socket(to->sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || connect(fd, to, size) < 0)
		return -errno;
	for (const char *end = pieces + len; pieces < end;) {
		char *message;
		size_t n = strtoul(pieces, &message, 10);

		if (send(fd, message + 1, n, MSG_NOSIGNAL) >= 0)
			pieces = message + 1 + n;
		else if (errno != EAGAIN)
			return -errno;
		else if (!await(fd, POLLOUT, deadline))
			return -ETIMEDOUT;
	}
	/* The only word that UDP gives of a collector that is down. */
	if (to->sa_family != AF_UNIX && await(fd, 0, pk_clock_now() + REFUSAL_WAIT_MS * PK_MSEC))
		return -ECONNREFUSED;
	return 0;
}

static const char *send_udp(const struct pk_url *url, const char *pieces, size_t len,
			    uint64_t deadline)
{
	struct addrinfo *found;
	char port[8];
	int r;

	snprintf(port, sizeof(port), "%u", url->port);
	r = getaddrinfo(url->host, port, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found);
	if (r != 0)
		return gai_strerror(r);
	r = -ENOENT;
	for (const struct addrinfo *to = found; to && r < 0; to = to->ai_next)
		r = send_datagrams(to->ai_addr, to->ai_addrlen, pieces, len, deadline);
	freeaddrinfo(found);
	return r < 0 ? strerrordesc_np(-r) : NULL;
}

static const char *send_unix(const char *path, const char *pieces, size_t len, uint64_t deadline)
{
	struct sockaddr_un to = {.sun_family = AF_UNIX};
	int r;

	pk_text_copy(to.sun_path, sizeof(to.sun_path), path);
	r = send_datagrams((struct sockaddr *)&to, sizeof(to), pieces, len, deadline);
	return r < 0 ? strerrordesc_np(-r) : NULL;
}

/* A collector says nothing, so anything but silence means that it has gone. */
static bool is_connected(const struct pk_collector *collector)
{
	char ignored[256];
	size_t n;

	return collector->curl &&
	       curl_easy_recv(collector->curl, ignored, sizeof(ignored), &n) == CURLE_AGAIN;
}

/* libcurl is asked only to connect, and speaks no HTTP. */
static CURLcode connect_stream(struct syslog *syslog)
{
	const struct pk_url *url = &syslog->url;
	struct pk_collector *collector = &syslog->sink.collector;
	bool v6 = strchr(url->host, ':');
	char text[sizeof(url->host) + 32];

	snprintf(text, sizeof(text), "%s://%s%s%s:%u", syslog->transport == TLS ? "https" : "http",
		 v6 ? "[" : "", url->host, v6 ? "]" : "", url->port);
	if (pk_collector_new_handle(collector, text) < 0)
		return CURLE_FAILED_INIT;
	curl_easy_setopt(collector->curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(collector->curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
	curl_easy_setopt(collector->curl, CURLOPT_PROXY, "");
	return curl_easy_perform(collector->curl);
}

/* Syslog has no acknowledgement. The nearest thing is that of the collector's kernel. */
static CURLcode write_stream(struct pk_collector *collector, const char *data, size_t len,
			     uint64_t deadline)
{
	curl_socket_t fd = CURL_SOCKET_BAD;
	int unacknowledged;

	curl_easy_getinfo(collector->curl, CURLINFO_ACTIVESOCKET, &fd);
	while (len) {
		size_t n = 0;
		CURLcode code = curl_easy_send(collector->curl, data, len, &n);

		if (code == CURLE_AGAIN && !await(fd, POLLOUT, deadline))
			return CURLE_OPERATION_TIMEDOUT;
		if (code != CURLE_OK && code != CURLE_AGAIN)
			return code;
		data += n;
		len -= n;
	}
	do {
		if (pk_clock_now() > deadline)
			return CURLE_OPERATION_TIMEDOUT;
		await(fd, POLLIN, pk_clock_now() + PK_MSEC);
		if (!is_connected(collector) || ioctl(fd, SIOCOUTQ, &unacknowledged) < 0)
			return CURLE_SEND_ERROR;
	} while (unacknowledged);
	return CURLE_OK;
}

static const char *send_stream(struct syslog *syslog, const char *pieces, size_t len,
			       uint64_t deadline)
{
	struct pk_collector *collector = &syslog->sink.collector;
	CURLcode code = is_connected(collector) ? CURLE_OK : connect_stream(syslog);

	if (code == CURLE_OK)
		code = write_stream(collector, pieces, len, deadline);
	if (code == CURLE_OK)
		return NULL;
	pk_collector_drop_handle(collector);
	return pk_collector_problem(collector, code);
}

static void send_messages(struct pk_sink *sink, const char *pieces, size_t len,
			  struct pk_result *result)
{
	uint64_t deadline = pk_clock_now() + sink->collector.timeout;
	struct syslog *syslog = (struct syslog *)sink;
	const char *problem;

	if (is_stream(syslog))
		problem = send_stream(syslog, pieces, len, deadline);
	else if (syslog->transport == UDP)
		problem = send_udp(&syslog->url, pieces, len, deadline);
	else
		problem = send_unix(syslog->url.rest, pieces, len, deadline);
	if (problem)
		pk_result_fail(result, problem);
}

/* A batch is small enough for the buffer of a UDP socket. */
const struct pk_sink_class pk_sink_syslog = {
	.size = sizeof(struct syslog),
	.batch_records = 64,
	.batch_bytes = 65536,
	.prepare = prepare,
	.encode = encode,
	.send = send_messages,
};
