#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/text.h"
#include "engine/engine.h"

struct run {
	struct pk_engine *engine;
	struct pk_buf out; /* "TYPE MEMBERS" on each line */
	size_t events;
	size_t kills;
};

static void on_verdict(void *context, const struct pk_verdict *verdict)
{
	((struct run *)context)->kills += verdict->action == PK_ACTION_KILL;
}

static void on_record(void *context, uint64_t time __maybe_unused, const char *type,
		      const char *members)
{
	struct run *run = context;

	pk_buf_printf(&run->out, "%s %s\n", type, members);
	run->events += pk_streq(type, "event");
}

static int parse(const char *stream, struct pk_policy **policy, struct pk_error *error)
{
	__autobuf struct pk_buf text = {};

	pk_buf_printf(&text, "{\"version\": 1, \"stream\": %s}", stream);
	return pk_policy_parse("test", text.data, text.len, policy, error);
}

static void start(struct run *run, const char *stream)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	struct pk_error error;

	if (parse(stream, &policy, &error) < 0)
		fail_msg("%s", error.text);
	assert_int_equal(pk_engine_new(policy, on_verdict, run, &run->engine), 0);
	pk_engine_stream_to(run->engine, on_record);
}

static void finish(struct run *run)
{
	pk_engine_free(run->engine);
	pk_buf_release(&run->out);
}
#define __run __cleanup(finish)

static void feed(struct run *run, uint64_t ms, struct pk_event event)
{
	event.time = PK_SEC + ms * PK_MSEC;
	event.count = 1;
	pk_engine_feed(run->engine, &event);
}

#define CONNECT(...) ((struct pk_event){.kind = PK_EVENT_CONNECT, .pid = 7, __VA_ARGS__})

static void nothing_is_streamed_unless_chosen(void **state __maybe_unused)
{
	__run struct run run = {};

	start(&run, "null");
	feed(&run, 0, CONNECT(.flags = PK_F_DENIED));
	assert_int_equal(run.out.len, 0);
}

static void kinds_and_tests_choose_and_secrets_are_masked(void **state __maybe_unused)
{
	static const char argv[] = "curl\0https://me:hunter2@example.com";
	__run struct run run = {};

	start(&run,
	      "{\"events\": [\"exec\", {\"on\": \"connect\", \"where\": {\"denied\": true}}]}");
	feed(&run, 0,
	     (struct pk_event){
		     .kind = PK_EVENT_EXEC,
		     .pid = 7,
		     .program = "curl",
		     .exec = {.exe = "/bin/curl", .argv = argv, .argv_len = sizeof(argv)}});
	feed(&run, 1, CONNECT(.net.dest.port = 1));
	feed(&run, 2, CONNECT(.net.dest.port = 2, .flags = PK_F_DENIED));
	feed(&run, 3, (struct pk_event){.kind = PK_EVENT_EXIT, .pid = 7});

	assert_int_equal(run.events, 2);
	assert_non_null(strstr(run.out.data, "\"port\":2"));
	assert_non_null(strstr(run.out.data, "me:***@example.com"));
	assert_null(strstr(run.out.data, "hunter2"));
}

static void the_budget_refills_and_each_drop_is_counted(void **state __maybe_unused)
{
	__run struct run run = {};

	start(&run, "{\"events\": \"connect\", \"rate\": 2, \"burst\": 5}");
	for (int i = 0; i < 100; i++)
		feed(&run, 0, CONNECT());
	assert_int_equal(run.events, 5);
	for (int i = 0; i < 100; i++)
		feed(&run, 1000, CONNECT());
	assert_int_equal(run.events, 7);

	feed(&run, 10000, (struct pk_event){.kind = PK_EVENT_SAMPLE});
	assert_non_null(strstr(run.out.data, "\"lost\":193,\"over_budget\":true"));
}

static void rules_see_what_the_budget_drops(void **state __maybe_unused)
{
	__run struct run run = {};

	start(&run, "{\"events\": \"connect\", \"burst\": 1}");
	for (int i = 0; i < 20; i++)
		feed(&run, 0, CONNECT(.flags = PK_F_DENIED));
	pk_engine_flush_stream(run.engine);
	assert_int_equal(run.kills, 1);
	assert_non_null(strstr(run.out.data, "\"lost\":19,"));
}

static void samples_are_thinned_to_their_interval(void **state __maybe_unused)
{
	__run struct run run = {};

	start(&run, "{\"events\": \"sample\", \"sample_interval\": \"5s\"}");
	for (uint64_t second = 0; second < 20; second++)
		feed(&run, second * 1000, (struct pk_event){.kind = PK_EVENT_SAMPLE});
	pk_engine_flush_stream(run.engine);
	assert_int_equal(run.events, 4);
	assert_null(strstr(run.out.data, "gap"));
}

static void a_bad_section_names_its_fault(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"{\"events\": [\"exe\"]}", "exec"},
		{"{\"events\": [{}]}", "needs \"on\""},
		{"{\"rate\": 0}", "rate"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pk_policy *policy = NULL;
		struct pk_error error;

		assert_int_equal(parse(cases[i][0], &policy, &error), -EINVAL);
		assert_non_null(strstr(error.text, cases[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_is_streamed_unless_chosen),
		cmocka_unit_test(kinds_and_tests_choose_and_secrets_are_masked),
		cmocka_unit_test(the_budget_refills_and_each_drop_is_counted),
		cmocka_unit_test(rules_see_what_the_budget_drops),
		cmocka_unit_test(samples_are_thinned_to_their_interval),
		cmocka_unit_test(a_bad_section_names_its_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
