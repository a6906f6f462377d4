/* From the text of a policy to the compiled one. */
#include "base/text.h"
#include "policy/rules.h"
#include "policy/sections.h"
#include "policy/source.h"

static int read_mode(struct pk_doc_reader *reader, const struct pk_node *node, void *observe)
{
	static const char *const modes[] = {"enforce", "observe"};
	int r = pk_read_choice(reader, node, "mode", modes, ARRAY_SIZE(modes));

	*(bool *)observe = r == 1;
	return MIN(r, 0);
}

/* A section may rely on those above it. */
static const struct pk_key sections[] = {
	{"$schema", pk_read_note, 0},
	{"version", NULL, 0},
	{"extends", NULL, 0},
	{"description", pk_read_note, 0},
	{PK_LINKS_KEY, pk_read_links, offsetof(struct pk_policy, links)},
	{"mode", read_mode, offsetof(struct pk_policy, observe)},
	{"limits", pk_read_limits, offsetof(struct pk_policy, limits)},
	{"network", pk_read_network, 0},
	{"files", pk_read_files, offsetof(struct pk_policy, files)},
	{"expect", pk_read_expectations, offsetof(struct pk_policy, expect)},
	{"exec", pk_read_exec, 0},
	{"tools", pk_read_tools, 0},
	{"score", pk_read_score, 0},
	{"rules", pk_read_rules, 0},
	{"stream", pk_read_stream, offsetof(struct pk_policy, stream)},
	{},
};

static int start(struct pk_policy **policy, struct pk_doc_reader *reader, struct pk_error *error)
{
	*reader = (struct pk_doc_reader){.error = error};
	*policy = calloc(1, sizeof(**policy));
	if (!*policy)
		return pk_read_no_memory(reader);
	(*policy)->references = 1;
	reader->policy = *policy;
	reader->arena = &(*policy)->arena;
	pk_limits_lift(&(*policy)->limits);
	return pk_rules_new(reader);
}

/* The member `key` of `object`, made if it is absent or null. */
static struct pk_node *ensure(struct pk_arena *arena, struct pk_node *object, const char *key,
			      enum pk_node_type type)
{
	struct pk_node *member = pk_node_get(object, key) ?: pk_node_add(arena, object, key, type);

	if (member && member->type == PK_NODE_NULL)
		member->type = type;
	return member;
}

static int add_entry(struct pk_doc_reader *reader, struct pk_node *list, const char *text,
		     struct pk_place place)
{
	struct pk_node *entry = pk_node_add_text(reader->arena, list, NULL, text);

	if (!entry)
		return pk_read_no_memory(reader);
	entry->place = place;
	return 0;
}

/* In the document, so that the merged text has them too. A wrong type is left to its reader. */
static int add_allowed(struct pk_doc_reader *reader, struct pk_node *document,
		       const struct pk_strings *allow)
{
	struct pk_node *network = ensure(reader->arena, document, "network", PK_NODE_OBJECT);
	struct pk_node *list;
	int r = 0;

	if (!network || network->type != PK_NODE_OBJECT)
		return network ? 0 : pk_read_no_memory(reader);
	list = ensure(reader->arena, network, "allow", PK_NODE_LIST);
	if (!list)
		return pk_read_no_memory(reader);
	if (list->type == PK_NODE_STRING) {
		list->type = PK_NODE_LIST;
		r = add_entry(reader, list, list->text, list->place);
	}
	for (size_t i = 0; !r && list->type == PK_NODE_LIST && i < allow->count; i++)
		r = add_entry(reader, list, allow->items[i], (struct pk_place){.file = "--allow"});
	return r;
}

static int finish(struct pk_doc_reader *reader, const char *file, const struct pk_node *document)
{
	struct pk_policy *policy = reader->policy;
	const char *name = pk_text_basename(file);
	const char *dot = strrchr(name, '.');
	__autobuf struct pk_buf json = {};
	int r;

	r = pk_read_object(reader, document, sections, policy);
	r = r ?: pk_network_add_metadata(reader);
	r = r ?: pk_network_add_hosts(reader);
	r = r ?: pk_rules_index(reader);
	r = r ?: pk_calls_derive(reader);
	r = r ?: pk_tripwires_derive(reader);
	if (r < 0)
		return r;

	for (size_t i = 0; i < policy->tool_count; i++)
		policy->tool_names[i] = policy->tools[i].name;
	pk_node_write(document, &json);
	if (json.len > PK_DOC_SIZE_MAX)
		return pk_read_fail(reader, document,
				    "with what it extends, the policy passes the limit of %u MiB",
				    PK_DOC_SIZE_MAX >> 20);
	policy->document = document;
	policy->digest = pk_hash_keyed((const uint64_t[2]){}, json.data, json.len);
	policy->json = pk_arena_strdup(reader->arena, pk_buf_str(&json));
	policy->name = pk_arena_strndup(reader->arena, name,
					dot && pk_streq(dot, ".json") ? (size_t)(dot - name)
								      : strlen(name));
	return json.failed || !policy->json || !policy->name ? pk_read_no_memory(reader) : 0;
}

int pk_policy_load(const char *source, const struct pk_policy_options *options,
		   struct pk_policy **policy, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *document = NULL;
	struct pk_doc_reader reader;
	int r;

	r = start(&made, &reader, error);
	r = r ?: pk_source_open(&reader, source, options ? options->dir : NULL, &document);
	r = r ?: pk_source_flatten(&reader, document, true, &document);
	if (!r && options && options->allow.count)
		r = add_allowed(&reader, document, &options->allow);
	r = r ?: finish(&reader, source, document);
	if (!r)
		*policy = TAKE_PTR(made);
	return r;
}

int pk_policy_parse(const char *name, const char *text, size_t len, struct pk_policy **policy,
		    struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *document = NULL;
	struct pk_doc_reader reader;
	int r;

	r = start(&made, &reader, error);
	r = r ?: pk_doc_parse(reader.arena, name, text, len, &document, error);
	r = r ?: pk_source_flatten(&reader, document, false, &document);
	r = r ?: finish(&reader, name, document);
	if (!r)
		*policy = TAKE_PTR(made);
	return r;
}

/* A copy of `node` and of all below it, which owes nothing to the arena that it came from. */
static struct pk_node *copy_node(struct pk_arena *arena, const struct pk_node *node,
				 const char *file)
{
	struct pk_node *copy = PK_ARENA_NEW(arena, struct pk_node, 1);

	if (!copy)
		return NULL;
	*copy = *node;
	copy->first = copy->last = copy->next = NULL;
	copy->count = 0;
	copy->place.file = copy->key_place.file = file;
	copy->text = node->text ? pk_arena_strdup(arena, node->text) : NULL;
	copy->key = node->key ? pk_arena_strdup(arena, node->key) : NULL;
	if (!copy->text != !node->text || !copy->key != !node->key)
		return NULL;
	pk_node_for_each(child, node) {
		struct pk_node *child_copy = copy_node(arena, child, file);

		if (!child_copy)
			return NULL;
		pk_node_append(copy, child_copy);
	}
	return copy;
}

int pk_policy_from_node(const struct pk_node *node, struct pk_policy **policy,
			struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *document;
	struct pk_doc_reader reader;
	const char *file;
	int r = start(&made, &reader, error);

	if (r < 0)
		return r;
	file = pk_arena_strdup(reader.arena, node->place.file);
	document = file ? copy_node(reader.arena, node, file) : NULL;
	if (!document)
		return pk_read_no_memory(&reader);
	r = pk_source_flatten(&reader, document, true, &document);
	r = r ?: finish(&reader, file, document);
	if (!r)
		*policy = TAKE_PTR(made);
	return r;
}

/* A new top for the document, without its `resolved`. All that is further down is shared. */
static struct pk_node *copy_top(struct pk_arena *arena, const struct pk_node *document)
{
	struct pk_node *top = PK_ARENA_NEW(arena, struct pk_node, document->count + 1);
	struct pk_node *next = top;

	if (!top)
		return NULL;
	*top = (struct pk_node){.type = PK_NODE_OBJECT, .place = document->place};
	pk_node_for_each(member, document) {
		if (pk_streq(member->key, PK_LINKS_KEY))
			continue;
		*++next = *member;
		next->next = NULL;
		pk_node_append(top, next);
	}
	return top;
}

int pk_policy_with_links(struct pk_policy *policy, const char *links, struct pk_policy **result,
			 struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *document, *section;
	struct pk_doc_reader reader;
	int r;

	if (pk_streq(links, policy->links.json ?: "{}")) {
		*result = pk_policy_ref(policy);
		return 0;
	}
	r = start(&made, &reader, error);
	if (r >= 0)
		r = pk_doc_parse(reader.arena, "", links, strlen(links), &section, error);
	if (r < 0)
		return r;
	made->written = pk_policy_ref(policy->written ?: policy);
	document = copy_top(reader.arena, made->written->document);
	if (!document)
		return pk_read_no_memory(&reader);
	section->key = PK_LINKS_KEY;
	if (section->count)
		pk_node_append(document, section);
	r = finish(&reader, "", document);
	if (r < 0)
		return r;
	made->name = made->written->name;
	*result = TAKE_PTR(made);
	return 0;
}

struct pk_policy *pk_policy_ref(struct pk_policy *policy)
{
	__atomic_add_fetch(&policy->references, 1, __ATOMIC_RELAXED);
	return policy;
}

void pk_policy_unref(struct pk_policy *policy)
{
	if (!policy || __atomic_sub_fetch(&policy->references, 1, __ATOMIC_ACQ_REL))
		return;
	pk_rules_release(policy->rules);
	pk_arena_release(&policy->arena);
	pk_policy_unref(policy->written);
	free(policy);
}
