/*
 * The patterns make a tree of steps, and each state is a set of its nodes. A match is noted where
 * it happens and then forgotten, which keeps the states few.
 */
#include "policy/files_automaton.h"

#include <string.h>

#include "base/buf.h"
#include "base/hash.h"
#include "base/text.h"

#define NODES_MAX (4 * PK_STATES_MAX)
#define WORK_MAX 20000000 /* nodes that are looked at, which bounds the time of a refusal */
#define BYTES 256

/* A step is a byte, or one of these. */
enum {
	STAR = BYTES,
	ANY,	     /* one byte of a name */
	DIRECTORIES, /* at the start of a name, within "**" */
	SKIPPING,    /* further into that name */
};

/* Node 0 is the root, and so nobody's child or sibling. */
struct node {
	uint32_t parent, child, sibling;
	uint32_t step;
	uint32_t seen; /* the last set that it was put in */
	struct pk_glob ends;
	uint32_t sets_below;
	uint16_t guards_below;
};

struct edge {
	uint32_t byte;
	uint32_t to;
};

struct state {
	UT_hash_handle hh;
	uint32_t number;
	uint32_t place;
	uint32_t note;
	uint32_t otherwise;
	struct edge *edges;
	uint32_t edge_count;
	uint32_t count;
	uint32_t nodes[];
};

struct builder {
	struct pk_arena arena;
	struct node *nodes;
	uint32_t node_count;
	uint32_t *set;
	uint32_t set_count, set_number;
	struct state *index, **states;
	uint32_t state_count;
	uint64_t work;
	struct pk_buf notes;
};

static void release_builder(struct builder *builder)
{
	HASH_CLEAR(hh, builder->index);
	pk_arena_release(&builder->arena);
	pk_buf_release(&builder->notes);
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t step)
{
	uint32_t *link = &builder->nodes[parent].child;

	while (*link && builder->nodes[*link].step != step)
		link = &builder->nodes[*link].sibling;
	if (!*link) {
		*link = builder->node_count++;
		builder->nodes[*link] = (struct node){.parent = parent, .step = step};
	}
	return *link;
}

/* A final "*" has matched as soon as it is reached, if the name has begun. */
static void add_glob(struct builder *builder, const struct pk_glob *glob)
{
	const char *at = glob->text + !!*glob->text;
	struct pk_glob *ends;
	uint32_t node = 0;

	for (; *at && !pk_streq(at, "*"); at++) {
		if (pk_text_after(at, "**/")) {
			node = child_of(builder, node, DIRECTORIES);
			child_of(builder, node, SKIPPING);
			at += 2;
		} else {
			node = child_of(builder, node, *at == '*' ? STAR : (uint8_t)*at);
		}
	}
	if (*at && at[-1] == '/')
		node = child_of(builder, node, ANY);
	else if (!*at && node)
		node = child_of(builder, node, '/');

	ends = &builder->nodes[node].ends;
	ends->sets |= glob->sets;
	ends->left_out |= glob->left_out;
	for (size_t list = 0; list < PK_FILE_LISTS; list++)
		ends->claims[list] = MAX(ends->claims[list], glob->claims[list]);
	while (node) {
		node = builder->nodes[node].parent;
		builder->nodes[node].sets_below |= glob->sets;
		builder->nodes[node].guards_below =
			builder->nodes[node].guards_below ?: glob->guards;
	}
}

static void enter(struct builder *builder, uint32_t node)
{
	if (builder->nodes[node].seen == builder->set_number)
		return;
	builder->nodes[node].seen = builder->set_number;
	builder->set[builder->set_count++] = node;
	for (uint32_t child = builder->nodes[node].child; child;
	     child = builder->nodes[child].sibling) {
		builder->work++;
		if (builder->nodes[child].step == STAR || builder->nodes[child].step == DIRECTORIES)
			enter(builder, child);
	}
}

static int by_number(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Returns the number of the state that has the nodes which were entered. */
static int state_of_set(struct builder *builder)
{
	size_t size = builder->set_count * sizeof(*builder->set);
	struct state *state;

	qsort(builder->set, builder->set_count, sizeof(*builder->set), by_number);
	builder->work += 8 * (uint64_t)builder->set_count;
	HASH_FIND(hh, builder->index, builder->set, size, state);
	if (builder->work > WORK_MAX || (!state && builder->state_count == PK_STATES_MAX))
		return -E2BIG;
	if (state)
		return (int)state->number;
	state = pk_arena_alloc(&builder->arena, 1, sizeof(*state) + size);
	if (!state)
		return -ENOMEM;
	state->number = builder->state_count;
	state->count = builder->set_count;
	memcpy(state->nodes, builder->set, size);
	HASH_ADD_KEYPTR(hh, builder->index, state->nodes, size, state);
	builder->states[builder->state_count++] = state;
	return PK_HASH_ADDED(state->hh) ? (int)state->number : -ENOMEM;
}

/* Byte 0 stands for those that no pattern has here. */
static int follow(struct builder *builder, const struct state *state, uint32_t byte)
{
	builder->set_count = 0;
	builder->set_number++;
	for (uint32_t i = 0; i < state->count; i++) {
		const struct node *node = &builder->nodes[state->nodes[i]];

		if (byte != '/' && (node->step == STAR || node->step == SKIPPING))
			enter(builder, state->nodes[i]);
		else if (node->step == SKIPPING)
			enter(builder, node->parent);
		for (uint32_t child = node->child; child; child = builder->nodes[child].sibling) {
			uint32_t step = builder->nodes[child].step;

			builder->work++;
			if (step == byte || (byte != '/' && (step == ANY || step == SKIPPING)))
				enter(builder, child);
		}
	}
	return state_of_set(builder);
}

static int find_edges(struct builder *builder, struct state *state)
{
	bool listed[BYTES] = {['/'] = true};
	struct edge edges[BYTES] = {{.byte = '/'}};
	uint32_t count = 1;
	int to = follow(builder, state, 0);

	state->otherwise = (uint32_t)to;
	for (uint32_t i = 0; i < state->count; i++) {
		for (uint32_t child = builder->nodes[state->nodes[i]].child; child;
		     child = builder->nodes[child].sibling) {
			uint32_t step = builder->nodes[child].step;

			if (step < BYTES && !PK_TAKE(listed[step], true))
				edges[count++].byte = step;
		}
	}
	for (uint32_t i = 0; to >= 0 && i < count; i++) {
		to = follow(builder, state, edges[i].byte);
		if ((uint32_t)to != state->otherwise)
			edges[state->edge_count++] = (struct edge){edges[i].byte, (uint32_t)to};
	}
	if (to < 0)
		return to;
	state->edges = PK_ARENA_NEW(&builder->arena, struct edge, count);
	if (!state->edges)
		return -ENOMEM;
	memcpy(state->edges, edges, count * sizeof(*edges));
	return 0;
}

static void add_begun(struct pk_begun *begun, const struct node *node, uint32_t number)
{
	uint32_t key = (uint32_t)pk_hash_keyed((const uint64_t[2]){}, &number, sizeof(number));

	begun->sets |= node->sets_below;
	begun->sets_key += node->sets_below ? key : 0;
	begun->entry = begun->entry ?: node->guards_below;
	begun->entries_key += node->guards_below ? key : 0;
}

static void write_note(struct builder *builder, struct state *state)
{
	const struct pk_state_note *notes = (const struct pk_state_note *)builder->notes.data;
	size_t count = builder->notes.len / sizeof(*notes);
	struct pk_state_note note = {};

	for (uint32_t i = 0; i < state->count; i++) {
		const struct node *node = &builder->nodes[state->nodes[i]];

		note.sets |= node->ends.sets;
		note.left_out |= node->ends.left_out;
		for (size_t list = 0; list < PK_FILE_LISTS; list++)
			note.claims[list] = MAX(note.claims[list], node->ends.claims[list]);
		if (node->step == '/')
			add_begun(&note.named, node, state->nodes[i]);
		else if (node->step == DIRECTORIES && node->parent)
			add_begun(&note.spanned, node, state->nodes[i]);
	}
	if (memcmp(&note, &(struct pk_state_note){}, sizeof(note)) == 0)
		return;
	while (state->note < count && memcmp(&notes[state->note], &note, sizeof(note)) != 0)
		state->note++;
	builder->work += state->note / 4;
	if (state->note++ == count)
		pk_buf_append(&builder->notes, &note, sizeof(note));
}

static bool fits(const struct pk_cell_page *page, const struct state *state, uint32_t place)
{
	if (page->cells[pk_cell_place(place, 0)].tag)
		return false;
	for (uint32_t i = 0; i < state->edge_count; i++)
		if (page->cells[pk_cell_place(place, (uint8_t)state->edges[i].byte)].tag)
			return false;
	return true;
}

/* Each state goes at the first place after the last one's where its cells are free. */
static int lay_out(struct builder *builder, struct pk_arena *arena, struct pk_automaton *automaton)
{
	__autofree struct pk_cell_page *pages = calloc(PK_PAGES_MAX, sizeof(*pages));
	uint32_t place = 0;

	for (uint32_t i = 0; pages && i < builder->state_count; i++) {
		struct state *state = builder->states[i];
		struct pk_cell *cells;

		while (!fits(&pages[place / PK_PAGE_CELLS], state, place))
			if (++place == PK_PAGES_MAX * PK_PAGE_CELLS)
				return -E2BIG;
		state->place = place;
		cells = pages[place / PK_PAGE_CELLS].cells;
		cells[pk_cell_place(place, 0)].tag = (uint16_t)(PK_TAG_HEAD + state->note);
		for (const struct edge *edge = state->edges;
		     edge < state->edges + state->edge_count; edge++)
			cells[pk_cell_place(place, (uint8_t)edge->byte)].tag = (uint16_t)edge->byte;
	}
	automaton->page_count = place / PK_PAGE_CELLS + 1;
	automaton->pages = PK_ARENA_NEW(arena, struct pk_cell_page, automaton->page_count);
	if (!pages || !automaton->pages)
		return -ENOMEM;
	memcpy(automaton->pages, pages, automaton->page_count * sizeof(*pages));

	for (uint32_t i = 0; i < builder->state_count; i++) {
		const struct state *state = builder->states[i];
		struct pk_cell *cells = automaton->pages[state->place / PK_PAGE_CELLS].cells;

		cells[pk_cell_place(state->place, 0)].next =
			(uint16_t)builder->states[state->otherwise]->place;
		for (const struct edge *edge = state->edges;
		     edge < state->edges + state->edge_count; edge++)
			cells[pk_cell_place(state->place, (uint8_t)edge->byte)].next =
				(uint16_t)builder->states[edge->to]->place;
	}
	return 0;
}

int pk_automaton_build(struct pk_arena *arena, const struct pk_glob *globs, size_t count,
		       struct pk_automaton *automaton)
{
	__cleanup(release_builder) struct builder builder = {.node_count = 1, .set_number = 1};
	struct pk_automaton made = {};
	size_t room = 1, longest = 0;
	int r;

	if (!count)
		return 0;
	for (size_t i = 0; i < count; i++) {
		room += strlen(globs[i].text);
		longest = MAX(longest, strlen(globs[i].text));
	}
	room = MIN(room, NODES_MAX + longest);
	builder.nodes = PK_ARENA_NEW(&builder.arena, struct node, room);
	builder.set = PK_ARENA_NEW(&builder.arena, uint32_t, room);
	builder.states = PK_ARENA_NEW(&builder.arena, struct state *, PK_STATES_MAX);
	if (!builder.nodes || !builder.set || !builder.states)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (builder.node_count > NODES_MAX)
			return -E2BIG;
		add_glob(&builder, &globs[i]);
	}

	enter(&builder, 0);
	r = state_of_set(&builder);
	for (uint32_t i = 0; r == 0 && i < builder.state_count; i++) {
		r = find_edges(&builder, builder.states[i]);
		write_note(&builder, builder.states[i]);
	}
	r = r ?: lay_out(&builder, arena, &made);
	if (r < 0)
		return r;
	made.note_count = builder.notes.len / sizeof(*made.notes);
	made.notes = PK_ARENA_NEW(arena, struct pk_state_note, made.note_count + 1);
	if (!made.notes || builder.notes.failed)
		return -ENOMEM;
	memcpy(made.notes, pk_buf_str(&builder.notes), builder.notes.len);
	*automaton = made;
	return 0;
}

struct pk_match pk_automaton_run(const struct pk_automaton *automaton, const char *path)
{
	size_t len = strlen(path);
	struct pk_match match = {};

	for (size_t at = 1; automaton->page_count && len; at++) {
		const struct pk_cell *cells = automaton->pages[match.state / PK_PAGE_CELLS].cells;
		const struct pk_cell *head = &cells[pk_cell_place(match.state, 0)];
		const struct pk_state_note *note =
			head->tag > PK_TAG_HEAD ? &automaton->notes[head->tag - PK_TAG_HEAD - 1]
						: &(struct pk_state_note){};
		uint8_t byte = at < len ? (uint8_t)path[at] : '/';
		const struct pk_cell *edge = &cells[pk_cell_place(match.state, byte)];

		pk_match_take(&match, note);
		if (at > len || len == 1) {
			match.named = note->named;
			match.spanned = note->spanned;
			break;
		}
		match.depth += at == 1 || path[at - 1] == '/';
		match.state = edge->tag == byte ? edge->next : head->next;
	}
	return match;
}

static uint64_t bytes_at(const char *text, size_t len)
{
	uint64_t bytes = 0;

	memcpy(&bytes, text, MIN(len, sizeof(bytes)));
	return bytes;
}

/* The later a name, the rarer it tends to be. */
void pk_clues_add(struct pk_clues *clues, const char *pattern)
{
	for (const char *end = pattern + strlen(pattern), *name; end > pattern; end = name - 1) {
		size_t len, fixed;
		uint64_t clue;

		name = (const char *)memrchr(pattern, '/', (size_t)(end - pattern)) + 1;
		len = (size_t)(end - name);
		fixed = strcspn(name, "*/");
		if (fixed == len)
			clue = pk_clue_of_name(bytes_at(name, len), len);
		else if (fixed >= PK_CLUE_PART)
			clue = pk_clue_of_beginning(bytes_at(name, len), fixed >= PK_CLUE_LONG_PART
										 ? PK_CLUE_LONG_PART
										 : PK_CLUE_PART);
		else if (len > PK_CLUE_PART && !memchr(end - PK_CLUE_PART, '*', PK_CLUE_PART))
			clue = pk_clue_of_end(bytes_at(end - PK_CLUE_PART, PK_CLUE_PART));
		else
			continue;
		clues->words[pk_clue_word(clue)] |= pk_clue_bits(clue);
		return;
	}
	memset(clues, 0xff, sizeof(*clues));
}
