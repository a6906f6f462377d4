#include "exporters/lib/sink.h"

#include "base/text.h"

int pk_sink_new(const struct pk_sink_class *class, const struct pk_sink_settings *settings,
		struct pk_sink **sink, struct pk_error *error)
{
	__cleanup(pk_sink_freep) struct pk_sink *made = calloc(1, class->size);
	struct pk_error cause;
	int r;

	if (!made)
		return pk_fail(error, -ENOMEM, "out of memory");
	*made = (struct pk_sink){.class = class, .settings = settings};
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

const char *pk_host_name(char name[HOST_NAME_MAX + 1])
{
	if (gethostname(name, HOST_NAME_MAX + 1) < 0 || !*name)
		pk_text_copy(name, HOST_NAME_MAX + 1, "-");
	for (char *c = name; *c; c++)
		if (*c <= ' ' || *c > '~')
			*c = '_';
	return name;
}
