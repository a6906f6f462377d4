#include "gvisor/setup.h"

#include <stdio.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "gvisor/calls.h"
#include "journal/record.h"

#define FILE_MAX (1 << 20)
#define FLAG "pod-init-config"
/* With gVisor's 10 ms between tries, a point waits two seconds for us before it is dropped. */
#define RETRIES 200

/*
 * gVisor drops a point that has text which is not UTF-8, so none asks for a name or a directory
 * that it can do without.
 */
static const struct point {
	const char *name;
	const char *context;
	const char *optional;
} points[] = {
	{"container/start", NULL, "env"},	   {"sentry/clone", NULL, NULL},
	{"sentry/execve", NULL, "binary_info"},	   {"sentry/exit_notify_parent", NULL, NULL},
	{"syscall/execve/enter", NULL, NULL},	   {"syscall/execveat/enter", NULL, NULL},
	{"syscall/open/exit", "cwd", NULL},	   {"syscall/creat/exit", "cwd", NULL},
	{"syscall/openat/exit", "cwd", "fd_path"}, {"syscall/close/enter", NULL, "fd_path"},
	{"syscall/dup2/exit", NULL, "fd_path"},	   {"syscall/dup3/exit", NULL, "fd_path"},
	{"syscall/socket/exit", NULL, NULL},	   {"syscall/bind/exit", NULL, NULL},
	{"syscall/connect/enter", NULL, NULL},
};

static void write_point(const struct point *point, struct pk_buf *out)
{
	pk_buf_printf(out,
		      "%s\n  {\"name\":\"%s\",\"context_fields\":[\"group_id\",\"credentials\"",
		      out->data[out->len - 1] == '[' ? "" : ",", point->name);
	if (point->context)
		pk_json_string(out, NULL, point->context);
	pk_json_array_end(out);
	if (point->optional)
		pk_buf_printf(out, ",\"optional_fields\":[\"%s\"]", point->optional);
	pk_json_object_end(out);
}

/* Some releases give a call's return the context fields of its entry, and none without that. */
static void write_call(const struct pk_traced_call *call, struct pk_buf *out)
{
	bool names = call->role == PK_TRACED_LIBC_INIT;
	int number = pk_traced_call_number(call->name);
	char name[64];

	for (int side = 0; number >= 0 && side < (names ? 1 : 2); side++) {
		snprintf(name, sizeof(name), "syscall/sysno/%d/%s", number,
			 side ? "exit" : "enter");
		write_point(&(struct point){name, names ? "process_name" : NULL, NULL}, out);
	}
}

int pk_trace_config_write(const char *state_dir, struct pk_buf *out, struct pk_error *error)
{
	__autofree char *real = realpath(state_dir, NULL);
	__autobuf struct pk_buf socket = {};

	pk_buf_printf(&socket, "%s/" PK_TRACE_SOCKET, real ?: state_dir);
	if (*pk_buf_str(&socket) != '/' || socket.len >= sizeof((struct sockaddr_un){}.sun_path))
		return pk_fail(error, -ENAMETOOLONG,
			       "runsc cannot connect to %s: give a state directory whose path is "
			       "absolute and shorter",
			       pk_buf_str(&socket));
	pk_buf_puts(out, "{\"trace_session\":{\"name\":\"Default\",\"ignore_missing\":true,\n"
			 " \"sinks\":[{\"name\":\"remote\",\"config\":{");
	pk_json_string(out, "endpoint", socket.data);
	pk_json_uint(out, "retries", RETRIES);
	pk_buf_puts(out, "}}],\n \"points\":[");
	for (size_t i = 0; !out->failed && i < ARRAY_SIZE(points); i++)
		write_point(&points[i], out);
	for (const struct pk_traced_call *call = pk_traced_calls; !out->failed && call->name;
	     call++)
		write_call(call, out);
	pk_buf_puts(out, "]}}\n");
	return out->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}

static int read_json(const char *path, cJSON **json)
{
	__autobuf struct pk_buf text = {};
	int r = pk_fs_read(AT_FDCWD, path, FILE_MAX, &text);

	if (r < 0)
		return r;
	*json = cJSON_Parse(pk_buf_str(&text));
	return *json ? 0 : -EBADMSG;
}

/* The item of an array that has this text at `path`, or is it. */
static const cJSON *find(const cJSON *array, const char *path, const char *text)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, array)
		if (pk_streq(path ? pk_get_text(item, path) : cJSON_GetStringValue(item) ?: "", text))
			return item;
	return NULL;
}

static bool covers(const cJSON *point, const cJSON *wanted, const char *list)
{
	const cJSON *fields = pk_get(wanted, list), *field;

	cJSON_ArrayForEach(field, fields)
		if (!find(pk_get(point, list), NULL, field->valuestring))
			return false;
	return true;
}

static int compare(const char *path, const cJSON *session, const cJSON *wanted,
		   struct pk_error *error)
{
	const char *socket = pk_get_text(pk_get(wanted, "sinks")->child, "config.endpoint");
	const cJSON *wanted_points = pk_get(wanted, "points"), *point;

	if (!pk_streq(pk_get_text(session, "name"), "Default"))
		return pk_fail(error, -EINVAL, "%s has no trace session called Default", path);
	if (!find(pk_get(session, "sinks"), "config.endpoint", socket))
		return pk_fail(error, -EINVAL, "%s has no sink at %s", path, socket);
	cJSON_ArrayForEach(point, wanted_points) {
		const char *name = pk_get_text(point, "name");
		const cJSON *given = find(pk_get(session, "points"), "name", name);

		if (!covers(given, point, "context_fields") ||
		    !covers(given, point, "optional_fields"))
			return pk_fail(error, -EINVAL, "%s lacks %sthe point %s", path,
				       given ? "a field of " : "", name);
	}
	return 0;
}

int pk_trace_config_check(const char *path, const char *state_dir, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *given = NULL, *wanted = NULL;
	__autobuf struct pk_buf text = {};
	int r = read_json(path, &given);

	if (r == -EBADMSG)
		return pk_fail(error, r, "%s is not JSON", path);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot read %s", path);
	r = pk_trace_config_write(state_dir, &text, error);
	if (r < 0)
		return r;
	wanted = cJSON_Parse(text.data);
	if (!wanted)
		return pk_fail(error, -ENOMEM, "out of memory");
	return compare(path, pk_get(given, "trace_session"), pk_get(wanted, "trace_session"),
		       error);
}

static const char *config_among(const cJSON *args)
{
	const cJSON *arg;

	cJSON_ArrayForEach(arg, args) {
		const char *word = cJSON_GetStringValue(arg) ?: "";
		const char *rest = pk_text_after(word + strspn(word, "-"), FLAG);

		if (rest && (!*rest || *rest == '='))
			return *rest ? rest + 1 : cJSON_GetStringValue(arg->next);
	}
	return NULL;
}

/* The shim's file is flat, with one `key = "value"` on a line. */
static bool value_in_toml(const char *text, const char *key, char value[PATH_MAX])
{
	for (const char *line = text; line; line = strchr(line + 1, '\n')) {
		const char *rest = pk_text_after(line + strspn(line, "\n\t \""), key);

		if (rest && sscanf(rest + (*rest == '"'), " = %*1[\"']%4095[^\"'\n]", value) == 1)
			return true;
		if (!*line)
			break;
	}
	return false;
}

static int visit_shim(const char *path, const char *name, pk_trace_runtime_fn *visit, void *context)
{
	__autobuf struct pk_buf text = {};
	int r = pk_fs_read(AT_FDCWD, path, FILE_MAX, &text);
	char config[PATH_MAX];

	if (r == 0)
		visit(context, name,
		      value_in_toml(pk_buf_str(&text), FLAG, config) ? config : NULL);
	return r;
}

int pk_trace_find_in_docker(const char *path, pk_trace_runtime_fn *visit, void *context)
{
	__cleanup(cJSON_Deletep) cJSON *settings = NULL;
	int r = read_json(path, &settings);
	const cJSON *runtimes = pk_get(settings, "runtimes"), *runtime;

	if (!cJSON_IsObject(runtimes))
		return r;
	cJSON_ArrayForEach(runtime, runtimes) {
		if (pk_text_after(pk_text_basename(pk_get_text(runtime, "path")), "runsc"))
			visit(context, runtime->string,
			      config_among(pk_get(runtime, "runtimeArgs")));
		else if (strstr(pk_get_text(runtime, "runtimeType"), "runsc") &&
			 visit_shim(pk_get_text(runtime, "options.ConfigPath"), runtime->string,
				    visit, context) < 0)
			visit(context, runtime->string, NULL);
	}
	return 0;
}

int pk_trace_find_in_containerd(const char *path, pk_trace_runtime_fn *visit, void *context)
{
	return visit_shim(path, "runsc", visit, context);
}
