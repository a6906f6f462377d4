#include "engine/novelty.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/describe.h"
#include "model/field.h"

#define OUTSIDE "(sandbox)"
#define UNKNOWN "(unknown)"

/* With no script of their own, these run a command for whoever started them. */
#define WRAPPERS "sh|dash|bash|ash|zsh|ksh|env|nice|nohup|setsid|stdbuf|time|timeout|xargs"
/* What a command's process is before its exec. It may or may not have been seen so. */
#define LAUNCHERS "picket|picket-api"

/* Appends as many characters as fit. Whatever could mislead a reader or a match becomes "?". */
static void put(struct pk_trait *trait, const char *text, size_t len, const char *reserved)
{
	size_t at = strlen(trait->text);

	for (size_t step; len; text += step, len -= step) {
		uint32_t character = 0;
		size_t size = pk_utf8_decode(text, len, &character);
		bool plain = size && !pk_text_is_control(character) && *text != '*' &&
			     *text != '#' && !strchr(reserved, *text);

		step = MAX(size, 1);
		if (at + step >= sizeof(trait->text))
			break;
		memcpy(trait->text + at, plain ? text : "?", plain ? size : 1);
		at += plain ? size : 1;
	}
	trait->text[at] = '\0';
}

static void put_text(struct pk_trait *trait, const char *text)
{
	put(trait, text, strlen(text), "");
}

static const char *name_of(const struct pk_invocation *program)
{
	const char *names[] = {program->script, program->command, program->name};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i] && *names[i])
			return names[i];
	return UNKNOWN;
}

static void put_program(struct pk_trait *trait, const char *name)
{
	put(trait, name, strnlen(name, PK_PROGRAM_MAX), "/>");
}

static bool is_passed_over(const struct pk_image *image)
{
	const char *name = name_of(&image->program);

	return !image->program.script &&
	       (pk_choice_index(WRAPPERS, name) >= 0 ||
		(!image->parent && pk_choice_index(LAUNCHERS, name) >= 0));
}

static bool of_exec(const struct pk_view *view, struct pk_trait *trait)
{
	const struct pk_image *parent =
		view->event->flags & PK_F_PREVENTED ? view->image : pk_view_parent(view);
	struct pk_invocation program = pk_view_program(view);

	while (parent && is_passed_over(parent))
		parent = parent->parent;
	trait->list = PK_BASELINE_STARTS;
	put_program(trait, parent ? name_of(&parent->program) : OUTSIDE);
	put_text(trait, PK_TRAIT_STARTS);
	put_program(trait, name_of(&program));
	return true;
}

/* A resolver's queries are judged one by one, and the sandbox's own ports are no destination. */
static bool of_connect(const struct pk_view *view, struct pk_trait *trait)
{
	const struct pk_event *connect = view->event;
	__autobuf struct pk_buf dest = {};

	if (connect->flags & (PK_F_OWN | PK_F_RESOLVER) && !(connect->flags & PK_F_DENIED))
		return false;
	pk_describe_dest(&connect->net.dest, view->name, true, &dest);
	trait->list = PK_BASELINE_DESTINATIONS;
	put(trait, pk_buf_str(&dest), dest.len, "/>");
	return dest.len;
}

static bool of_lookup(const struct pk_event *lookup, struct pk_trait *trait)
{
	if (!lookup->net.name || lookup->net.alias_of)
		return false;
	trait->list = PK_BASELINE_LOOKUPS;
	put(trait, lookup->net.name, strlen(lookup->net.name), "/>");
	return true;
}

static bool of_file(const struct pk_event *file, struct pk_trait *trait)
{
	const char *path = file->act.path;

	if (!(file->flags & PK_F_WRITE) || !path || *path != '/')
		return false;
	trait->list = PK_BASELINE_DIRECTORIES;
	put(trait, path, MAX((size_t)(pk_text_basename(path) - path) - 1, 1), ">");
	return true;
}

bool pk_trait_of(const struct pk_view *view, struct pk_trait *trait)
{
	const struct pk_event *event = view->event;

	*trait->text = '\0';
	if (event->flags & pk_kinds[event->kind].ignored)
		return false;
	switch (event->kind) {
	case PK_EVENT_EXEC:
		return of_exec(view, trait);
	case PK_EVENT_CONNECT:
		return of_connect(view, trait);
	case PK_EVENT_LOOKUP:
		return of_lookup(event, trait);
	case PK_EVENT_FILE:
		return of_file(event, trait);
	default:
		return false;
	}
}

static void say_runs(const struct pk_baseline *baseline, const char *bound, uint64_t count,
		     struct pk_buf *out)
{
	if (count)
		pk_buf_printf(out, "%s %" PRIu64, bound, count);
	else
		pk_buf_puts(out, "none");
	pk_buf_printf(out, " of %" PRIu64 " run%s ", baseline->runs,
		      baseline->runs == 1 ? "" : "s");
}

static void judge_trait(const struct pk_baseline *baseline, const struct pk_trait *trait,
			struct pk_buf *out)
{
	static const char *const deeds[PK_BASELINE_LISTS] = {
		[PK_BASELINE_DESTINATIONS] = "connected to",
		[PK_BASELINE_LOOKUPS] = "looked up",
		[PK_BASELINE_DIRECTORIES] = "wrote in",
	};
	const char *text = trait->text, *between = strstr(text, PK_TRAIT_STARTS);
	uint64_t most;

	if (!pk_baseline_lacks(baseline, trait->list, text))
		return;
	most = pk_baseline_may_be_rare(baseline, trait->list, text) ? baseline->threshold - 1 : 0;
	say_runs(baseline, most == 1 && baseline->rare.items ? "only" : "at most", most, out);
	if (trait->list != PK_BASELINE_STARTS) {
		pk_buf_printf(out, "%s %s", deeds[trait->list], text);
		return;
	}
	pk_buf_puts(out, "had ");
	if (pk_text_after(text, OUTSIDE PK_TRAIT_STARTS))
		pk_buf_puts(out, "the sandbox");
	else
		pk_buf_append(out, text, (size_t)(between - text));
	pk_buf_printf(out, " start %s", between + strlen(PK_TRAIT_STARTS));
}

/* It leaves the amounts out, so that it stays the same from one sample to the next. */
static void judge_sample(const struct pk_baseline *baseline, const struct pk_usage *usage,
			 struct pk_buf *out)
{
	for (enum pk_resource i = 0; i < PK_RESOURCES; i++) {
		const struct pk_baseline_range *range = &baseline->ranges[i];

		if (usage->of[i] <= range->novel_above)
			continue;
		pk_buf_puts(out, out->len ? ", and " : "");
		say_runs(baseline, "only", range->runs_above, out);
		pk_buf_puts(out, "had more than ");
		pk_describe_number(pk_resources[i].type, range->novel_above, out);
		pk_buf_printf(out, " %s", pk_resources[i].measure);
	}
}

const struct pk_event *pk_novelty_mark(const struct pk_baseline *baseline, struct pk_view *view,
				       struct pk_novelty *room)
{
	const struct pk_event *event = view->event;
	__autobuf struct pk_buf clause = {};
	struct pk_trait trait;

	if (!baseline)
		return event;
	if (event->kind == PK_EVENT_SAMPLE && !event->tools)
		judge_sample(baseline, &event->sample, &clause);
	else if (pk_trait_of(view, &trait))
		judge_trait(baseline, &trait, &clause);
	if (!clause.len && !clause.failed)
		return event;
	pk_text_copy(room->clause, sizeof(room->clause),
		     clause.failed ? "the baseline has nothing like it" : clause.data);
	room->event = *event;
	room->event.novelty = room->clause;
	return view->event = &room->event;
}
