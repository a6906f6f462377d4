#include "policy/phases.h"

#include "base/text.h"
#include "policy/source.h"

static int check_phase(struct pk_doc_reader *reader, const struct pk_node *phase,
		       const struct pk_key *keys, const struct pk_key *of_a_phase)
{
	int r = pk_read_check_name(reader, &phase->key_place, phase->key)
			?: pk_read_expect(reader, phase, PK_NODE_OBJECT);

	for (; !r && keys < of_a_phase; keys++) {
		const struct pk_node *member = pk_node_get(phase, keys->name);

		if (member)
			r = pk_doc_fail(reader->error, &member->key_place,
					"\"%s\" belongs at the top of a policy, not in a phase",
					member->key);
	}
	pk_node_for_each(member, phase)
		r = r ?: pk_read_check_key(reader, member, of_a_phase);
	return r;
}

static int check_known(struct pk_doc_reader *reader, const struct pk_place *place, const char *name)
{
	const struct pk_strings *known = &reader->policy->phases;
	__autobuf struct pk_buf all = {};

	for (size_t i = 0; i < known->count; i++) {
		if (pk_streq(known->items[i], name))
			return 0;
		pk_buf_printf(&all, "%s%s", i ? ", " : "", known->items[i]);
	}
	return pk_doc_fail(reader->error, place, "unknown phase \"%.80s\"; the policy has%s%s",
			   name, known->count ? ": " : " no phases", pk_buf_str(&all));
}

static int list_phases(struct pk_doc_reader *reader, const struct pk_node *phases,
		       const struct pk_key *keys, const struct pk_key *of_a_phase)
{
	struct pk_strings *names = &reader->policy->phases;
	int r = pk_read_expect(reader, phases, PK_NODE_OBJECT);

	if (r < 0)
		return r;
	names->items = PK_ARENA_NEW(reader->arena, const char *, PK_PHASES_MAX);
	if (!names->items)
		return pk_read_no_memory(reader);
	pk_node_for_each(phase, phases) {
		if (phase->type == PK_NODE_NULL)
			continue;
		if (names->count == PK_PHASES_MAX)
			return pk_doc_fail(reader->error, &phase->key_place,
					   "a policy has at most %d phases", PK_PHASES_MAX);
		r = check_phase(reader, phase, keys, of_a_phase);
		if (r < 0)
			return r;
		names->items[names->count++] = phase->key;
	}
	return 0;
}

int pk_phases_read(struct pk_doc_reader *reader, const struct pk_node *source,
		   const struct pk_key *keys, const struct pk_key *of_a_phase)
{
	const struct pk_node *phases = pk_node_get(source, "phases");
	const struct pk_node *phase = pk_node_get(source, "phase");
	int r = phases && phases->type != PK_NODE_NULL
			? list_phases(reader, phases, keys, of_a_phase)
			: 0;

	if (r < 0 || !phase || phase->type == PK_NODE_NULL)
		return r;
	return pk_read_string(reader, phase, &reader->policy->phase)
		       ?: check_known(reader, &phase->place, phase->text);
}

int pk_phases_choose(struct pk_doc_reader *reader, struct pk_node *source, const char *phase)
{
	struct pk_place whole = {.file = reader->policy->name};
	int r = phase ? check_known(reader, &whole, phase) : 0;
	struct pk_node *member;

	if (r < 0 || (!phase && !reader->policy->phase))
		return r;
	member = pk_node_ensure(reader->arena, source, "phase", PK_NODE_STRING);
	if (!member)
		return pk_read_no_memory(reader);
	member->type = phase ? PK_NODE_STRING : PK_NODE_NULL;
	member->text = reader->policy->phase = phase ? pk_arena_strdup(reader->arena, phase) : NULL;
	return phase && !member->text ? pk_read_no_memory(reader) : 0;
}

int pk_phases_apply(struct pk_doc_reader *reader, const struct pk_node *source, const char *phase,
		    const struct pk_node **document)
{
	struct pk_node *copy;
	struct pk_node *over;
	int r;

	if (!phase) {
		*document = source;
		return 0;
	}
	copy = pk_node_copy(reader->arena, source, (const char *[]){"phases", "phase", NULL});
	over = pk_node_copy(reader->arena, pk_node_get(pk_node_get(source, "phases"), phase), NULL);
	if (!copy || !over)
		return pk_read_no_memory(reader);
	r = pk_source_merge(reader, copy, over);
	if (r < 0)
		return r;
	copy->place = source->place;
	*document = copy;
	return 0;
}

static int add_entry(struct pk_doc_reader *reader, struct pk_node *list, const char *text,
		     struct pk_place place)
{
	struct pk_node *entry;

	pk_node_for_each(item, list)
		if (item->type == PK_NODE_STRING && pk_streq(item->text, text))
			return 0;
	entry = pk_node_add_text(reader->arena, list, NULL, text);
	if (!entry)
		return pk_read_no_memory(reader);
	entry->place = place;
	return 0;
}

/* A wrong type is left to its reader. */
static int add_allowed(struct pk_doc_reader *reader, struct pk_node *document,
		       const struct pk_strings *allow)
{
	struct pk_node *network =
		pk_node_ensure(reader->arena, document, "network", PK_NODE_OBJECT);
	struct pk_node *list;
	int r = 0;

	if (!network || network->type != PK_NODE_OBJECT)
		return network ? 0 : pk_read_no_memory(reader);
	list = pk_node_ensure(reader->arena, network, "allow", PK_NODE_LIST);
	if (!list)
		return pk_read_no_memory(reader);
	if (list->type == PK_NODE_STRING) {
		list->type = PK_NODE_LIST;
		r = add_entry(reader, list, list->text, list->place);
	}
	/* Such a list is refused, and to search it for each entry would take long. */
	if (list->count > PK_DESTS_MAX)
		return r;
	if (allow->count > PK_DESTS_MAX)
		return pk_doc_fail(reader->error, &(struct pk_place){.file = "--allow"},
				   "%zu entries are more than the limit of %d", allow->count,
				   PK_DESTS_MAX);
	for (size_t i = 0; !r && list->type == PK_NODE_LIST && i < allow->count; i++)
		r = add_entry(reader, list, allow->items[i], (struct pk_place){.file = "--allow"});
	return r;
}

/* A null section takes away all of the policy's. With an entry in it, it must say so key by key. */
static int spell_out_null(struct pk_doc_reader *reader, struct pk_node *own,
			  const struct pk_node *inherited)
{
	own->type = PK_NODE_OBJECT;
	pk_node_for_each(member, inherited)
		if (member->key && !pk_node_add(reader->arena, own, member->key, PK_NODE_NULL))
			return pk_read_no_memory(reader);
	return 0;
}

int pk_phases_allow(struct pk_doc_reader *reader, struct pk_node *source,
		    const struct pk_strings *allow)
{
	const struct pk_strings *names = &reader->policy->phases;
	int r = add_allowed(reader, source, allow);

	for (size_t i = 0; !r && i < names->count; i++) {
		struct pk_node *phase = pk_node_get(pk_node_get(source, "phases"), names->items[i]);
		struct pk_node *network = pk_node_get(phase, "network");

		if (network && network->type == PK_NODE_NULL)
			r = spell_out_null(reader, network, pk_node_get(source, "network"));
		if (!r && pk_node_get(network, "allow"))
			r = add_allowed(reader, phase, allow);
	}
	return r;
}
