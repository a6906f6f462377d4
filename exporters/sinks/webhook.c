#include "exporters/sinks/webhook.h"

#include <openssl/hmac.h>

#include "base/text.h"
#include "exporters/lib/http.h"

int pk_webhook_prepare(struct pk_sink *sink, struct pk_error *error)
{
	struct pk_webhook *webhook = (struct pk_webhook *)sink;
	int r = pk_collector_prepare(&sink->collector, sink->settings, error);

	if (r == 0)
		r = pk_collector_add_header(&sink->collector, "X-Picket-Host", sink->host, error);
	if (r == 0 && sink->settings->secret_file)
		r = pk_secret_read(sink->settings->secret_file, &webhook->secret, error);
	return r < 0 ? r : pk_http_check_url(&sink->collector, error);
}

void pk_webhook_release(struct pk_sink *sink)
{
	pk_buf_release(&((struct pk_webhook *)sink)->secret);
}

/* The time is signed with the body, so that a receiver can refuse a request that is played back. */
static bool sign(const struct pk_webhook *webhook, const struct pk_buf *body, struct pk_buf *stamp,
		 struct pk_buf *signature)
{
	__autobuf struct pk_buf message = {};
	unsigned char digest[EVP_MAX_MD_SIZE];
	long long now = time(NULL);
	unsigned int len = 0;

	pk_buf_printf(&message, "%lld.", now);
	pk_buf_append(&message, pk_buf_str(body), body->len);
	if (message.failed || !HMAC(EVP_sha256(), webhook->secret.data, (int)webhook->secret.len,
				    (unsigned char *)message.data, message.len, digest, &len))
		return false;

	pk_buf_printf(stamp, "X-Picket-Timestamp: %lld", now);
	pk_buf_puts(signature, "X-Picket-Signature: sha256=");
	for (unsigned int i = 0; i < len; i++)
		pk_buf_printf(signature, "%02x", digest[i]);
	return !stamp->failed && !signature->failed;
}

void pk_webhook_post(struct pk_sink *sink, struct pk_buf *body, struct pk_result *result)
{
	const char *compression = sink->settings->compression;
	struct pk_post post = {.content_type = "application/json", .body = body};
	__autobuf struct pk_buf signature = {};
	__autobuf struct pk_buf stamp = {};
	const char **header = post.headers;

	if (sink->settings->secret_file) {
		if (!sign((struct pk_webhook *)sink, body, &stamp, &signature)) {
			pk_result_fail(result, "cannot sign the request");
			return;
		}
		*header++ = stamp.data;
		*header++ = signature.data;
	}
	if (compression && pk_streq(compression, "gzip")) {
		pk_http_gzip(body);
		*header++ = "Content-Encoding: gzip";
	}
	pk_http_post(&sink->collector, &post, result);
	pk_buf_release(&post.answer);

	/* It may be one record that the receiver dislikes, and that must not hold up the rest. */
	if (post.status == 400 || post.status == 422)
		result->outcome = PK_TOO_MUCH;
}

static void encode_json(struct pk_sink *sink, const struct pk_record *record, struct pk_buf *out)
{
	pk_buf_putc(out, ',');
	pk_sink_put_record(sink, record, out);
}

static void send_json(struct pk_sink *sink, const char *pieces, size_t len,
		      struct pk_result *result)
{
	__autobuf struct pk_buf body = {};

	pk_buf_putc(&body, '[');
	pk_buf_append(&body, pieces + 1, len - 1);
	pk_buf_putc(&body, ']');
	pk_webhook_post(sink, &body, result);
}

const struct pk_sink_class pk_sink_webhook = {
	.size = sizeof(struct pk_webhook),
	.batch_records = 1000,
	.batch_bytes = 1000000,
	.prepare = pk_webhook_prepare,
	.release = pk_webhook_release,
	.encode = encode_json,
	.send = send_json,
};
