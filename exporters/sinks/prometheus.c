#include "exporters/sinks/prometheus.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <inttypes.h>
#include <netinet/in.h>

#include "base/text.h"

#define CLIENT_TIMEOUT_SECONDS 30
#define HEADERS_MAX 16384

enum route {
	HEALTH,
	READINESS,
	METRICS,
};

static void put_label(struct pk_buf *out, const char *name, const char *value)
{
	__autobuf struct pk_buf shown = {};

	pk_text_display(&shown, value);
	pk_buf_printf(out, "%s=\"", name);
	for (const char *c = pk_buf_str(&shown); *c; c++) {
		if (*c == '"' || *c == '\\')
			pk_buf_putc(out, '\\');
		pk_buf_putc(out, *c);
	}
	pk_buf_putc(out, '"');
}

static void put_sample(struct pk_buf *out, const struct pk_sample *sample)
{
	const char *const *names = sample->family->labels;

	pk_buf_puts(out, sample->family->name);
	for (size_t i = 0; names[i]; i++) {
		pk_buf_putc(out, i ? ',' : '{');
		put_label(out, names[i], sample->labels[i]);
	}
	pk_buf_printf(out, "%s %.15g\n", names[0] ? "}" : "", sample->value);
}

static void put_histogram(struct pk_buf *out, const char *name, const struct pk_sample *sample)
{
	const struct pk_histogram *histogram = sample->histogram;
	uint64_t count = 0;

	for (size_t i = 0; i < PK_LATENCY_BOUNDS; i++) {
		count += histogram->buckets[i];
		pk_buf_printf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
			      sample->family->bounds[i], count);
	}
	count += histogram->buckets[PK_LATENCY_BOUNDS];
	pk_buf_printf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
	pk_buf_printf(out, "%s_sum %.15g\n%s_count %" PRIu64 "\n", name, histogram->sum, name,
		      count);
}

static void write_snapshot(const struct pk_snapshot *snapshot, struct pk_buf *out)
{
	static const char *const types[] = {"counter", "gauge", "histogram"};

	for (struct pk_samples run = {}; pk_snapshot_next(snapshot, &run);) {
		const struct pk_family *family = run.begin->family;

		pk_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
			      family->name, types[family->type]);
		for (const struct pk_sample *sample = run.begin; sample < run.end; sample++) {
			if (sample->histogram)
				put_histogram(out, family->name, sample);
			else
				put_sample(out, sample);
		}
	}
}

static void reply(struct evhttp_request *request, int status, const char *text)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	evhttp_send_reply(request, status, NULL, NULL);
}

static void on_request(struct evhttp_request *request, void *context)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	int route = pk_choice_index("/healthz|/readyz|/metrics", path ? path : "");
	__cleanup(pk_snapshot_freep) struct pk_snapshot *snapshot = NULL;
	struct pk_metrics *metrics = context;
	__autobuf struct pk_buf text = {};

	if (route > HEALTH)
		snapshot = pk_metrics_snapshot(metrics);
	if (route == METRICS && snapshot)
		write_snapshot(snapshot, &text);

	if (route < 0)
		reply(request, HTTP_NOTFOUND, "try /metrics, /healthz or /readyz\n");
	else if (route > HEALTH && (!snapshot || text.failed))
		reply(request, HTTP_SERVUNAVAIL, "still counting the journal\n");
	else if (route == READINESS && metrics->feed.fd >= 0 && !snapshot->live)
		reply(request, HTTP_SERVUNAVAIL, "the daemon does not answer\n");
	else
		reply(request, HTTP_OK, route == METRICS ? pk_buf_str(&text) : "ok\n");
}

int pk_prometheus_listen(const struct pk_endpoint *at, struct pk_error *error)
{
	struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(at->port)};
	struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(at->port)};
	bool is_v4 = pk_addr_is_v4(&at->addr);
	__autoclose int fd =
		socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	char text[PK_ADDR_TEXT];

	memcpy(&v6.sin6_addr, at->addr.bytes, sizeof(v6.sin6_addr));
	memcpy(&v4.sin_addr, at->addr.bytes + PK_ADDR_V4_BITS / 8, sizeof(v4.sin_addr));
	pk_endpoint_format(at, text);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
	    bind(fd, is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6,
		 is_v4 ? sizeof(v4) : sizeof(v6)) < 0 ||
	    listen(fd, 64) < 0)
		return pk_fail_errno(error, -errno, "cannot serve metrics on %s", text);
	return TAKE_FD(fd);
}

struct evhttp *pk_prometheus_serve(struct event_base *loop, int socket, struct pk_metrics *metrics)
{
	struct evhttp *server = evhttp_new(loop);

	if (!server)
		return NULL;
	evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_timeout(server, CLIENT_TIMEOUT_SECONDS);
	evhttp_set_max_headers_size(server, HEADERS_MAX);
	evhttp_set_max_body_size(server, 0);
	evhttp_set_gencb(server, on_request, metrics);
	if (evhttp_accept_socket(server, socket) == 0)
		return server;
	evhttp_free(server);
	return NULL;
}
