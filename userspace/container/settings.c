#include "container/settings.h"

#include <string.h>

#include "base/clock.h"

static int read_labels(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_selector_labels *labels = target;

	if (node->type != PK_NODE_OBJECT)
		return pk_read_mismatch(reader, node, "an object, as in {\"KEY\": \"PATTERN\"}");
	labels->items = PK_ARENA_NEW(reader->arena, struct pk_label_patterns, node->count);
	if (!labels->items)
		return pk_read_no_memory(reader);
	pk_node_for_each(member, node) {
		struct pk_label_patterns *label = &labels->items[labels->count++];
		int r = pk_read_strings(reader, member, &label->values);

		if (r < 0)
			return r;
		if (!label->values.count)
			return pk_read_fail(reader, member,
					    "a label needs a pattern; \"*\" takes any value");
		label->key = member->key;
	}
	return 0;
}

static int read_selector(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"image", pk_read_strings, offsetof(struct pk_selector, image)},
		{"name", pk_read_strings, offsetof(struct pk_selector, name)},
		{"namespace", pk_read_strings, offsetof(struct pk_selector, namespace)},
		{"labels", read_labels, offsetof(struct pk_selector, labels)},
		{"policy", pk_read_string, offsetof(struct pk_selector, policy)},
		{},
	};
	struct pk_selector *selector = target;
	int r = pk_read_object(reader, node, keys, selector);

	if (r == 0 && !selector->image.count && !selector->name.count &&
	    !selector->namespace.count && !selector->labels.count)
		return pk_read_fail(reader, node,
				    "a selector needs an image, a name, a namespace or labels; "
				    "\"name\": \"*\" takes every container");
	return r;
}

static int read_selectors(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_selectors *list = target;

	return pk_read_list(reader, node, read_selector, sizeof(*list->items), &list->items,
			    &list->count);
}

void pk_container_settings_init(struct pk_container_settings *settings)
{
	static const char *const runtimes[] = {
		"{/usr/local,/usr,}/{sbin,bin}/{runc,crun,runsc,youki,buildkit-runc}",
		"/usr/{lib/cri-o-runc/sbin,libexec/crio,libexec/podman}/{runc,crun}",
		"/var/lib/{rancher/*/data/*,k0s}/bin/runc",
		"/snap/{docker,microk8s}/current/bin/runc",
		"/{opt,home/kubernetes}/bin/runc",
		"/usr{/local,}/bin/{krun,crun-wasm}",
	};

	*settings = (struct pk_container_settings){
		.runtimes = {(const char **)runtimes, ARRAY_SIZE(runtimes)},
		.host_root = "/",
		.start_timeout = 30 * PK_SEC,
		.json = "true",
	};
}

int pk_container_settings_read(struct pk_doc_reader *reader, const struct pk_node *node,
			       void *target)
{
#define AT(member) offsetof(struct pk_container_settings, member)
	static const struct pk_key keys[] = {
		{"select", read_selectors, AT(select)},
		{"labels", pk_read_strings, AT(labels)},
		{"runtimes", pk_read_strings, AT(runtimes)},
		{"host_root", pk_read_string, AT(host_root)},
		{"cgroup", pk_read_string, AT(cgroup)},
		{"start_timeout", pk_read_period, AT(start_timeout)},
		{},
	};
	struct pk_container_settings *settings = target;
	__autobuf struct pk_buf json = {};

	if (node->type == PK_NODE_BOOL)
		return pk_read_bool(reader, node, &settings->enabled);
	if (node->type != PK_NODE_OBJECT)
		return pk_read_mismatch(reader, node, "true, false or an object");

	pk_node_write(node, &json);
	settings->enabled = true;
	settings->json = pk_arena_strdup(reader->arena, pk_buf_str(&json));
	if (json.failed || !settings->json)
		return pk_read_no_memory(reader);
	return pk_read_object(reader, node, keys, settings);
}

int pk_container_settings_parse(struct pk_arena *arena, const char *json,
				struct pk_container_settings *settings, struct pk_error *error)
{
	struct pk_doc_reader reader = {.arena = arena, .error = error};
	struct pk_node *root;

	pk_container_settings_init(settings);
	return pk_doc_parse(arena, "containers", json, strlen(json), &root, error)
		       ?: pk_container_settings_read(&reader, root, settings);
}
