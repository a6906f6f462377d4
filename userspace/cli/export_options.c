#include "cli/export_options.h"

#include "base/text.h"
#include "exporters/settings.h"
#include "policy/doc.h"

static int read_config(const char *path, cJSON **settings, struct pk_error *error)
{
	__autoarena struct pk_arena arena = {};
	struct pk_export_settings checked;
	__autobuf struct pk_buf text = {};
	struct pk_error cause;
	struct pk_node *root;
	int r = pk_doc_load(&arena, path, &root, error);

	if (r < 0)
		return r;
	pk_node_write(root, &text);
	cJSON_Delete(*settings);
	*settings = cJSON_Parse(pk_buf_str(&text));
	r = pk_export_settings_parse(*settings, &checked, &cause);
	return r < 0 ? pk_fail(error, r, "%s: %s", path, cause.text) : 0;
}

static void set(cJSON *object, const char *key, const char *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	cJSON_AddStringToObject(object, key, value);
}

static bool names_a_sink(const char *option)
{
	for (enum pk_sink_kind kind = 0; kind < PK_SINK_KINDS; kind++)
		if (pk_streq(option, pk_sink_kind_name(kind)))
			return true;
	return false;
}

/* "@FILE" keeps a URL that holds a secret off the command line. */
static cJSON *add_sink(cJSON *settings, const char *type, const char *url)
{
	cJSON *sinks = cJSON_GetObjectItemCaseSensitive(settings, "sinks");
	cJSON *sink = cJSON_CreateObject();

	set(sink, "type", type);
	if (url && *url == '@')
		set(sink, "url_file", url + 1);
	else if (url && !pk_streq(url, "env"))
		set(sink, "url", url);
	if (cJSON_AddItemToArray(sinks ? sinks : cJSON_AddArrayToObject(settings, "sinks"), sink))
		return sink;
	cJSON_Delete(sink);
	return NULL;
}

static int set_option(cJSON *sink, const char *text, struct pk_error *error)
{
	const char *equals = strchr(text, '=');
	__autofree char *key = equals ? strndup(text, (size_t)(equals - text)) : NULL;

	if (!sink || !key)
		return pk_fail(
			error, -EINVAL,
			"--sink-option takes KEY=VALUE, and follows the sink that it is for");
	for (char *dash = key; (dash = strchr(dash, '-'));)
		*dash = '_';
	set(sink, key, equals + 1);
	return 0;
}

int pk_cli_export_settings(const struct pk_args *args, cJSON **settings, struct pk_error *error)
{
	const char *config = pk_args_value(args, "export-config", NULL);
	struct pk_export_settings parsed;
	cJSON *sink = NULL;
	int r = config ? read_config(config, settings, error) : 0;

	if (!*settings)
		*settings = cJSON_CreateObject();
	for (size_t i = 0; r == 0 && i < args->given_count; i++) {
		const char *name = args->given[i].option->name;
		const char *value = args->given[i].value;

		if (pk_streq(name, "metrics"))
			set(*settings, name, value);
		else if (pk_streq(name, "export-user"))
			set(*settings, "user", value);
		else if (pk_streq(name, "sink-option"))
			r = set_option(sink, value, error);
		else if (names_a_sink(name))
			sink = add_sink(*settings, name, value);
	}
	if (r == 0)
		r = pk_export_settings_parse(*settings, &parsed, error);
	if (r == 0 && !parsed.metrics && !parsed.sink_count)
		cJSON_Delete(TAKE_PTR(*settings));
	return r;
}
