#include "container/identity.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/bolt.h"
#include "container/sqlite.h"

#define DOCUMENT_MAX (16 << 20)
#define CRI "io.kubernetes.cri."
#define CRIO "io.kubernetes.cri-o."

struct reading {
	const struct pk_shim *shim;
	struct pk_identity *identity;
	const cJSON *spec;
	const cJSON *annotations;
	char path[PATH_MAX]; /* the last that was made, for an error to name */
};

static __printf(2, 3) const char *path_of(struct reading *reading, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	vsnprintf(reading->path, sizeof(reading->path), format, list);
	va_end(list);
	return reading->path;
}

static const cJSON *keep(struct reading *reading, cJSON *document)
{
	return cJSON_AddItemToArray(reading->identity->documents, document) ? document : NULL;
}

static const cJSON *parse(struct reading *reading, const char *text)
{
	return keep(reading, text ? cJSON_Parse(text) : NULL);
}

static const cJSON *load(struct reading *reading, const char *path)
{
	__autobuf struct pk_buf text = {};

	return pk_fs_read(AT_FDCWD, path, DOCUMENT_MAX, &text) < 0 ? NULL
								   : parse(reading, text.data);
}

/* pk_get() would split the key at its dots. */
static const char *text_of(const cJSON *object, const char *key)
{
	const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));

	return text && *text ? text : NULL;
}

static bool says(const cJSON *object, const char *key, const char *value)
{
	return pk_streq(text_of(object, key) ?: "", value);
}

/* The first to give a key wins. */
static void add_labels(struct reading *reading, const cJSON *object)
{
	const cJSON *label;

	cJSON_ArrayForEach(label, object)
		if (label->string && cJSON_IsString(label))
			cJSON_AddStringToObject(reading->identity->labels, label->string,
						label->valuestring);
}

/* The length of the path without its last few components. */
static int up(const char *path, int levels)
{
	int len = (int)strlen(path);

	while (len && levels)
		levels -= path[--len] == '/';
	return len;
}

/* Docker's directory is wherever the container's /etc/hostname and the like come from. */
static int read_docker(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	const cJSON *config = NULL, *mount;

	cJSON_ArrayForEach(mount, pk_get(reading->spec, "mounts")) {
		const char *source = pk_get_text(mount, "source");
		int len = up(source, 2);

		if (!config && len == up(source, 3) + (int)strlen("/containers") &&
		    pk_text_after(source + up(source, 3), "/containers/"))
			config = load(reading, path_of(reading, "%.*s/%s/config.v2.json", len,
						       source, identity->id));
	}
	if (!config)
		config = load(reading,
			      path_of(reading, "/var/lib/docker/containers/%s/config.v2.json",
				      identity->id));

	identity->runtime = "docker";
	identity->name = pk_text_after(pk_get_text(config, "Name"), "/");
	identity->image = text_of(pk_get(config, "Config"), "Image");
	add_labels(reading, pk_get(config, "Config.Labels"));
	return config ? 0 : -ENOENT;
}

/* The bundle is STORAGE/overlay-containers/ID/userdata. */
static int read_podman(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	const char *bundle = reading->shim->bundle;
	__autobuf struct pk_buf text = {};
	const cJSON *config;
	int r;

	r = pk_bolt_get(path_of(reading, "%.*s/libpod/bolt_state.db", up(bundle, 3), bundle),
			(const char *[]){"ctr", identity->id, "config", NULL}, &text);
	for (int i = 0; r == -ENOENT && i < 2; i++)
		r = pk_sqlite_get(path_of(reading, "%.*s/%sdb.sql", up(bundle, 3), bundle,
					  i ? "libpod/" : ""),
				  "SELECT JSON FROM ContainerConfig WHERE ID = ?", identity->id,
				  &text);
	config = parse(reading, text.data);

	identity->runtime = "podman";
	identity->name = text_of(config, "name");
	identity->image = text_of(config, "rootfsImageName");
	identity->holds_a_pod = cJSON_IsTrue(pk_get(config, "pause"));
	add_labels(reading, pk_get(config, "labels"));
	return r < 0 || config ? r : -EBADMSG;
}

static int read_crio(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	const char *bundle = reading->shim->bundle;
	const cJSON *own = reading->annotations;
	const cJSON *pod = pk_get(
		load(reading, path_of(reading, "%.*s/%s/userdata/config.json", up(bundle, 2),
				      bundle, text_of(own, CRIO "SandboxID") ?: identity->id)),
		"annotations");

	identity->runtime = "cri-o";
	identity->name = text_of(own, "io.kubernetes.container.name");
	identity->image = text_of(own, CRIO "ImageName");
	identity->pod = text_of(own, "io.kubernetes.pod.name");
	identity->namespace = text_of(own, "io.kubernetes.pod.namespace");
	identity->holds_a_pod = says(own, CRIO "ContainerType", "sandbox");
	add_labels(reading, parse(reading, text_of(pod, CRIO "Annotations")));
	add_labels(reading, parse(reading, text_of(pod, CRIO "Labels")));
	return pod ? 0 : -ENOENT;
}

/* The bundle is STATE/PLUGIN/NAMESPACE/ID, and its `work` leads to the like under containerd's
 * root. */
static int ask_containerd(struct reading *reading, const char *id, const char *key,
			  const char *subkey, struct pk_buf *out)
{
	const char *bundle = reading->shim->bundle;
	char work[PATH_MAX] = "", namespace[NAME_MAX + 1];

	snprintf(namespace, sizeof(namespace), "%.*s", up(bundle, 1) - up(bundle, 2) - 1,
		 bundle + up(bundle, 2) + 1);
	if (readlink(path_of(reading, "%s/work", bundle), work, sizeof(work) - 1) < 0)
		return -errno;
	return pk_bolt_get(
		path_of(reading, "%.*s/io.containerd.metadata.v1.bolt/meta.db", up(work, 3), work),
		(const char *[]){"v1", namespace, "containers", id, key, subkey, NULL}, out);
}

/* Unless it is told to, containerd passes none of a pod's annotations on to the bundle. */
static int read_containerd_pod(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	const cJSON *own = reading->annotations;
	__autobuf struct pk_buf value = {};
	const cJSON *pod;
	int r = ask_containerd(reading, text_of(own, CRI "sandbox-id") ?: identity->id,
			       "extensions", "io.cri-containerd.sandbox.metadata", &value);

	/* It is JSON, in a protobuf Any. */
	pod = parse(reading, memmem(pk_buf_str(&value), value.len, "{\"", 2));
	add_labels(reading, pk_get(pod, "Metadata.Config.annotations"));
	add_labels(reading, pk_get(pod, "Metadata.Config.labels"));

	identity->name = text_of(own, CRI "container-name");
	identity->image = text_of(own, CRI "image-name");
	identity->pod = text_of(own, CRI "sandbox-name");
	identity->namespace = text_of(own, CRI "sandbox-namespace");
	identity->holds_a_pod = says(own, CRI "container-type", "sandbox");
	return r < 0 || pod ? r : -EBADMSG;
}

static int read_containerd(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	__autobuf struct pk_buf text = {};
	int r;

	identity->runtime = "containerd";
	if (text_of(reading->annotations, CRI "container-type"))
		return read_containerd_pod(reading);

	r = ask_containerd(reading, identity->id, "image", NULL, &text);
	if (r < 0)
		return r;
	if (text.len)
		identity->image =
			cJSON_GetStringValue(keep(reading, cJSON_CreateString(text.data)));

	r = ask_containerd(reading, identity->id, "labels", NULL, &text);
	for (size_t at = 0; r == 0 && at < text.len;) {
		const char *key = text.data + at;
		const char *value = key + strlen(key) + 1;

		cJSON_AddStringToObject(identity->labels, key, value);
		at += strlen(key) + strlen(value) + 2;
	}
	identity->name = text_of(identity->labels, "nerdctl/name");
	return r == -ENOENT ? 0 : r;
}

/* Goes by what the shim was told to run, which nothing in the container can change. */
static const char *find_own_kernel(struct reading *reading)
{
	static const char *const kinds[][2] = {
		{"runsc", "gvisor"},
		{"kata", "kata"},
		{"firecracker", "firecracker"},
	};
	const struct pk_shim *shim = reading->shim;
	char binary[PATH_MAX] = "";

	pk_fs_read_small(AT_FDCWD, path_of(reading, "%s/runtime", shim->bundle), binary,
			 sizeof(binary));
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strstr(shim->program, kinds[i][0]) || strstr(shim->runtime, kinds[i][0]) ||
		    strstr(pk_text_basename(binary), kinds[i][0]))
			return kinds[i][1];
	return NULL;
}

/* A pod chooses where it is mounted, but it always comes from .../pods/UID/containers/NAME/X. */
static const char *find_termination_log(const struct reading *reading)
{
	char own[NAME_MAX + sizeof("/containers//")];
	const cJSON *mount;

	snprintf(own, sizeof(own), "/containers/%s/", reading->identity->name ?: "");
	cJSON_ArrayForEach(mount, pk_get(reading->spec, "mounts")) {
		const char *source = pk_get_text(mount, "source");

		if (pk_text_after(source + up(source, 5), "/pods/") &&
		    pk_text_after(source + up(source, 3), own))
			return source;
	}
	return NULL;
}

static int read_engine(struct reading *reading)
{
	const char *bundle = reading->shim->bundle;

	if (pk_streq(pk_text_basename(bundle), "userdata"))
		return says(reading->annotations, "io.container.manager", "cri-o")
			       ? read_crio(reading)
			       : read_podman(reading);
	return pk_text_after(bundle + up(bundle, 2), "/moby/") ? read_docker(reading)
							       : read_containerd(reading);
}

int pk_identity_read(const struct pk_shim *shim, const char *id, struct pk_identity *identity,
		     struct pk_error *error)
{
	struct reading reading = {.shim = shim, .identity = identity};
	int r;

	*identity = (struct pk_identity){.id = id, .documents = cJSON_CreateArray()};
	identity->labels = (cJSON *)keep(&reading, cJSON_CreateObject());
	reading.spec = load(&reading, path_of(&reading, "%s/config.json", shim->bundle));
	if (!reading.spec)
		return pk_fail(error, -ESRCH, "cannot read %s", reading.path);
	reading.annotations = pk_get(reading.spec, "annotations");
	identity->own_kernel = find_own_kernel(&reading);

	r = read_engine(&reading);
	identity->partial = r < 0;
	add_labels(&reading, reading.annotations);
	if (identity->pod)
		identity->termination_log = find_termination_log(&reading);
	if (identity->holds_a_pod && identity->pod)
		identity->name = identity->pod;
	identity->name = identity->name ?: id;
	return r < 0 ? pk_fail_errno(error, r, "cannot find it in %s", reading.path) : 0;
}

void pk_identity_release(struct pk_identity *identity)
{
	cJSON_Delete(identity->documents);
}
