/* From the text of a policy to the compiled one. */
#include "base/text.h"
#include "policy/baseline.h"
#include "policy/phases.h"
#include "policy/recorded.h"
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

/* Those before it are of the whole policy. */
#define FIRST_OF_A_PHASE 7

/* A section may rely on those above it. */
static const struct pk_key sections[] = {
	{"$schema", pk_read_note, 0},
	{"version", NULL, 0},
	{"extends", NULL, 0},
	{"packs", NULL, 0},
	{"phases", NULL, 0},
	{"phase", NULL, 0},
	{PK_LINKS_KEY, pk_read_links, offsetof(struct pk_policy, links)},
	[FIRST_OF_A_PHASE] = {"description", pk_read_note, 0},
	{"mode", read_mode, offsetof(struct pk_policy, observe)},
	{"seccomp_refusals", pk_read_bool, offsetof(struct pk_policy, seccomp_refusals)},
	{"limits", pk_read_limits, offsetof(struct pk_policy, limits)},
	{"network", pk_read_network, 0},
	{"files", pk_read_files, offsetof(struct pk_policy, files)},
	{"expect", pk_read_expectations, offsetof(struct pk_policy, expect)},
	{"exec", pk_read_exec, 0},
	{"tools", pk_read_tools, 0},
	{"baseline", pk_read_baseline, offsetof(struct pk_policy, baseline)},
	{"score", pk_read_score, 0},
	{"rules", pk_read_rules, 0},
	{"stream", pk_read_stream, offsetof(struct pk_policy, stream)},
	{},
};

static int start(struct pk_policy **policy, struct pk_doc_reader *reader, struct pk_error *error)
{
	*reader = (struct pk_doc_reader){.error = error};
	*policy = calloc(1, sizeof(**policy));
	if (!*policy) {
		pk_read_no_memory(reader);
		return -ENOMEM;
	}
	(*policy)->references = 1;
	reader->policy = *policy;
	reader->arena = &(*policy)->arena;
	pk_limits_lift(&(*policy)->limits);
	(*policy)->seccomp_refusals = true;
	(*policy)->network.server_names = PK_SERVER_NAMES_WEB;
	return pk_rules_new(reader);
}

static int compile(struct pk_doc_reader *reader, const struct pk_node *source, const char *phase)
{
	struct pk_policy *policy = reader->policy;
	int r = pk_phases_apply(reader, source, phase, &policy->document);
	const struct pk_node *document = policy->document;

	r = r ?: pk_recorded_add_set(reader, &document);
	r = r ?: pk_read_object(reader, document, sections, policy);
	r = r ?: pk_recorded_add_condition(reader);
	r = r ?: pk_budgets_read(reader, document);
	r = r ?: pk_network_add_metadata(reader);
	r = r ?: pk_network_add_hosts(reader);
	r = r ?: pk_rules_index(reader);
	r = r ?: pk_calls_derive(reader);
	if (r == 0)
		pk_files_derive_wanted(policy);
	r = r ?: pk_signals_derive(reader);
	r = r ?: pk_tripwires_derive(reader);
	for (size_t i = 0; i < policy->tool_count; i++)
		policy->tool_names[i] = policy->tools[i].name;
	if (r == -EINVAL && phase) {
		struct pk_error cause = *reader->error;

		pk_fail(reader->error, r, "%s (in phase \"%s\")", cause.text, phase);
	}
	return r;
}

static int finish(struct pk_doc_reader *reader, const struct pk_node *source)
{
	struct pk_policy *policy = reader->policy;
	__autobuf struct pk_buf json = {};
	int r = compile(reader, source, policy->phase);

	if (r < 0)
		return r;
	pk_node_write(source, &json);
	if (json.len > PK_DOC_SIZE_MAX)
		return pk_read_fail(reader, source,
				    "with what it extends, the policy passes the limit of %u MiB",
				    PK_DOC_SIZE_MAX >> 20);
	policy->source = source;
	policy->files.reader = policy->reader;
	policy->json = pk_read_keep(reader, &json);
	if (policy->reader)
		pk_buf_append(&json, policy->reader, pk_credentials_size(policy->reader));
	policy->digest = pk_hash_keyed((const uint64_t[2]){}, json.data, json.len);
	return json.failed || !policy->json ? pk_read_no_memory(reader) : 0;
}

static int try_phase(const struct pk_node *source, const char *phase, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *trial = NULL;
	struct pk_doc_reader reader;

	return start(&trial, &reader, error) ?: compile(&reader, source, phase);
}

/* The policy alone comes first, so that its faults are not laid to a phase. */
static int try_other_phases(const struct pk_doc_reader *reader, const struct pk_node *source)
{
	const struct pk_policy *policy = reader->policy;
	int r = policy->phases.count ? try_phase(source, NULL, reader->error) : 0;

	for (size_t i = 0; !r && i < policy->phases.count; i++)
		if (!pk_streq(policy->phases.items[i], policy->phase ?: ""))
			r = try_phase(source, policy->phases.items[i], reader->error);
	return r;
}

static int take_name(struct pk_doc_reader *reader, const char *file)
{
	const char *name = pk_text_basename(file);
	const char *dot = strrchr(name, '.');

	reader->policy->name = pk_arena_strndup(reader->arena, name,
						dot && pk_streq(dot, ".json") ? (size_t)(dot - name)
									      : strlen(name));
	return reader->policy->name ? 0 : pk_read_no_memory(reader);
}

static int take_options(struct pk_doc_reader *reader, struct pk_node *source,
			const struct pk_policy_options *options)
{
	int r = options->phase ? pk_phases_choose(reader, source, options->phase) : 0;

	reader->policy->is_recorded = options->is_recorded;
	/* In the document, so that the merged text has them too. */
	if (!r && options->allow.count)
		r = pk_phases_allow(reader, source, &options->allow);
	if (!r && options->reader) {
		size_t size = pk_credentials_size(options->reader);
		void *copy = pk_arena_alloc(reader->arena, 1, size);

		if (!copy)
			return pk_read_no_memory(reader);
		reader->policy->reader = memcpy(copy, options->reader, size);
	}
	return r;
}

static int build(struct pk_doc_reader *reader, const char *file, struct pk_node *source,
		 bool from_files, const struct pk_policy_options *options)
{
	int r = take_name(reader, file);

	r = r ?: pk_source_flatten(reader, source, from_files, &source);
	r = r ?: pk_phases_read(reader, source, sections, &sections[FIRST_OF_A_PHASE]);
	r = r ?: pk_baseline_inline(reader, source, from_files);
	if (!r && options)
		r = take_options(reader, source, options);
	r = r ?: try_other_phases(reader, source);
	return r ?: finish(reader, source);
}

int pk_policy_load(const char *source, const struct pk_policy_options *options,
		   struct pk_policy **policy, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *document = NULL;
	struct pk_doc_reader reader;
	int r;

	r = start(&made, &reader, error);
	r = r
		    ?: pk_source_open(&reader, source, options ?: &(struct pk_policy_options){},
				      &document);
	r = r ?: build(&reader, source, document, true, options);
	if (!r)
		*policy = TAKE_PTR(made);
	return r;
}

int pk_policy_parse_with(const char *name, const char *text, size_t len,
			 const struct pk_policy_options *options, struct pk_policy **policy,
			 struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *document = NULL;
	struct pk_doc_reader reader;
	int r;

	r = start(&made, &reader, error);
	if (options)
		reader.bases = options->bases;
	r = r ?: pk_doc_parse(reader.arena, name, text, len, &document, error);
	r = r ?: build(&reader, name, document, false, options);
	if (!r)
		*policy = TAKE_PTR(made);
	return r;
}

int pk_policy_parse(const char *name, const char *text, size_t len, struct pk_policy **policy,
		    struct pk_error *error)
{
	return pk_policy_parse_with(name, text, len, NULL, policy, error);
}

/* Makes a copied tree owe nothing to the arena that it came from. */
static bool own_texts(struct pk_arena *arena, struct pk_node *node, const char *file)
{
	const char **texts[] = {&node->text, &node->key};

	node->place.file = node->key_place.file = file;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (!*texts[i])
			continue;
		*texts[i] = pk_arena_strdup(arena, *texts[i]);
		if (!*texts[i])
			return false;
	}
	pk_node_for_each(child, node)
		if (!own_texts(arena, child, file))
			return false;
	return true;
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
	document = pk_node_copy(reader.arena, node, NULL);
	if (!file || !document || !own_texts(reader.arena, document, file))
		return pk_read_no_memory(&reader);
	r = build(&reader, file, document, true, NULL);
	if (!r)
		*policy = TAKE_PTR(made);
	return r;
}

/* A new top for the document, without the member `except`. All that is further down is shared. */
static struct pk_node *copy_top(struct pk_arena *arena, const struct pk_node *document,
				const char *except)
{
	struct pk_node *top = PK_ARENA_NEW(arena, struct pk_node, document->count + 1);
	struct pk_node *next = top;

	if (!top)
		return NULL;
	*top = (struct pk_node){.type = PK_NODE_OBJECT, .place = document->place};
	pk_node_for_each(member, document) {
		if (except && pk_streq(member->key, except))
			continue;
		*++next = *member;
		next->next = NULL;
		pk_node_append(top, next);
	}
	return top;
}

/* Starts a policy that borrows from the one that was loaded, and so keeps that one alive. */
static int derive(struct pk_policy *from, struct pk_policy **made, struct pk_doc_reader *reader,
		  struct pk_error *error)
{
	int r = start(made, reader, error);

	if (r < 0)
		return r;
	(*made)->origin = pk_policy_ref(from->origin ?: from);
	(*made)->name = from->name;
	(*made)->phases = from->phases;
	(*made)->reader = from->reader;
	(*made)->is_recorded = from->is_recorded;
	return 0;
}

int pk_policy_with_links(struct pk_policy *policy, const char *links, struct pk_policy **result,
			 struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_node *source, *section;
	struct pk_doc_reader reader;
	int r;

	if (pk_streq(links, policy->links.json ?: "{}")) {
		*result = pk_policy_ref(policy);
		return 0;
	}
	r = derive(policy, &made, &reader, error);
	if (r >= 0)
		r = pk_doc_parse(reader.arena, "", links, strlen(links), &section, error);
	if (r < 0)
		return r;
	made->written = pk_policy_ref(policy->written ?: policy);
	made->phase = made->written->phase;
	source = copy_top(reader.arena, made->written->source, PK_LINKS_KEY);
	if (!source)
		return pk_read_no_memory(&reader);
	section->key = PK_LINKS_KEY;
	if (section->count)
		pk_node_append(source, section);
	r = finish(&reader, source);
	if (!r)
		*result = TAKE_PTR(made);
	return r;
}

int pk_policy_in_phase(struct pk_policy *policy, const char *phase, struct pk_policy **result,
		       struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *made = NULL;
	struct pk_doc_reader reader;
	struct pk_node *source;
	int r;

	policy = policy->written ?: policy;
	if (phase ? policy->phase && pk_streq(phase, policy->phase) : !policy->phase) {
		*result = pk_policy_ref(policy);
		return 0;
	}
	r = derive(policy, &made, &reader, error);
	if (r < 0)
		return r;
	made->phase = made->origin->phase;
	source = copy_top(reader.arena, made->origin->source, NULL);
	if (!source)
		return pk_read_no_memory(&reader);
	r = pk_phases_choose(&reader, source, phase) ?: finish(&reader, source);
	if (!r)
		*result = TAKE_PTR(made);
	return r;
}

void pk_policy_for_each_file(const struct pk_policy *policy,
			     void (*visit)(void *context, const char *path), void *context)
{
	const struct pk_strings *files = &(policy->origin ?: policy)->sources;

	for (size_t i = 0; i < files->count; i++)
		visit(context, files->items[i]);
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
	pk_policy_unref(policy->origin);
	free(policy);
}
