/* The settings of an OTLP channel, completed from OpenTelemetry's variables. */
#include <event2/http.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "exporters/lib/http.h"
#include "exporters/lib/otlp.h"

#define DAY_MS 86400000

static const char *const signals[][2] = {{"LOGS", "logs"}, {"METRICS", "metrics"}};

/* An empty variable counts as one that is not set. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static const char *for_signal(enum pk_otlp_signal signal, const char *suffix)
{
	char name[64];

	snprintf(name, sizeof(name), "OTEL_EXPORTER_OTLP_%s_%s", signals[signal][0], suffix);
	return variable(name);
}

static const char *choose(const char *given, enum pk_otlp_signal signal, const char *suffix)
{
	char name[64];

	snprintf(name, sizeof(name), "OTEL_EXPORTER_OTLP_%s", suffix);
	if (!given)
		given = for_signal(signal, suffix);
	return given ? given : variable(name);
}

bool pk_otlp_wanted(const struct pk_sink_settings *settings, enum pk_otlp_signal signal)
{
	const char *exporter =
		variable(signal == PK_OTLP_LOGS ? "OTEL_LOGS_EXPORTER" : "OTEL_METRICS_EXPORTER");

	if (settings->signals)
		return !pk_streq(settings->signals, signals[!signal][1]);
	return !exporter || strcasecmp(exporter, "none") != 0;
}

static int milliseconds(const char *text, const char *what, uint64_t *duration,
			struct pk_error *error)
{
	uint64_t count;

	if (!text || *duration)
		return 0;
	if (pk_units_parse_count(text, DAY_MS, &count) < 0)
		return pk_fail(error, -EINVAL, "%s must be a number of milliseconds", what);
	*duration = count * PK_MSEC;
	return 0;
}

int pk_otlp_interval(const struct pk_sink_settings *settings, uint64_t *interval,
		     struct pk_error *error)
{
	static const char name[] = "OTEL_METRIC_EXPORT_INTERVAL";
	int r;

	*interval = settings->interval;
	r = milliseconds(variable(name), name, interval, error);
	if (!*interval)
		*interval = 15 * PK_SEC;
	return r;
}

static char *trim(char *text)
{
	size_t len = strlen(text);

	while (len && strchr(" \t", text[len - 1]))
		text[--len] = '\0';
	return text + strspn(text, " \t");
}

static void set_text(cJSON *object, const char *key, const char *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	cJSON_AddStringToObject(object, key, value);
}

/* "key=value,key=value", with the values percent-encoded. */
static int parse_pairs(const char *text, const char *what, cJSON *into, struct pk_error *error)
{
	__autofree char *copy = strdup(text ? text : "");
	char *rest = copy;

	for (char *pair; (pair = strsep(&rest, ","));) {
		char *key = trim(strsep(&pair, "="));
		__autofree char *value = pair ? evhttp_uridecode(trim(pair), 0, NULL) : NULL;

		if (*key && value)
			set_text(into, key, value);
		else if (*key || pair)
			return pk_fail(error, -EINVAL, "%s must be like key=value,key=value", what);
	}
	return 0;
}

static int add_headers(struct pk_collector *collector, enum pk_otlp_signal signal,
		       struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *headers = cJSON_CreateObject();
	int r = parse_pairs(choose(NULL, signal, "HEADERS"), "OTEL_EXPORTER_OTLP_HEADERS", headers,
			    error);
	const cJSON *header;

	cJSON_ArrayForEach(header, headers)
		if (r == 0)
			r = pk_collector_add_header(collector, header->string, header->valuestring,
						    error);
	return r;
}

static int describe_resource(struct pk_otlp *otlp, struct pk_error *error)
{
	static const char attributes[] = "OTEL_RESOURCE_ATTRIBUTES";
	const char *service = variable("OTEL_SERVICE_NAME");
	char host[PK_HOST_NAME];
	int r;

	otlp->resource = cJSON_CreateObject();
	set_text(otlp->resource, "service.name", "picket");
	set_text(otlp->resource, "service.version", PK_VERSION);
	set_text(otlp->resource, "service.instance.id", pk_host_name(host));
	set_text(otlp->resource, "host.name", host);
	r = parse_pairs(variable(attributes), attributes, otlp->resource, error);
	if (service)
		set_text(otlp->resource, "service.name", service);
	return r;
}

/* A signal's own variable is a whole URL. Any other is a base, and gets the signal's path. */
static void choose_url(struct pk_buf *url, enum pk_otlp_signal signal)
{
	__autofree char *base = url->len ? strdup(url->data) : NULL;
	const char *text = base ? base : choose(NULL, signal, "ENDPOINT");
	size_t path_end;
	size_t len;

	pk_buf_reset(url);
	if (!base && for_signal(signal, "ENDPOINT")) {
		pk_buf_puts(url, text);
		return;
	}
	if (!text)
		text = "http://localhost:4318";
	path_end = len = strcspn(text, "?#");
	while (len && text[len - 1] == '/')
		len--;
	if (len > strlen("/v1/logs") && pk_text_after(text + len - strlen("/v1/logs"), "/v1/logs"))
		len -= strlen("/v1/logs");
	pk_buf_printf(url, "%.*s/v1/%s%s", (int)len, text, signals[signal][1], text + path_end);
}

int pk_otlp_prepare(struct pk_otlp *otlp, const struct pk_sink_settings *settings,
		    enum pk_otlp_signal signal, struct pk_error *error)
{
	const char *compression = choose(settings->compression, signal, "COMPRESSION");
	const char *protocol = choose(settings->protocol, signal, "PROTOCOL");
	struct pk_sink_settings whole = *settings;
	int r;

	if (protocol && pk_choice_index("http/protobuf|http/json", protocol) < 0)
		return pk_fail(error, -EINVAL,
			       "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json");
	if (compression && pk_choice_index("gzip|none", compression) < 0)
		return pk_fail(error, -EINVAL,
			       "OTEL_EXPORTER_OTLP_COMPRESSION must be gzip or none");
	otlp->json = protocol && pk_streq(protocol, "http/json");
	otlp->gzip = !compression || pk_streq(compression, "gzip");
	otlp->retry_all = !settings->retry || pk_streq(settings->retry, "all");

	whole.ca_file = choose(whole.ca_file, signal, "CERTIFICATE");
	whole.cert_file = choose(whole.cert_file, signal, "CLIENT_CERTIFICATE");
	whole.key_file = choose(whole.key_file, signal, "CLIENT_KEY");
	r = milliseconds(choose(NULL, signal, "TIMEOUT"), "OTEL_EXPORTER_OTLP_TIMEOUT",
			 &whole.timeout, error);
	if (r == 0)
		r = pk_collector_prepare(&otlp->collector, &whole, error);
	if (r == 0)
		r = add_headers(&otlp->collector, signal, error);
	if (r == 0)
		r = describe_resource(otlp, error);
	if (r < 0)
		return r;
	choose_url(&otlp->collector.url, signal);
	return pk_http_check_url(&otlp->collector, error);
}

void pk_otlp_release(struct pk_otlp *otlp)
{
	pk_collector_release(&otlp->collector);
	cJSON_Delete(TAKE_PTR(otlp->resource));
}
