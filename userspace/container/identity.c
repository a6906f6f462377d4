#include "container/identity.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/bolt.h"
#include "container/sqlite.h"
#include "container/words.h"

#define DOCUMENT_MAX (16 << 20)
#define CRI "io.kubernetes.cri."
#define CRIO "io.kubernetes.cri-o."
#define DOCKER_RESOLVER "127.0.0.11"

struct reading {
	const struct pk_shim *shim;
	struct pk_identity *identity;
	const cJSON *spec;
	const cJSON *annotations;
	char namespace[NAME_MAX + 1]; /* containerd's */
	char path[PATH_MAX];	      /* the last that was made, for an error to name */
};

/* The annotations that place a container in its pod. */
struct pod_keys {
	const char *pod_id;
	const char *name;
	const char *image;
	int depth; /* of a bundle, below the directory that has them all */
};

static const struct pod_keys containerd_keys = {CRI "sandbox-id", CRI "container-name",
						CRI "image-name", 1};
static const struct pod_keys crio_keys = {CRIO "SandboxID", "io.kubernetes.container.name",
					  CRIO "ImageName", 2};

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

static const char *keep_text(struct reading *reading, const char *text)
{
	return cJSON_GetStringValue(keep(reading, cJSON_CreateString(text)));
}

/*
 * Docker starts its resolver in each container that joins a network of a user's. One that shares
 * another's network has that one's resolv.conf, beside the state that counts.
 */
static void read_docker_networks(struct reading *reading, const cJSON *config)
{
	struct pk_identity *identity = reading->identity;
	/* Docker first saves that path after the start. Until then, the file just read will do. */
	const char *resolv = text_of(config, "ResolvConfPath") ?: keep_text(reading, reading->path);
	const cJSON *network;

	if (!config || !resolv)
		return;
	identity->changes_in =
		keep_text(reading, path_of(reading, "%.*s", pk_path_up(resolv, 1), resolv));
	config = load(reading,
		      path_of(reading, "%.*s/config.v2.json", pk_path_up(resolv, 1), resolv));
	cJSON_ArrayForEach(network, pk_get(config, "NetworkSettings.Networks")) {
		if (!network->string || !text_of(network, "EndpointID"))
			continue;
		if (identity->own_kernel)
			identity->networks += cJSON_IsTrue(pk_get(config, "State.Running")) != 0;
		else if (pk_choice_index("bridge|host|none", network->string) < 0)
			identity->resolver = DOCKER_RESOLVER;
	}
}

/* Docker's directory is wherever the container's /etc/hostname and the like come from. */
static const cJSON *find_docker_config(struct reading *reading)
{
	const cJSON *config = NULL, *mount;

	cJSON_ArrayForEach(mount, pk_get(reading->spec, "mounts")) {
		const char *source = pk_get_text(mount, "source");
		int len = pk_path_up(source, 2);

		if (!config && len == pk_path_up(source, 3) + (int)strlen("/containers") &&
		    pk_text_after(source + pk_path_up(source, 3), "/containers/"))
			config = load(reading, path_of(reading, "%.*s/%s/config.v2.json", len,
						       source, reading->identity->id));
	}
	return config;
}

/* With `userns-remap` the namespace is moby-UID.GID, and the directory /var/lib/docker/UID.GID. */
static int read_docker(struct reading *reading, const cJSON *config)
{
	struct pk_identity *identity = reading->identity;
	const char *remapped = pk_text_after(reading->namespace, "moby-");

	if (!config)
		config = load(reading,
			      path_of(reading, "/var/lib/docker/%s%scontainers/%s/config.v2.json",
				      remapped ?: "", remapped ? "/" : "", identity->id));

	identity->runtime = "docker";
	identity->name = pk_text_after(pk_get_text(config, "Name"), "/");
	identity->image = text_of(pk_get(config, "Config"), "Image");
	add_labels(reading, pk_get(config, "Config.Labels"));
	read_docker_networks(reading, config);
	return config ? 0 : -ENOENT;
}

/* The containers of a pod that has a kernel of its own have bundles, but no processes here. */
static int read_members(struct reading *reading, const struct pod_keys *keys)
{
	struct pk_identity *identity = reading->identity;
	const char *bundle = reading->shim->bundle;
	__cleanup(closedirp) DIR *listing = NULL;
	struct dirent *entry;

	identity->pod_id = text_of(reading->annotations, keys->pod_id);
	if (!identity->holds_a_pod || !identity->own_kernel)
		return 0;
	identity->changes_in = keep_text(
		reading, path_of(reading, "%.*s", pk_path_up(bundle, keys->depth), bundle));
	listing = pk_fs_list(AT_FDCWD, reading->path);
	while (listing && (entry = pk_fs_next(listing))) {
		__autobuf struct pk_buf text = {};
		char file[PATH_MAX];
		const cJSON *facts;
		cJSON *member;
		int r;

		snprintf(file, sizeof(file), "%s%s/config.json", entry->d_name,
			 bundle + pk_path_up(bundle, keys->depth - 1));
		r = pk_fs_read(dirfd(listing), file, DOCUMENT_MAX, &text);
		if (r < 0 && r != -ENOENT && r != -ENOTDIR)
			return r;
		if (pk_streq(entry->d_name, identity->id) ||
		    !strstr(pk_buf_str(&text), identity->id))
			continue;
		facts = parse(reading, text.data);
		/* It may be half written. */
		if (!facts)
			return -EAGAIN;
		facts = pk_get(facts, "annotations");
		if (!says(facts, keys->pod_id, identity->id))
			continue;
		member = cJSON_CreateObject();
		cJSON_AddStringToObject(member, "name", text_of(facts, keys->name) ?: "");
		cJSON_AddStringToObject(member, "image", text_of(facts, keys->image) ?: "");
		cJSON_AddItemToArray(identity->members, member);
	}
	return listing ? 0 : -errno;
}

/* The bundle is STORAGE/overlay-containers/ID/userdata. */
static int read_podman(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	const char *bundle = reading->shim->bundle;
	__autobuf struct pk_buf text = {};
	const cJSON *config;
	int r;

	r = pk_bolt_get(
		path_of(reading, "%.*s/libpod/bolt_state.db", pk_path_up(bundle, 3), bundle),
		(const char *[]){"ctr", identity->id, "config", NULL}, &text);
	for (int i = 0; r == -ENOENT && i < 2; i++)
		r = pk_sqlite_get(path_of(reading, "%.*s/%sdb.sql", pk_path_up(bundle, 3), bundle,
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
	const cJSON *pod =
		pk_get(load(reading,
			    path_of(reading, "%.*s/%s/userdata/config.json", pk_path_up(bundle, 2),
				    bundle, text_of(own, crio_keys.pod_id) ?: identity->id)),
		       "annotations");

	identity->runtime = "cri-o";
	identity->name = text_of(own, crio_keys.name);
	identity->image = text_of(own, crio_keys.image);
	identity->pod = text_of(own, "io.kubernetes.pod.name");
	identity->namespace = text_of(own, "io.kubernetes.pod.namespace");
	identity->holds_a_pod = says(own, CRIO "ContainerType", "sandbox");
	add_labels(reading, parse(reading, text_of(pod, CRIO "Annotations")));
	add_labels(reading, parse(reading, text_of(pod, CRIO "Labels")));
	return pod ? read_members(reading, &crio_keys) : -ENOENT;
}

/* The bundle is STATE/PLUGIN/NAMESPACE/ID, and its `work` leads to the like under containerd's
 * root. */
static int ask_containerd(struct reading *reading, const char *kind, const char *id,
			  const char *key, const char *subkey, struct pk_buf *out)
{
	char work[PATH_MAX] = "";

	if (readlink(path_of(reading, "%s/work", reading->shim->bundle), work, sizeof(work) - 1) <
	    0)
		return -errno;
	return pk_bolt_get(path_of(reading, "%.*s/io.containerd.metadata.v1.bolt/meta.db",
				   pk_path_up(work, 3), work),
			   (const char *[]){"v1", reading->namespace, kind, id, key, subkey, NULL},
			   out);
}

/* Unless it is told to, containerd passes none of a pod's annotations on to the bundle. */
static int read_containerd_pod(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	const cJSON *own = reading->annotations;
	const char *id = text_of(own, containerd_keys.pod_id) ?: identity->id;
	__autobuf struct pk_buf value = {};
	const cJSON *pod;
	int r = ask_containerd(reading, "containers", id, "extensions",
			       "io.cri-containerd.sandbox.metadata", &value);

	/* A pod that a shim's own controller runs has no first container. */
	if (r == -ENOENT)
		r = ask_containerd(reading, "sandboxes", id, "extensions", "metadata", &value);
	/* It is JSON, in a protobuf Any. */
	pod = parse(reading, memmem(pk_buf_str(&value), value.len, "{\"", 2));
	add_labels(reading, pk_get(pod, "Metadata.Config.annotations"));
	add_labels(reading, pk_get(pod, "Metadata.Config.labels"));

	identity->name = text_of(own, containerd_keys.name);
	identity->image = text_of(own, containerd_keys.image);
	identity->pod = text_of(own, CRI "sandbox-name");
	identity->namespace = text_of(own, CRI "sandbox-namespace");
	identity->holds_a_pod = says(own, CRI "container-type", "sandbox");
	if (r < 0 || !pk_get(pod, "Metadata.Config"))
		return r < 0 ? r : -EBADMSG;
	return read_members(reading, &containerd_keys);
}

static int read_containerd(struct reading *reading)
{
	struct pk_identity *identity = reading->identity;
	__autobuf struct pk_buf text = {};
	int r;

	identity->runtime = "containerd";
	if (text_of(reading->annotations, CRI "container-type"))
		return read_containerd_pod(reading);

	r = ask_containerd(reading, "containers", identity->id, "image", NULL, &text);
	if (r < 0)
		return r;
	if (text.len)
		identity->image = keep_text(reading, text.data);

	r = ask_containerd(reading, "containers", identity->id, "labels", NULL, &text);
	for (size_t at = 0; r == 0 && at < text.len;) {
		const char *key = text.data + at;
		const char *value = key + strlen(key) + 1;

		cJSON_AddStringToObject(identity->labels, key, value);
		at += strlen(key) + strlen(value) + 2;
	}
	/* Docker leaves this one, and keeps the container's own labels to itself. */
	if (text_of(identity->labels, "com.docker/engine.bundle.path") &&
	    !pk_text_after(reading->namespace, "plugins.moby"))
		return read_docker(reading, NULL);
	identity->name = text_of(identity->labels, "nerdctl/name");
	return r == -ENOENT ? 0 : r;
}

/* An annotation will do here: a container that lies only does without its runtime's pardon. */
static bool runs_wasm(const struct reading *reading)
{
	static const char *const shims[] = {"wasm", "wamr", "-spin", "slight", "-wws", "lunatic"};
	const cJSON *own = reading->annotations;
	const char *command =
		cJSON_GetStringValue(cJSON_GetArrayItem(pk_get(reading->spec, "process.args"), 0));
	const char *suffix = command ? strrchr(command, '.') : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(shims); i++)
		if (pk_text_after(reading->shim->program, "containerd-shim") &&
		    strstr(reading->shim->program, shims[i]))
			return true;
	return reading->shim->has_wasm || says(own, "run.oci.handler", "wasm") ||
	       says(own, "module.wasm.image/variant", "compat") ||
	       (suffix && pk_choice_index(".wasm|.wat", suffix) >= 0);
}

/* A pod chooses where it is mounted, but it always comes from .../pods/UID/containers/NAME/X. */
static const char *find_termination_log(const struct reading *reading)
{
	char own[NAME_MAX + sizeof("/containers//")];
	const cJSON *mount;

	snprintf(own, sizeof(own), "/containers/%s/", reading->identity->name ?: "");
	cJSON_ArrayForEach(mount, pk_get(reading->spec, "mounts")) {
		const char *source = pk_get_text(mount, "source");

		if (pk_text_after(source + pk_path_up(source, 5), "/pods/") &&
		    pk_text_after(source + pk_path_up(source, 3), own))
			return source;
	}
	return NULL;
}

/* No engine knows more of it than its bundle does. */
static int read_bare(struct reading *reading, const char *runtime, bool names_it)
{
	struct pk_identity *identity = reading->identity;

	identity->runtime = runtime;
	if (names_it)
		identity->name =
			keep_text(reading, path_of(reading, "%s-%s", runtime, identity->id));
	return 0;
}

static int read_engine(struct reading *reading)
{
	const char *bundle = reading->shim->bundle;
	const cJSON *docker;

	if (reading->shim->kind == PK_SHIM_RUN)
		return read_bare(reading, "oci", false);
	if (reading->shim->kind == PK_SHIM_BUILDKIT)
		return read_bare(reading, "buildkit", true);
	if (reading->shim->kind == PK_SHIM_BUILDAH)
		return read_bare(reading, "buildah", false);
	if (pk_streq(pk_text_basename(bundle), "userdata"))
		return says(reading->annotations, "io.container.manager", "cri-o")
			       ? read_crio(reading)
			       : read_podman(reading);

	snprintf(reading->namespace, sizeof(reading->namespace), "%.*s",
		 pk_path_up(bundle, 1) - pk_path_up(bundle, 2) - 1,
		 bundle + pk_path_up(bundle, 2) + 1);
	/* Docker can be told to use any namespace. */
	docker = find_docker_config(reading);
	if (docker || pk_streq(reading->namespace, "moby"))
		return read_docker(reading, docker);
	return read_containerd(reading);
}

int pk_identity_read(const struct pk_shim *shim, const char *id, struct pk_identity *identity,
		     struct pk_error *error)
{
	struct reading reading = {.shim = shim, .identity = identity};
	int r;

	*identity = (struct pk_identity){.id = id, .documents = cJSON_CreateArray()};
	identity->labels = (cJSON *)keep(&reading, cJSON_CreateObject());
	identity->members = (cJSON *)keep(&reading, cJSON_CreateArray());
	reading.spec = load(&reading, path_of(&reading, "%s/config.json", shim->bundle));
	if (!reading.spec)
		return pk_fail(error, -ESRCH, "cannot read %s", reading.path);
	reading.annotations = pk_get(reading.spec, "annotations");
	identity->own_kernel = pk_shim_own_kernel(shim, false);
	identity->in_process = identity->own_kernel ? shim->has_libkrun : runs_wasm(&reading);
	identity->cgroup = text_of(pk_get(reading.spec, "linux"), "cgroupsPath");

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
