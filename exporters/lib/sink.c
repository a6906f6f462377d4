#include "exporters/lib/sink.h"

#include "base/text.h"
#include "exporters/lib/ocsf.h"

int pk_sink_new(const struct pk_sink_class *class, const struct pk_sink_settings *settings,
		struct pk_sink **sink, struct pk_error *error)
{
	__cleanup(pk_sink_freep) struct pk_sink *made = calloc(1, class->size);
	struct pk_error cause;
	int r;

	if (!made)
		return pk_fail(error, -ENOMEM, "out of memory");
	*made = (struct pk_sink){.class = class, .settings = settings};
	made->ocsf = settings->format && pk_streq(settings->format, "ocsf");
	pk_host_name(made->host);
	r = class->prepare(made, &cause);
	if (r < 0)
		return pk_fail(error, r, "%s: %s", settings->name, cause.text);
	*sink = TAKE_PTR(made);
	return 0;
}

void pk_sink_free(struct pk_sink *sink)
{
	if (!sink)
		return;
	if (sink->class->release)
		sink->class->release(sink);
	pk_collector_release(&sink->collector);
	free(sink);
}

void pk_result_fail(struct pk_result *result, const char *why)
{
	result->outcome = PK_FAILED;
	pk_text_copy(result->why.text, sizeof(result->why.text), why);
}

void pk_sink_put_record(const struct pk_sink *sink, const struct pk_record *record,
			struct pk_buf *out)
{
	if (sink->ocsf)
		pk_ocsf_write(record, sink->host, out);
	else
		pk_buf_append(out, record->line, record->len);
}
