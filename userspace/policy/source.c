#include "policy/source.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "policy/packs.h"
#include "policy/rules.h"
#include "policy/shipped.h"

/* The documents that led here, to tell a cycle. */
struct trail {
	const struct trail *from;
	const char *file;
	unsigned int depth;
};

bool pk_policy_names_a_file(const char *source)
{
	const char *dot = strrchr(source, '.');

	return strchr(source, '/') || (dot && pk_streq(dot, ".json"));
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static int open_file(struct pk_doc_reader *reader, const char *path, struct pk_node **document)
{
	struct pk_policy *policy = reader->policy;
	int r = pk_doc_load(reader->arena, path, document, reader->error);
	struct stat info;

	if (r < 0 || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
		return r;
	if (!policy->sources.items)
		policy->sources.items =
			PK_ARENA_NEW(reader->arena, const char *, PK_EXTENDS_MAX + 1);
	if (!policy->sources.items)
		return pk_read_no_memory(reader);
	policy->sources.items[policy->sources.count++] = (*document)->place.file;
	return 0;
}

static int open_shipped(struct pk_doc_reader *reader, const struct pk_shipped *shipped,
			struct pk_node **document)
{
	return pk_doc_parse(reader->arena, shipped->file, shipped->text, strlen(shipped->text),
			    document, reader->error);
}

static int no_such_policy(struct pk_doc_reader *reader, const struct pk_place *place,
			  const char *name)
{
	const char *names[PK_SHIPPED_MAX];
	struct pk_strings known = {names, 0};

	for (; pk_shipped[known.count].name; known.count++)
		names[known.count] = pk_shipped[known.count].name;
	pk_read_unknown(reader, place, "policy", name, &known);
	return -ENOENT;
}

int pk_source_open(struct pk_doc_reader *reader, const char *source,
		   const struct pk_policy_options *options, struct pk_node **document)
{
	const struct pk_shipped *shipped = pk_shipped_find(source);
	__autobuf struct pk_buf path = {};
	const char *dir = options->dir;

	if (pk_policy_names_a_file(source))
		return open_file(reader, source, document);
	if (dir) {
		pk_buf_printf(&path, "%s/%s.json", dir, source);
		if (path.failed)
			return pk_read_no_memory(reader);
		if (exists(path.data))
			return open_file(reader, path.data, document);
	}
	if (shipped)
		return open_shipped(reader, shipped, document);
	if (!dir && !options->reader && exists(source))
		return open_file(reader, source, document);
	return no_such_policy(reader, &(struct pk_place){.file = dir ?: source}, source);
}

static bool on_trail(const struct trail *trail, const char *path)
{
	struct stat wanted;
	struct stat seen;

	if (stat(path, &wanted) < 0)
		return false;
	for (; trail; trail = trail->from)
		if (stat(trail->file, &seen) == 0 && seen.st_dev == wanted.st_dev &&
		    seen.st_ino == wanted.st_ino)
			return true;
	return false;
}

/* A file is looked for beside the one that extends it, where NAME stands for NAME.json. */
static int open_beside(struct pk_doc_reader *reader, const struct pk_node *extends,
		       const struct trail *trail, struct pk_node **document)
{
	size_t dir_len = (size_t)(pk_text_basename(trail->file) - trail->file);
	bool named = !pk_policy_names_a_file(extends->text);
	__autobuf struct pk_buf path = {};

	pk_buf_append(&path, trail->file, *extends->text == '/' ? 0 : dir_len);
	pk_buf_printf(&path, "%s%s", extends->text, named ? ".json" : "");
	if (path.failed)
		return pk_read_no_memory(reader);
	if (named && !exists(path.data))
		return no_such_policy(reader, &extends->place, extends->text);
	if (access(path.data, R_OK) < 0)
		return pk_read_fail(reader, extends, "cannot read %s: %s", path.data,
				    strerror(errno));
	if (on_trail(trail, path.data))
		return pk_read_fail(reader, extends, "\"extends\" makes a cycle through %s",
				    path.data);
	return open_file(reader, path.data, document);
}

static const char *id_of(const struct pk_node *rule)
{
	const struct pk_node *id = pk_node_get(rule, "id");

	return id && id->type == PK_NODE_STRING ? id->text : NULL;
}

/* Packs have room of their own, so that one which grows does not crowd a policy's rules out. */
static int check_count(struct pk_doc_reader *reader, const struct pk_node *rules,
		       const struct pk_node *packs)
{
	size_t own = 0;

	pk_node_for_each(rule, rules)
		own += !id_of(rule) || !pk_packs_own(packs, id_of(rule));
	if (own > PK_OWN_RULES_MAX)
		return pk_read_fail(reader, rules, "%zu rules are more than the limit of %d", own,
				    PK_OWN_RULES_MAX);
	if (rules->count > PK_RULES_MAX)
		return pk_read_fail(reader, rules,
				    "with those of packs, %zu rules are more than the limit of %d",
				    rules->count, PK_RULES_MAX);
	return 0;
}

/* What merging by id relies on. */
static int check_rules(struct pk_doc_reader *reader, const struct pk_node *rules,
		       const struct pk_node *packs)
{
	int r;

	if (!rules || rules->type == PK_NODE_NULL)
		return 0;
	r = pk_read_expect(reader, rules, PK_NODE_LIST) ?: check_count(reader, rules, packs);
	if (r < 0)
		return r;
	pk_node_for_each(rule, rules) {
		const struct pk_node *first;

		if (!id_of(rule))
			return pk_read_fail(reader, rule,
					    "a rule is an object with an \"id\" in text");
		first = pk_node_find(rules, id_of(rule));
		if (first != rule)
			return pk_read_fail(reader, rule,
					    "duplicate rule \"%.80s\", first given on line %u",
					    id_of(rule), first->place.line);
	}
	return 0;
}

static int check_document(struct pk_doc_reader *reader, const struct pk_node *document)
{
	const struct pk_node *version = pk_node_get(document, "version");
	const struct pk_node *phases = pk_node_get(document, "phases");
	int r;

	if (document->type != PK_NODE_OBJECT)
		return pk_read_fail(reader, document,
				    "a policy is an object: {\"version\": 1, ...}");
	if (!version) {
		pk_node_for_each(member, document)
			if (strcasecmp(member->key, "version") == 0)
				return pk_doc_fail(reader->error, &member->key_place,
						   "unknown key \"%s\"; did you mean \"version\"?",
						   member->key);
		return pk_read_fail(reader, document, "\"version\": 1 is missing");
	}
	if (version->type != PK_NODE_NUMBER || version->number != 1)
		return pk_read_mismatch(reader, version, "1, the only one that this picket reads");
	r = check_rules(reader, pk_node_get(document, "rules"), pk_packs_merged(document));
	for (const struct pk_node *phase = phases ? phases->first : NULL; phase;
	     phase = phase->next)
		r = r
			    ?: check_rules(reader, pk_node_get(phase, "rules"),
					   pk_packs_merged(document));
	return r;
}

/* A rule that is new and on nothing was most likely meant to change an inherited one. */
static int check_new_rule(struct pk_doc_reader *reader, const struct pk_node *inherited,
			  const struct pk_node *rule)
{
	const char *ids[PK_RULES_MAX];
	struct pk_strings known = {ids, 0};

	pk_node_for_each(member, rule)
		if (strcasecmp(member->key, "on") == 0 || strcasecmp(member->key, "sequence") == 0)
			return 0;
	pk_node_for_each(other, inherited)
		if (known.count < PK_RULES_MAX)
			ids[known.count++] = id_of(other);
	return pk_read_unknown(reader, &rule->place, "inherited rule (a new one needs \"on\")",
			       id_of(rule), &known);
}

/* A policy may have had this id before a pack did, and then means its own rule and no blend. */
static bool replaces(const struct pk_node *rule, const struct pk_node *same,
		     const struct pk_node *packs)
{
	return pk_packs_own(packs, id_of(rule)) &&
	       (pk_node_get(rule, "action") || pk_node_get(rule, "score")) &&
	       (pk_node_get(rule, "on") ||
		(pk_node_get(rule, "sequence") && pk_node_get(same, "on")));
}

static void drop_if_of_default(struct pk_node *object, const char *key)
{
	struct pk_node *member = pk_node_get(object, key);

	if (member && pk_streq(member->place.file ?: "", "default"))
		pk_node_remove(object, member);
}

/*
 * A policy can put an inherited rule on other events. These two could go on any in release 0.1.0,
 * and what they have gained since fits only their own.
 */
static void drop_what_fits_no_other_event(struct pk_node *same, const struct pk_node *rule)
{
	const struct pk_node *on = pk_node_get(rule, "on");
	struct pk_node *where = pk_node_get(same, "where");

	if (!same || !on || pk_node_equal(on, pk_node_get(same, "on")))
		return;
	if (pk_streq(id_of(rule), "tamper")) {
		drop_if_of_default(where, "not");
	} else if (pk_streq(id_of(rule), "file-scope")) {
		drop_if_of_default(where, "not");
		drop_if_of_default(where, "unpermitted");
		drop_if_of_default(same, "by");
		drop_if_of_default(same, "spacing");
	}
}

/* A step that is on nothing changes the inherited one in its place. */
static void merge_steps(const struct pk_node *same, const struct pk_node *rule)
{
	const struct pk_node *inherited = pk_node_get(same, "sequence");
	const struct pk_node *own = pk_node_get(rule, "sequence");
	struct pk_node *next;

	if (!inherited || !own || own->type != PK_NODE_LIST || inherited->type != PK_NODE_LIST)
		return;
	for (struct pk_node *old = inherited->first, *step = own->first; old && step;
	     old = old->next, step = next) {
		next = step->next;
		if (step->type != PK_NODE_OBJECT || pk_node_get(step, "on"))
			continue;
		pk_node_merge(old, step);
		*step = *old;
		step->next = next;
	}
}

/* Leaves the merged list in `over`. Where `base` is a phase, a rule that it lacks may not be new.
 */
static int merge_rules(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *over,
		       const struct pk_node *packs, bool base_is_whole)
{
	struct pk_node *inherited = pk_node_get(base, "rules");
	struct pk_node *own = pk_node_get(over, "rules");
	struct pk_node *next;

	if (!inherited || !inherited->first || !own || own->type != PK_NODE_LIST)
		return 0;
	for (struct pk_node *rule = own->first; rule; rule = next) {
		struct pk_node *same = pk_node_find(inherited, id_of(rule));
		int r = same || !base_is_whole ? 0 : check_new_rule(reader, inherited, rule);

		if (r < 0)
			return r;
		next = rule->next;
		if (same && replaces(rule, same, packs))
			pk_node_remove(inherited, TAKE_PTR(same));
		drop_what_fits_no_other_event(same, rule);
		merge_steps(same, rule);
		if (same)
			pk_node_merge(same, rule);
		else
			pk_node_append(inherited, rule);
	}
	own->first = inherited->first;
	own->last = inherited->last;
	own->count = inherited->count;
	return check_rules(reader, own, packs);
}

/* A baseline is of one kind of task, so another replaces it whole. */
static void drop_baseline(struct pk_node *base, const struct pk_node *over)
{
	if (pk_node_get(base, "baseline") && pk_node_get(over, "baseline"))
		pk_node_remove(base, pk_node_get(base, "baseline"));
}

int pk_source_merge(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *over)
{
	const struct pk_node *inherited = pk_node_get(base, "phases");
	const struct pk_node *phases = pk_node_get(over, "phases");
	const struct pk_node *packs = pk_packs_merged(over) ?: pk_packs_merged(base);
	int r = pk_packs_keep_sets(reader, base, over)
			?: merge_rules(reader, base, over, packs, true);

	if (phases && phases->type == PK_NODE_OBJECT)
		pk_node_for_each(phase, phases)
			r = r
				    ?: merge_rules(reader, pk_node_get(inherited, phase->key),
						   phase, packs, false);
	if (r < 0)
		return r;
	drop_baseline(base, over);
	if (phases && phases->type == PK_NODE_OBJECT)
		pk_node_for_each(phase, phases)
			drop_baseline(pk_node_get(inherited, phase->key), phase);
	pk_node_merge(base, over);
	return 0;
}

static int open_given(struct pk_doc_reader *reader, const struct pk_node *extends,
		      struct pk_node **document)
{
	const char *text = *reader->bases.items++;

	reader->bases.count--;
	return pk_doc_parse(reader->arena, extends->text, text, strlen(text), document,
			    reader->error);
}

/* Leaves the result in `base`. */
static int merge_with_packs(struct pk_doc_reader *reader, struct pk_node *base,
			    struct pk_node *document)
{
	const struct pk_node *packs = pk_node_get(document, "packs");
	struct pk_node *inherited = pk_packs_merged(base);
	struct pk_node dropped = {};
	int r;

	if (inherited && packs && packs->type == PK_NODE_NULL)
		dropped = *inherited;
	r = pk_packs_take(reader, base, document) ?: pk_source_merge(reader, base, document);
	if (r < 0)
		return r;
	pk_packs_drop(base, &dropped);
	return check_rules(reader, pk_node_get(base, "rules"), pk_packs_merged(base));
}

/* A policy that extends nothing has only its packs beneath it. */
static int stand_alone(struct pk_doc_reader *reader, struct pk_node *document,
		       struct pk_node **merged)
{
	struct pk_node *base = PK_ARENA_NEW(reader->arena, struct pk_node, 1);

	if (!base)
		return pk_read_no_memory(reader);
	*base = (struct pk_node){.type = PK_NODE_OBJECT, .place = document->place};
	if (!pk_packs_wanted(document)) {
		*merged = document;
		return pk_packs_take(reader, base, document);
	}
	/* So that these keep their place at the top. */
	if (!pk_node_add(reader->arena, base, "version", PK_NODE_NULL) ||
	    !pk_node_add(reader->arena, base, "extends", PK_NODE_NULL))
		return pk_read_no_memory(reader);
	*merged = base;
	return merge_with_packs(reader, base, document);
}

static int flatten(struct pk_doc_reader *reader, struct pk_node *document, bool from_files,
		   const struct trail *from, struct pk_node **merged)
{
	struct trail trail = {from, document->place.file, from ? from->depth + 1 : 0};
	struct pk_node *extends = pk_node_get(document, "extends");
	const struct pk_shipped *shipped = &pk_shipped[0];
	struct pk_node *base = NULL;
	int r = check_document(reader, document);

	if (r < 0)
		return r;
	if (extends && extends->type == PK_NODE_NULL)
		return stand_alone(reader, document, merged);
	if (extends) {
		if (extends->type != PK_NODE_STRING)
			return pk_read_mismatch(reader, extends, "a policy's name, a file or null");
		if (trail.depth == PK_EXTENDS_MAX)
			return pk_read_fail(reader, extends,
					    "\"extends\" goes deeper than %d files",
					    PK_EXTENDS_MAX);
		shipped = pk_shipped_find(extends->text);
		if (!shipped && !from_files && !reader->bases.count)
			return no_such_policy(reader, &extends->place, extends->text);
	}

	if (shipped)
		r = open_shipped(reader, shipped, &base);
	else
		r = from_files ? open_beside(reader, extends, &trail, &base)
			       : open_given(reader, extends, &base);
	if (r || !base)
		return r;
	r = flatten(reader, base, from_files && !shipped, &trail, &base);
	if (extends)
		extends->type = PK_NODE_NULL;
	r = r ?: merge_with_packs(reader, base, document);
	if (r == 0)
		*merged = base;
	return r;
}

int pk_source_flatten(struct pk_doc_reader *reader, struct pk_node *document, bool from_files,
		      struct pk_node **merged)
{
	return flatten(reader, document, from_files, NULL, merged);
}
