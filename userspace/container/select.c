#include "container/select.h"

#include <fnmatch.h>

#include "base/json.h"
#include "base/text.h"

#define POLICY_LABEL "picket.policy"
/* With every byte escaped, the request still fits the control socket. */
#define TEXT_MAX 255
#define LABELS_BYTES 2048

static bool matches(const struct pk_strings *patterns, const char *text)
{
	for (size_t i = 0; text && i < patterns->count; i++)
		if (fnmatch(patterns->items[i], text, 0) == 0)
			return true;
	return false;
}

static bool admits(const struct pk_strings *patterns, const char *text)
{
	return !patterns->count || matches(patterns, text);
}

/* Any with that key will do, or an annotation could hide a pod's label of the same name. */
static bool has_label(const cJSON *labels, const struct pk_label_patterns *wanted)
{
	const cJSON *label;

	cJSON_ArrayForEach(label, labels)
		if (pk_streq(label->string, wanted->key) &&
		    matches(&wanted->values, label->valuestring))
			return true;
	return false;
}

static bool admits_container(const struct pk_selector *selector, const char *name,
			     const char *image)
{
	return admits(&selector->image, image) && admits(&selector->name, name);
}

/* The first of a pod's containers that it takes, or that any would if it is NULL. */
static const cJSON *find_member(const struct pk_selector *selector,
				const struct pk_identity *identity)
{
	const cJSON *member;

	cJSON_ArrayForEach(member, identity->members) {
		const char *image = pk_get_text(member, "image");

		if (!selector || admits_container(selector, pk_get_text(member, "name"), image) ||
		    admits_container(selector, identity->name, image))
			return member;
	}
	return NULL;
}

static bool selects(const struct pk_selector *selector, const struct pk_identity *identity)
{
	for (size_t i = 0; i < selector->labels.count; i++)
		if (!has_label(identity->labels, &selector->labels.items[i]))
			return false;
	return admits(&selector->namespace, identity->namespace) &&
	       (admits_container(selector, identity->name, identity->image) ||
		find_member(selector, identity));
}

/* Whether what could not be read might have made it match. Only a pod's bundle names it. */
static bool may_select(const struct pk_selector *selector, const struct pk_identity *identity)
{
	struct pk_selector known = *selector;

	if (!identity->partial || !selector->labels.count)
		return false;
	known.labels.count = 0;
	if (!identity->pod)
		known.image.count = known.name.count = 0;
	return selects(&known, identity);
}

/* Returns false if it cannot tell: a later entry must not take it under a laxer policy. */
static bool find_selector(const struct pk_identity *identity, const struct pk_selectors *list,
			  const struct pk_selector **found)
{
	for (size_t i = 0; !*found && i < list->count; i++) {
		if (selects(&list->items[i], identity))
			*found = &list->items[i];
		else if (may_select(&list->items[i], identity))
			return false;
	}
	return true;
}

static void put(struct pk_buf *out, const char *key, const char *text)
{
	if (text)
		pk_json_stringn(out, key, text, strnlen(text, TEXT_MAX));
}

static void put_labels(const cJSON *labels, const struct pk_strings *wanted, struct pk_buf *out)
{
	size_t start = out->len;
	const cJSON *label;

	pk_json_object(out, "labels");
	cJSON_ArrayForEach(label, labels)
		if (out->len - start < LABELS_BYTES && strlen(label->string) <= TEXT_MAX &&
		    matches(wanted, label->string) &&
		    label == cJSON_GetObjectItemCaseSensitive(labels, label->string))
			put(out, label->string, label->valuestring);
	pk_json_object_end(out);
}

void pk_select_container(const struct pk_identity *identity,
			 const struct pk_container_settings *settings, struct pk_buf *out)
{
	const struct pk_selector *selector = NULL;
	const cJSON *member;
	const char *label = cJSON_GetStringValue(
		cJSON_GetObjectItemCaseSensitive(identity->labels, POLICY_LABEL));

	if (!find_selector(identity, &settings->select, &selector))
		return;
	/* With a kernel of its own, the whole pod runs in that first container. */
	if ((!selector && !label) || (identity->holds_a_pod && !identity->own_kernel))
		return;

	member = find_member(selector, identity);
	pk_json_object(out, NULL);
	put(out, "name", identity->name);
	/* Whoever runs the host has the last word over whoever labels a container. */
	put(out, "policy", selector && selector->policy ? selector->policy : label);
	put(out, "runtime", identity->runtime);
	put(out, "container_id", identity->id);
	put(out, "image", member ? pk_get_text(member, "image") : identity->image);
	put(out, "pod", identity->pod);
	put(out, "namespace", identity->namespace);
	put(out, "own_kernel", identity->own_kernel);
	put(out, "resolver", identity->resolver);
	if (identity->networks)
		pk_json_uint(out, "networks", identity->networks);
	if (identity->in_process)
		pk_json_bool(out, "in_process", true);
	put(out, "termination_log", identity->termination_log);
	put_labels(identity->labels, &settings->labels, out);
	pk_json_object_end(out);
}

bool pk_select_looks_at_members(const struct pk_container_settings *settings)
{
	for (size_t i = 0; i < settings->select.count; i++)
		if (settings->select.items[i].image.count || settings->select.items[i].name.count)
			return true;
	return false;
}
