#include "tools/learn/survey.h"

#include "base/text.h"
#include "host/resolve.h"
#include "model/describe.h"
#include "policy/scope.h"
#include "policy/sections.h"

#define ADDRESSES_MAX 16384
#define NAMES_PER_ADDRESS 16

/* Several names may share an address, and a connection does not say which one was meant. */
struct pk_survey_address {
	UT_hash_handle hh;
	struct pk_addr addr;
	size_t count;
	const struct pk_word *names[NAMES_PER_ADDRESS];
};

static void release_needs(struct pk_needs *needs)
{
	struct pk_word **sets[] = {&needs->dests, &needs->programs, &needs->asked, &needs->reached};

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		PK_HASH_DESTROY(hh, *sets[i], free);
}

void pk_survey_release(struct pk_survey *survey)
{
	struct pk_word **sets[] = {&survey->asked, &survey->answered, &survey->refused};

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		PK_HASH_DESTROY(hh, *sets[i], free);
	release_needs(&survey->alone);
	for (size_t i = 0; i < PK_PHASES_MAX; i++)
		release_needs(&survey->phases[i]);
	pk_policy_unref(survey->policy);
}

struct pk_word *pk_word_find(struct pk_word *words, const char *text)
{
	struct pk_word *word;

	HASH_FIND(hh, words, text, strlen(text), word);
	return word;
}

struct pk_word *pk_survey_note(struct pk_survey *survey, struct pk_word **words, const char *text,
			       uint32_t scopes)
{
	struct pk_word *word = pk_word_find(*words, text);
	size_t len = strlen(text);

	if (!word && HASH_COUNT(*words) < PK_SURVEY_WORDS_MAX) {
		word = calloc(1, sizeof(*word) + len + 1);
		if (word) {
			memcpy(word->text, text, len);
			HASH_ADD(hh, *words, text, len, word);
		}
		if (word && !PK_HASH_ADDED(word->hh))
			free(TAKE_PTR(word));
	}
	if (word)
		word->scopes |= scopes | 1U << PK_WHOLE;
	survey->overflowed |= !word;
	return word;
}

static void refuse(struct pk_survey *survey, const struct pk_event *event, const char *template)
{
	__autobuf struct pk_buf text = {};
	char line[PK_LINE_MAX];
	struct pk_view view = {
		.tool_names = survey->in_force->tool_names, .event = event, .line = line};

	if (event->kind == PK_EVENT_LOOKUP || event->kind == PK_EVENT_ANSWER ||
	    event->kind == PK_EVENT_CONNECT)
		view.name = event->net.name;
	pk_describe(template, &view, event->count, &text);
	pk_survey_note(survey, &survey->refused, pk_buf_str(&text), 0);
}

static bool policy_takes(pk_read_fn *read, const char *text, struct pk_arena *arena, void *target)
{
	struct pk_node node = {.type = PK_NODE_STRING, .text = text, .place.file = ""};
	struct pk_error error;
	struct pk_doc_reader reader = {.arena = arena, .error = &error};

	return text && read(&reader, &node, target) == 0;
}

/* The sandbox chooses names. One must never mean more in a policy than it did in the run. */
static bool is_plain_name(const char *name)
{
	__autoarena struct pk_arena arena = {};
	struct pk_dest dest;

	return policy_takes(pk_read_dest, name, &arena, &dest) && dest.name && !dest.wildcard &&
	       pk_streq(dest.name, name);
}

static bool is_plain_program(const char *name)
{
	__autoarena struct pk_arena arena = {};
	__autobuf struct pk_buf shown = {};
	const char *program;

	pk_text_display(&shown, name);
	return policy_takes(pk_read_program, name, &arena, &program) && !strchr(name, '*') &&
	       shown.len == strlen(name);
}

static void take_exec(struct pk_survey *survey, const struct pk_event *exec)
{
	const char *name = exec->flags & PK_F_SHEBANG ? exec->exec.script : exec->exec.command;
	uint32_t tools = exec->tools;

	name = name && *name ? name : exec->program;
	if (exec->flags & (PK_F_MEMFD | PK_F_DELETED)) {
		refuse(survey, exec, "{exe}, which was run from memory or from a deleted file");
		return;
	}
	/* That name would mean the system's file, and not the one that the job made. */
	if (name && exec->flags & PK_F_FRESH && is_plain_program(name) &&
	    pk_resolve_is_system_program(name))
		name = exec->exec.exe;
	if (!name || !is_plain_program(name)) {
		refuse(survey, exec, "{exe}, whose name a list of programs cannot hold");
		return;
	}
	for (size_t i = 0; i < survey->in_force->tool_count; i++)
		if (pk_scope_lists(&survey->in_force->tools[i].entry_keys, exec))
			tools &= ~(1U << i);
	pk_survey_note(survey, &survey->needs->programs, name, tools);
}

static struct pk_survey_address *find_address(const struct pk_survey *survey,
					      const struct pk_addr *addr)
{
	struct pk_survey_address *address;

	HASH_FIND(hh, survey->addresses, addr, sizeof(*addr), address);
	return address;
}

static void take_answer(struct pk_survey *survey, const struct pk_event *answer)
{
	struct pk_survey_address *address = find_address(survey, &answer->net.dest.addr);
	const struct pk_word *name = NULL;

	if (pk_dests_cover(&survey->in_force->network.metadata, &answer->net.dest, NULL)) {
		refuse(survey, answer, "{name}, which leads to a cloud metadata address");
		return;
	}
	if (is_plain_name(answer->net.name) &&
	    !pk_policy_denies_name(survey->in_force, answer->net.name))
		name = pk_survey_note(survey, &survey->answered, answer->net.name, 0);
	if (!address && HASH_COUNT(survey->addresses) < ADDRESSES_MAX) {
		address = calloc(1, sizeof(*address));
		if (!address)
			return;
		address->addr = answer->net.dest.addr;
		HASH_ADD(hh, survey->addresses, addr, sizeof(address->addr), address);
		if (!PK_HASH_ADDED(address->hh))
			free(TAKE_PTR(address));
	}
	if (!name || !address)
		return;
	for (size_t i = 0; i < address->count; i++)
		if (address->names[i] == name)
			return;
	if (address->count < NAMES_PER_ADDRESS)
		address->names[address->count++] = name;
}

static void note_dest(struct pk_survey *survey, const struct pk_event *connect, const char *name)
{
	__autobuf struct pk_buf text = {};

	pk_describe_dest(&connect->net.dest, name, true, &text);
	pk_survey_note(survey, &survey->needs->dests, pk_buf_str(&text), connect->tools);
	if (name)
		pk_survey_note(survey, &survey->needs->reached, name, connect->tools);
}

static void take_connect(struct pk_survey *survey, const struct pk_event *connect)
{
	const struct pk_survey_address *address = find_address(survey, &connect->net.dest.addr);
	const struct pk_dests *allow = &survey->in_force->network.allow;

	if ((connect->flags & PK_F_OWN) ||
	    ((connect->flags & PK_F_RESOLVER) && !pk_dests_cover(allow, &connect->net.dest, NULL)))
		return;
	if (connect->flags & PK_F_METADATA)
		refuse(survey, connect, "{dest}, a cloud metadata address");
	else if (connect->flags & PK_F_LISTED)
		refuse(survey, connect, "{dest}, which network.deny covers");
	else if (connect->flags & PK_F_PROXY)
		refuse(survey, connect, "{dest}, which the proxy refused");
	else if (connect->net.hello == PK_HELLO_NAMED && is_plain_name(connect->net.name))
		note_dest(survey, connect, connect->net.name);
	else if (connect->net.hello)
		refuse(survey, connect, "{dest}, with a server name that no entry can allow");
	else if (!connect->net.dest.port)
		refuse(survey, connect,
		       "{protocol} to {dest}, as allowing it would open every port");
	else if (!address)
		note_dest(survey, connect, NULL);
	else if (!address->count)
		refuse(survey, connect, "{dest}, whose name was left out");
	else
		for (size_t i = 0; i < address->count; i++)
			note_dest(survey, connect, address->names[i]->text);
}

static void note_peak(struct pk_survey *survey, enum pk_resource resource, uint64_t used)
{
	survey->needs->peak.of[resource] = MAX(survey->needs->peak.of[resource], used);
}

static void take_lookup(struct pk_survey *survey, const struct pk_event *lookup)
{
	if (lookup->flags & PK_F_ROUTINE || lookup->net.alias_of)
		return;
	if (lookup->flags & PK_F_LISTED)
		refuse(survey, lookup, "{name}, which network.deny covers");
	else if (!is_plain_name(lookup->net.name))
		refuse(survey, lookup, "{name}, which is no valid name");
	else if (pk_survey_note(survey, &survey->asked, lookup->net.name, 0))
		pk_survey_note(survey, &survey->needs->asked, lookup->net.name, lookup->tools);
}

static void follow_phase(struct pk_survey *survey, const struct pk_policy *in_force)
{
	survey->in_force = in_force;
	survey->needs = &survey->alone;
	for (size_t i = 0; in_force->phase && i < in_force->phases.count; i++)
		if (pk_streq(in_force->phases.items[i], in_force->phase))
			survey->needs = &survey->phases[i];
	survey->needs->seen = true;
}

static void on_event(struct pk_replay *replay, const struct pk_event *event)
{
	struct pk_survey *survey = replay->context;

	follow_phase(survey, replay->in_force);
	switch (event->kind) {
	case PK_EVENT_FORK:
		/* Samples can miss a short peak. */
		note_peak(survey, PK_RES_PROCESSES, ++survey->processes);
		break;
	case PK_EVENT_EXIT:
		survey->processes -= survey->processes > 0;
		break;
	case PK_EVENT_EXEC:
		if (!(event->flags & PK_F_ADOPTED))
			take_exec(survey, event);
		break;
	case PK_EVENT_CONNECT:
		take_connect(survey, event);
		break;
	case PK_EVENT_LOOKUP:
		take_lookup(survey, event);
		break;
	case PK_EVENT_ANSWER:
		take_answer(survey, event);
		break;
	case PK_EVENT_SAMPLE:
		for (enum pk_resource i = 0; !event->tools && i < PK_RESOURCES; i++)
			note_peak(survey, i, event->sample.of[i]);
		break;
	case PK_EVENT_LIMIT:
		if (!event->tools)
			note_peak(survey, event->limit.resource, event->limit.used);
		break;
	case PK_EVENT_FAILURE:
	case PK_EVENT_LOSS:
	case PK_EVENT_CHMOD:
	case PK_EVENT_DEVICE:
	case PK_EVENT_LISTEN:
	case PK_EVENT_PIPE:
	case PK_EVENT_SEND:
		break;
	default:
		if (event->kind == PK_EVENT_FILE && event->flags & PK_F_WATCHED)
			break;
		/* Escapes, canaries and the like. */
		if (event->kind == PK_EVENT_SOCKET ? event->flags & PK_F_DENIED
						   : !(event->flags & PK_F_CONFINED))
			refuse(survey, event, "the {event} event where {summary}");
		break;
	}
}

int pk_survey_add(struct pk_survey *survey, struct pk_recording *recording, const char *label,
		  struct pk_buf *lacks, struct pk_error *error)
{
	struct pk_replay replay = {.recording = recording,
				   .policy = survey->policy,
				   .on_event = on_event,
				   .context = survey,
				   .label = label};
	int r = pk_replay_run(&replay, lacks, error);

	PK_HASH_DESTROY(hh, survey->addresses, free);
	survey->in_force = NULL;
	survey->processes = 0;
	return r;
}
