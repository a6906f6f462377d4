/* Random policies and events, judged by the engine and by a plain model that remembers everything.
 */
#include "engine/rig.h"

#include <math.h>

#include "engine/window.h"
#include "policy/scope.h"

#define RULES 6
#define EVENTS 300
#define TERMS 16

static const char *const programs[] = {"curl", "cat", "git", "gcc"};

/* Terms are in prefix order. */
struct term {
	enum {
		ALL,
		ANY,
		NOT,
		DENIED,
		OWN,
		PROGRAM,
		G_PROGRAM,
		PORT,
		PORT_ABOVE,
		OPS
	} op;
	uint32_t value;
};

struct model_rule {
	struct term terms[TERMS];
	size_t term_count;
	uint32_t count, within, spacing, score; /* times in milliseconds */
	bool by_port, distinct_program;

	struct {
		uint64_t time;
		uint32_t key, value, weight;
	} hits[EVENTS];
	size_t hit_count;
};

static void make_where(uint64_t *seed, struct model_rule *rule, int depth, bool hookable,
		       struct pk_buf *out)
{
	uint32_t first = depth < 2 ? 0 : DENIED;
	struct term term = {first + roll(seed, (hookable ? PORT : OPS) - first), roll(seed, 4)};
	static const char *const truth[] = {"false", "true"};

	rule->terms[rule->term_count++] = term;
	switch (term.op) {
	case ALL:
	case ANY:
		pk_buf_puts(out, term.op == ALL ? "{'all':[" : "{'any':[");
		make_where(seed, rule, depth + 1, hookable, out);
		pk_buf_putc(out, ',');
		make_where(seed, rule, depth + 1, hookable, out);
		pk_buf_puts(out, "]}");
		break;
	case NOT:
		pk_buf_puts(out, "{'not':");
		make_where(seed, rule, depth + 1, hookable, out);
		pk_buf_putc(out, '}');
		break;
	case DENIED:
		pk_buf_printf(out, "{'denied':%s}", truth[term.value % 2]);
		break;
	case OWN:
		pk_buf_printf(out, "{'own':{'not':%s}}", truth[term.value % 2]);
		break;
	case PROGRAM:
		pk_buf_printf(out, "{'program':['zip','%s']}", programs[term.value]);
		break;
	case G_PROGRAM:
		pk_buf_puts(out, "{'program':'g*'}");
		break;
	default:
		pk_buf_printf(out, term.op == PORT ? "{'port':%u}" : "{'port':{'above':%u}}",
			      term.value);
	}
}

static bool holds(const struct term **next, const struct pk_event *event)
{
	struct term term = *(*next)++;
	bool left = term.op <= NOT && holds(next, event);
	bool right = term.op <= ANY && holds(next, event);
	const bool results[OPS] = {
		[ALL] = left && right,
		[ANY] = left || right,
		[NOT] = !left,
		[DENIED] = !!(event->flags & PK_F_DENIED) == term.value % 2,
		[OWN] = !!(event->flags & PK_F_OWN) != term.value % 2,
		[PROGRAM] = pk_streq(event->program, programs[term.value]),
		[G_PROGRAM] = *event->program == 'g',
		[PORT] = event->net.dest.port == term.value,
		[PORT_ABOVE] = event->net.dest.port > term.value,
	};

	return results[term.op];
}

static bool matches(const struct model_rule *rule, const struct pk_event *event)
{
	const struct term *terms = rule->terms;

	return holds(&terms, event);
}

static struct pk_event make_event(uint64_t *seed, uint64_t time)
{
	struct pk_event event = {.kind = PK_EVENT_CONNECT, .time = time * PK_MSEC, .pid = 1};

	event.count = roll(seed, 8) ? 1 : 1 + roll(seed, 9);
	event.flags = roll(seed, 2) * PK_F_DENIED;
	event.flags |= roll(seed, 2) * PK_F_OWN;
	event.program = programs[roll(seed, 4)];
	event.net.dest.port = roll(seed, 4);
	return event;
}

/* One occurrence at a time. Returns how often the rule fires. */
static uint32_t firings(struct model_rule *rule, const struct pk_event *event, uint64_t now)
{
	uint32_t key = rule->by_port ? event->net.dest.port : 0;
	uint32_t weight = rule->spacing || rule->distinct_program ? 1 : event->count;
	size_t own = rule->hit_count;
	uint32_t fired = 0;

	if (!matches(rule, event))
		return 0;
	for (size_t i = 0; i < own; i++)
		if (rule->hits[i].key == key && now - rule->hits[i].time < rule->spacing)
			return 0;
	rule->hits[own].time = now;
	rule->hits[own].key = key;
	while (programs[rule->hits[own].value] != event->program)
		rule->hits[own].value++;
	rule->hit_count++;

	while (weight--) {
		uint32_t values = 0, total = 0;

		rule->hits[own].weight++;
		for (size_t i = 0; i <= own; i++) {
			if (rule->hits[i].key != key || !rule->hits[i].weight ||
			    now - rule->hits[i].time >= rule->within)
				continue;
			total += rule->hits[i].weight;
			values |= 1U << rule->hits[i].value;
		}
		if ((rule->distinct_program ? (uint32_t)__builtin_popcount(values) : total) <
		    rule->count)
			continue;
		fired++;
		for (size_t i = 0; i <= own; i++)
			if (rule->hits[i].key == key)
				rule->hits[i].weight = 0;
	}
	return fired;
}

static void make_rule(uint64_t *seed, struct model_rule *rule, int index, struct pk_buf *out)
{
	rule->count = 2 + roll(seed, 5);
	rule->within = 10 * (1 + roll(seed, 30));
	rule->spacing = roll(seed, 3) ? 0 : 10 * (1 + roll(seed, 5));
	rule->score = 1 + roll(seed, 1000);
	rule->by_port = roll(seed, 2);
	rule->distinct_program = !roll(seed, 3);
	pk_buf_printf(out, "{'id':'r%d','on':'connect','score':%u,'count':%u,'within':'%ums',",
		      index, rule->score, rule->count, rule->within);
	if (rule->spacing)
		pk_buf_printf(out, "'spacing':'%ums',", rule->spacing);
	pk_buf_puts(out, rule->by_port ? "'by':'port'," : "");
	pk_buf_puts(out, rule->distinct_program ? "'distinct':'program','where':" : "'where':");
	make_where(seed, rule, 0, false, out);
	pk_buf_puts(out, "},");
}

/* Every firing shows in the score, which no holding back of alerts can blur. */
static void the_engine_fires_and_scores_as_the_model_does(void **state __maybe_unused)
{
	uint64_t total = 0;

	for (uint64_t run = 1; run <= 200; run++) {
		__autofree struct model_rule *rules = calloc(RULES, sizeof(*rules));
		__autobuf struct pk_buf policy = {};
		__rig struct rig *rig = NULL;
		uint64_t seed = run, now = 100;
		double score = 0;

		pk_buf_puts(&policy, "'extends':null,'score':{'half_life':'1s'},'rules':[");
		for (int i = 0; i < RULES; i++)
			make_rule(&seed, &rules[i], i, &policy);
		pk_buf_putc(&policy, ']');
		rig = rig_new(policy.data);

		for (int n = 0; n < EVENTS; n++) {
			uint64_t step = 10 * roll(&seed, 3);
			/* Now and then one comes late, and counts as of the latest. */
			uint64_t late = n && !step && !roll(&seed, 4) ? 30 : 0;
			struct pk_event event = make_event(&seed, (now += step) - late);

			score *= exp2(-(double)step / 1000);
			for (int i = 0; i < RULES; i++) {
				uint32_t fired = firings(&rules[i], &event, now);

				score += fired * rules[i].score;
				total += fired;
			}
			rig_feed(rig, &event);
			if (fabs(pk_engine_score(rig->engine, now * PK_MSEC) - score) > 1e-6)
				fail_msg("seed %lu, event %d, under %s", run, n, policy.data);
		}
	}
	assert_true(total > 10000);
}

static bool names(const struct pk_tripwire *wire, const struct pk_event *event)
{
	for (size_t i = 0; i < wire->programs.count; i++)
		if (pk_program_matches(wire->programs.items[i], event->program))
			return true;
	return false;
}

static bool trips(const struct pk_policy *policy, const struct pk_event *event)
{
	for (size_t i = 0; i < policy->tripwire_count; i++) {
		const struct pk_tripwire *wire = &policy->tripwires[i];

		if (wire->kind == event->kind &&
		    (event->flags & wire->flags_set) == wire->flags_set &&
		    !(event->flags & wire->flags_clear) &&
		    (!wire->programs.count || names(wire, event) != wire->programs_negated))
			return true;
	}
	return false;
}

static void tripwires_match_exactly_what_their_rule_does(void **state __maybe_unused)
{
	int derived = 0;

	for (uint64_t run = 1; run <= 500; run++) {
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf text = {};
		struct model_rule rule = {};
		uint64_t seed = run;

		pk_buf_puts(
			&text,
			"'extends':null,'rules':[{'id':'r','on':'connect','action':'kill','where':");
		make_where(&seed, &rule, 0, run % 4, &text);
		pk_buf_puts(&text, "}]");
		policy = make_policy(text.data);
		derived += policy->tripwire_count > 0;
		for (int n = 0; policy->tripwire_count && n < 100; n++) {
			struct pk_event event = make_event(&seed, 0);

			if (trips(policy, &event) != matches(&rule, &event))
				fail_msg("seed %lu, under %s", run, text.data);
		}
	}
	assert_in_range(derived, 300, 499);
}

/* An offender among ever new keys, as the table fills, drains and fills again. */
static void no_flood_delays_a_firing(void **state __maybe_unused)
{
	for (uint64_t run = 1; run <= 30; run++) {
		const struct pk_rule rule = {.count = 2000, .within = 1000};
		__cleanup(pk_windows_release) struct pk_windows windows = {};
		uint64_t seed = run, now = 0, next_key = 1;
		bool fired = false, shared = false;

		for (size_t i = 0; i < pk_windows_capacity(&rule); i++)
			pk_windows_add(&windows, &rule, &(struct pk_hit){0, next_key++, 0, 1});
		now = 200 + roll(&seed, 700);
		for (int i = 0; i < 20; i++, now += 50) {
			struct pk_tally tally =
				pk_windows_add(&windows, &rule, &(struct pk_hit){now, 0, 0, 100});

			fired |= tally.firings > 0;
			shared |= tally.shared;
			for (uint32_t n = roll(&seed, run); n > 0; n--)
				fired |= pk_windows_add(&windows, &rule,
							&(struct pk_hit){now, next_key++, 0, 1})
						 .firings > 0;
		}
		assert_true(fired && shared);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_engine_fires_and_scores_as_the_model_does),
		cmocka_unit_test(tripwires_match_exactly_what_their_rule_does),
		cmocka_unit_test(no_flood_delays_a_firing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
