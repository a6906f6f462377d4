#include "policy/packs.h"

#include "base/text.h"
#include "policy/shipped.h"

#define MERGED "merged"
#define OF_A_BASELINE "anomalies"

static bool is_set(const struct pk_node *node)
{
	return node && node->type != PK_NODE_NULL;
}

static struct pk_node *sets_of(const struct pk_node *document)
{
	struct pk_node *sets = pk_node_get(pk_node_get(document, "files"), "watch");

	return sets && sets->type == PK_NODE_OBJECT ? sets : NULL;
}

struct pk_node *pk_packs_merged(const struct pk_node *document)
{
	struct pk_node *names = pk_node_get(pk_node_get(document, "packs"), MERGED);

	return names && names->type == PK_NODE_LIST ? names : NULL;
}

static bool is_named_after(const char *pack, const char *name)
{
	const char *rest = pk_text_after(name, pack);

	return rest && *rest == '.';
}

bool pk_packs_own(const struct pk_node *names, const char *name)
{
	for (const struct pk_node *pack = names ? names->first : NULL; pack; pack = pack->next)
		if (pack->type == PK_NODE_STRING && is_named_after(pack->text, name))
			return true;
	return false;
}

static bool lists(const struct pk_node *names, const char *name)
{
	for (const struct pk_node *pack = names ? names->first : NULL; pack; pack = pack->next)
		if (pack->type == PK_NODE_STRING && pk_streq(pack->text, name))
			return true;
	return false;
}

static bool has_baseline(const struct pk_node *document)
{
	const struct pk_node *phases = pk_node_get(document, "phases");

	for (const struct pk_node *phase = phases ? phases->first : NULL; phase;
	     phase = phase->next)
		if (is_set(pk_node_get(phase, "baseline")))
			return true;
	return is_set(pk_node_get(document, "baseline"));
}

bool pk_packs_wanted(const struct pk_node *document)
{
	const struct pk_node *merged = pk_packs_merged(document);

	return (!merged && is_set(pk_node_get(document, "packs"))) ||
	       (has_baseline(document) && !lists(merged, OF_A_BASELINE));
}

static int open_pack(struct pk_doc_reader *reader, const struct pk_shipped *pack,
		     struct pk_node **document)
{
	return pk_doc_parse(reader->arena, pack->file, pack->text, strlen(pack->text), document,
			    reader->error);
}

/* A wrong type is left to its reader. */
static int add_sets(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *pack)
{
	struct pk_node *sets = sets_of(pack), *files, *own, *next;
	bool had_files = is_set(pk_node_get(base, "files"));

	if (!sets)
		return 0;
	files = pk_node_ensure(reader->arena, base, "files", PK_NODE_OBJECT);
	if (!files || files->type != PK_NODE_OBJECT)
		return files ? 0 : pk_read_no_memory(reader);
	if (!had_files)
		files->place = sets->place;
	own = pk_node_ensure(reader->arena, files, "watch", PK_NODE_OBJECT);
	if (!own || own->type != PK_NODE_OBJECT)
		return own ? 0 : pk_read_no_memory(reader);
	for (struct pk_node *set = sets->first; set; set = next) {
		next = set->next;
		if (!pk_node_get(own, set->key))
			pk_node_append(own, set);
	}
	return 0;
}

static int add_rules(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *pack)
{
	struct pk_node *own = pk_node_ensure(reader->arena, base, "rules", PK_NODE_LIST);
	struct pk_node *next;

	if (!own)
		return pk_read_no_memory(reader);
	for (struct pk_node *rule = pk_node_get(pack, "rules")->first; rule; rule = next) {
		next = rule->next;
		if (!pk_node_find(own, pk_node_get(rule, "id")->text))
			pk_node_append(own, rule);
	}
	return 0;
}

static int note(struct pk_doc_reader *reader, struct pk_node *merged, const char *name)
{
	return lists(merged, name) || pk_node_add_text(reader->arena, merged, NULL, name)
		       ? 0
		       : pk_read_no_memory(reader);
}

/* What `base` has under one of the pack's names is a policy's own word, and stays. */
static int take(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *merged,
		const struct pk_shipped *pack)
{
	struct pk_node *document = NULL;
	int r;

	if (lists(merged, pack->name))
		return 0;
	r = open_pack(reader, pack, &document);
	r = r ?: add_sets(reader, base, document);
	r = r ?: add_rules(reader, base, document);
	return r ?: note(reader, merged, pack->name);
}

static int read_pack(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const char *names[PK_SHIPPED_MAX] = {};
	int r;

	for (size_t i = 0; pk_shipped_packs[i].name; i++)
		names[i] = pk_shipped_packs[i].name;
	r = pk_read_choice(reader, node, "pack", names, ARRAY_SIZE(names));
	*(size_t *)target = (size_t)r;
	return MIN(r, 0);
}

static int take_listed(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *merged,
		       const struct pk_node *list)
{
	size_t *packs, count = 0;
	int r = list->type == PK_NODE_LIST || list->type == PK_NODE_STRING
			? pk_read_list(reader, list, read_pack, sizeof(*packs), &packs, &count)
			: pk_read_mismatch(reader, list, "a list of names");

	for (size_t i = 0; !r && i < count; i++)
		r = take(reader, base, merged, &pk_shipped_packs[packs[i]]);
	return r;
}

/* Any name will do, as another release may have written the record. */
static int note_listed(struct pk_doc_reader *reader, struct pk_node *merged,
		       const struct pk_node *list)
{
	struct pk_strings names = {};
	int r = pk_read_strings(reader, list, &names);

	if (!r && names.count > PK_SHIPPED_MAX)
		return pk_read_fail(reader, list, "a policy has at most %d packs", PK_SHIPPED_MAX);
	for (size_t i = 0; !r && i < names.count; i++)
		r = note(reader, merged, names.items[i]);
	return r;
}

/* A set that is meant for a pack, and misspelt, would watch nothing. */
static int check_set(struct pk_doc_reader *reader, const struct pk_shipped *pack,
		     const struct pk_node *set)
{
	const char *names[PK_SETS_MAX];
	struct pk_strings known = {names, 0};
	struct pk_node *document = NULL;
	const struct pk_node *sets;
	int r = open_pack(reader, pack, &document);

	sets = sets_of(document);
	if (r < 0 || !sets || pk_node_get(sets, set->key))
		return r;
	pk_node_for_each(other, sets)
		names[known.count++] = other->key;
	return pk_read_unknown(reader, &set->key_place, "set of a pack", set->key, &known);
}

static int check_sets(struct pk_doc_reader *reader, const struct pk_node *document)
{
	const struct pk_node *sets = sets_of(document);
	int r = 0;

	for (const struct pk_node *set = sets ? sets->first : NULL; set; set = set->next)
		for (const struct pk_shipped *pack = pk_shipped_packs; !r && pack->name; pack++)
			if (is_named_after(pack->name, set->key))
				r = check_set(reader, pack, set);
	return r;
}

static int record(struct pk_doc_reader *reader, struct pk_node *document, struct pk_node *merged)
{
	struct pk_node *packs = pk_node_ensure(reader->arena, document, "packs", PK_NODE_OBJECT);

	if (!packs)
		return pk_read_no_memory(reader);
	packs->type = PK_NODE_OBJECT;
	packs->first = packs->last = NULL;
	packs->count = 0;
	merged->key = MERGED;
	merged->place = merged->key_place = packs->place;
	pk_node_append(packs, merged);
	return 0;
}

int pk_packs_take(struct pk_doc_reader *reader, struct pk_node *base, struct pk_node *document)
{
	static const struct pk_key keys[] = {{.name = MERGED}, {}};
	struct pk_node *merged = PK_ARENA_NEW(reader->arena, struct pk_node, 1);
	const struct pk_node *packs = pk_node_get(document, "packs");
	const struct pk_node *recorded = pk_packs_merged(document);
	int r = 0;

	if (!merged)
		return pk_read_no_memory(reader);
	merged->type = PK_NODE_LIST;
	if (pk_packs_merged(base) && (!packs || is_set(packs)))
		r = note_listed(reader, merged, pk_packs_merged(base));
	if (recorded)
		r = r ?: pk_read_object(reader, packs, keys, NULL)
			      ?: note_listed(reader, merged, recorded);
	else if (is_set(packs))
		r = r ?: take_listed(reader, base, merged, packs);
	if (!recorded)
		r = r ?: check_sets(reader, document);
	if (has_baseline(document) || (has_baseline(base) && !pk_node_get(document, "baseline")))
		r = r ?: take(reader, base, merged, pk_shipped_find_pack(OF_A_BASELINE));
	return r || !(merged->count || is_set(packs)) ? r : record(reader, document, merged);
}

static void drop_from(struct pk_node *list, const struct pk_node *names, const struct pk_node *kept)
{
	struct pk_node *next;

	for (struct pk_node *item = list ? list->first : NULL; item; item = next) {
		const char *name = item->key ?: pk_node_get(item, "id")->text;

		next = item->next;
		if (pk_packs_own(names, name) && !pk_packs_own(kept, name))
			pk_node_remove(list, item);
	}
}

void pk_packs_drop(struct pk_node *document, const struct pk_node *names)
{
	const struct pk_node *phases = pk_node_get(document, "phases");
	const struct pk_node *kept = pk_packs_merged(document);

	drop_from(pk_node_get(document, "rules"), names, kept);
	drop_from(sets_of(document), names, kept);
	for (struct pk_node *phase = phases ? phases->first : NULL; phase; phase = phase->next) {
		drop_from(pk_node_get(phase, "rules"), names, kept);
		drop_from(sets_of(phase), names, kept);
	}
}

int pk_packs_keep_sets(struct pk_doc_reader *reader, const struct pk_node *base,
		       struct pk_node *over)
{
	const struct pk_node *names = pk_packs_merged(over) ?: pk_packs_merged(base);
	struct pk_node *files = pk_node_get(over, "files"), *sets;

	if (!files || is_set(files) || !names || !sets_of(base))
		return 0;
	files->type = PK_NODE_OBJECT;
	files->place = sets_of(base)->first ? sets_of(base)->first->place : files->place;
	pk_node_for_each(member, pk_node_get(base, "files"))
		if (!pk_node_add(reader->arena, files, member->key, PK_NODE_NULL))
			return pk_read_no_memory(reader);
	sets = pk_node_ensure(reader->arena, files, "watch", PK_NODE_OBJECT);
	pk_node_for_each(set, sets_of(base))
		if (!pk_packs_own(names, set->key) &&
		    !pk_node_add(reader->arena, sets, set->key, PK_NODE_NULL))
			return pk_read_no_memory(reader);
	return 0;
}
