/* JSON Lines on standard output, for a cluster's log collector. */
#include <poll.h>
#include <string.h>

#include "exporters/sinks/sinks.h"

struct out {
	struct pk_sink sink;
	bool torn; /* a failure left part of a line */
};

static int prepare(struct pk_sink *sink __maybe_unused, struct pk_error *error __maybe_unused)
{
	return 0;
}

static void encode(struct pk_sink *sink, const struct pk_record *record, struct pk_buf *out)
{
	pk_sink_put_record(sink, record, out);
	pk_buf_putc(out, '\n');
}

static int put(struct out *out, const char *data, size_t len)
{
	while (len) {
		ssize_t n = write(STDOUT_FILENO, data, len);

		if (n < 0 && errno != EAGAIN)
			return -errno;
		if (n <= 0) {
			poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
			continue;
		}
		out->torn = data[n - 1] != '\n';
		data += n;
		len -= (size_t)n;
	}
	return 0;
}

static void send_lines(struct pk_sink *sink, const char *pieces, size_t len,
		       struct pk_result *result)
{
	struct out *out = (struct out *)sink;
	int r = put(out, "\n", out->torn);

	if (r == 0)
		r = put(out, pieces, len);
	if (r < 0)
		pk_result_fail(result, strerrordesc_np(-r));
}

const struct pk_sink_class pk_sink_stdout = {
	.size = sizeof(struct out),
	.batch_records = 1000,
	.batch_bytes = 65536,
	.prepare = prepare,
	.encode = encode,
	.send = send_lines,
};
