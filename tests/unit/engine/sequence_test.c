#include "engine/rig.h"

#include "engine/sequence.h"

#define STEP(program) "{'on':'listen','where':{'program':'" program "'}}"
#define THREE STEP("a") "," STEP("b") "," STEP("c")
#define HISTORY 60

static struct rig *rig_for(const char *steps, const char *members)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "'extends':null,'rules':[{'id':'r','score':1,'sequence':[%s],%s}]",
		      steps, members);
	return rig_new(pk_buf_str(&text));
}

static bool fires(struct rig *rig, struct pk_event event)
{
	double before = pk_engine_score(rig->engine, event.time);

	event.count = 1;
	rig_feed(rig, &event);
	return pk_engine_score(rig->engine, event.time) > before;
}

static bool acts(struct rig *rig, uint32_t pid, const char *program)
{
	return fires(rig, (struct pk_event){PK_EVENT_LISTEN, .pid = pid, .program = program});
}

static void forks(struct rig *rig, uint32_t parent, uint32_t child)
{
	assert_false(fires(rig, (struct pk_event){PK_EVENT_FORK, .pid = child, .ppid = parent}));
}

static void exits(struct rig *rig, uint32_t pid)
{
	assert_false(fires(rig, (struct pk_event){PK_EVENT_EXIT, .pid = pid}));
}

static void restart(struct rig *rig)
{
	__autobuf struct pk_buf saved = {};

	pk_engine_save(rig->engine, PK_ENGINE_TALLIES, &saved);
	rig_reset(rig, rig->policy);
	assert_int_equal(pk_engine_load(rig->engine, PK_ENGINE_TALLIES, saved.data, saved.len), 0);
}

/* The reference: whether `wanted` is found in order before `last`, by its owner and in time. */
static bool precedes(const struct pk_event *history, const struct pk_event *last,
		     const char *wanted, bool by_process, uint64_t within)
{
	for (const struct pk_event *event = history; *wanted && event < last; event++)
		if (*event->program == *wanted && last->time - event->time <= within &&
		    (!by_process || event->pid == last->pid))
			wanted++;
	return !*wanted;
}

static void it_agrees_with_a_search_of_the_history(void **state __maybe_unused)
{
	static const char *const programs[] = {"a", "b", "c"};
	size_t fired = 0, spared = 0;

	for (uint64_t round = 1; round <= 200; round++) {
		__autobuf struct pk_buf steps = {}, members = {};
		uint64_t seed = round, time = PK_SEC;
		uint32_t count = 2 + roll(&seed, PK_STEPS_MAX - 1), within = 1 + roll(&seed, 40);
		struct pk_event history[HISTORY];
		char wanted[PK_STEPS_MAX] = "", last = 0;
		__rig struct rig *rig = NULL;

		for (uint32_t i = 0; i < count; i++) {
			last = *programs[roll(&seed, 3)];
			wanted[i] = (char)(i + 1 < count ? last : 0);
			pk_buf_printf(&steps, "%s" STEP("%c"), i ? "," : "", last);
		}
		pk_buf_printf(&members, "'within':'%us','same':'%s'", within,
			      round % 2 ? "process" : "sandbox");
		rig = rig_for(pk_buf_str(&steps), pk_buf_str(&members));
		for (struct pk_event *event = history; event < history + HISTORY; event++) {
			bool expected;

			*event = (struct pk_event){
				PK_EVENT_LISTEN, .time = time += roll(&seed, 3) * PK_SEC,
				.pid = 1 + roll(&seed, 2), .program = programs[roll(&seed, 3)]};
			expected = *event->program == last &&
				   precedes(history, event, wanted, round % 2, within * PK_SEC);
			if (fires(rig, *event) != expected)
				fail_msg("round %lu, event %td", round, event - history);
			++*(expected ? &fired : &spared);
			if (!roll(&seed, 10))
				restart(rig);
		}
	}
	assert_true(fired > 500 && spared > 500);
}

static void a_lineage_is_a_process_and_what_it_starts_afterwards(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_for(THREE, "'same':'lineage'");

	forks(rig, 1, 2);
	assert_false(acts(rig, 1, "a"));
	forks(rig, 1, 3);
	forks(rig, 1, 4);
	exits(rig, 1);
	restart(rig);
	assert_false(acts(rig, 2, "b") || acts(rig, 4, "c"));
	assert_false(acts(rig, 3, "b") || acts(rig, 2, "c"));
	assert_true(acts(rig, 4, "c"));
	/* Its pid goes to a stranger. */
	forks(rig, 2, 4);
	assert_false(acts(rig, 4, "c"));
}

static void a_flood_makes_it_forget_nothing(void **state __maybe_unused)
{
	__rig struct rig *rig =
		rig_for(STEP("a") "," STEP("b"), "'same':'process','action':'alert'");

	for (uint32_t pid = 1; pid <= 3 * PK_TRACKS_MAX; pid++) {
		assert_false(acts(rig, 9 * PK_TRACKS_MAX, "b") && pid <= PK_TRACKS_MAX);
		assert_false(acts(rig, pid, "a"));
	}
	restart(rig);
	for (uint32_t pid = 1; pid <= 3 * PK_TRACKS_MAX; pid++)
		assert_true(acts(rig, pid, "b"));
	assert_has(pk_buf_str(&rig->records), "too many to tell apart");
}

static void a_flood_of_children_loses_no_lineage(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_for(STEP("a") "," STEP("b"), "'same':'lineage'");

	assert_false(acts(rig, 1, "a"));
	for (uint32_t pid = 2; pid < PK_TRACK_OWNERS_MAX + 9; pid++)
		forks(rig, 1, pid);
	assert_true(acts(rig, PK_TRACK_OWNERS_MAX + 8, "b"));
}

static void processes_that_have_ended_take_no_room(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_for(STEP("a") "," STEP("b"), "'same':'process'");

	for (uint32_t pid = 2; pid < 3 * PK_TRACKS_MAX; pid++) {
		assert_false(acts(rig, pid, "a"));
		exits(rig, pid);
	}
	assert_false(acts(rig, 1, "b"));
}

static void each_call_has_its_own_steps(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_for(STEP("a") "," STEP("b"), "'same':'call','action':'alert'");

	rig_play(rig, "{'event':'listen','program':'a','call':'one'},"
		      "{'event':'listen','program':'b','call':'two'}");
	rig_expect(rig, "");
	rig_play(rig, "{'event':'listen','program':'b','call':'one'}");
	rig_expect(rig, "alert r;");
}

static void what_only_a_pack_watches_is_no_news_to_other_rules(void **state __maybe_unused)
{
	__rig struct rig *rig =
		rig_new("'extends':null,'rules':["
			"{'id':'old','on':'file','action':'alert'},"
			"{'id':'new','on':'file','where':{'set':'*'},'action':'alert'}]");
	struct pk_event event = {PK_EVENT_FILE, PK_F_WATCHED, .count = 1, .act.sets = "p.a p.b"};

	rig_feed(rig, &event);
	rig_expect(rig, "alert new;");
	event.act.sets = "p.a mine";
	rig_feed(rig, &event);
	rig_expect(rig, "alert old;alert new;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_a_search_of_the_history),
		cmocka_unit_test(a_lineage_is_a_process_and_what_it_starts_afterwards),
		cmocka_unit_test(a_flood_makes_it_forget_nothing),
		cmocka_unit_test(a_flood_of_children_loses_no_lineage),
		cmocka_unit_test(processes_that_have_ended_take_no_room),
		cmocka_unit_test(each_call_has_its_own_steps),
		cmocka_unit_test(what_only_a_pack_watches_is_no_news_to_other_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
