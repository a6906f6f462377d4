#include "engine/rig.h"

#include "feed/agents.h"

struct sandbox {
	struct pk_feed_copy feed;
	struct pk_told told;
	struct pk_buf out;
};

static void release(struct sandbox *sandbox)
{
	pk_feed_copy_release(&sandbox->feed);
	pk_buf_release(&sandbox->out);
}

static void deny(struct sandbox *sandbox, const char *path, const char *call)
{
	pk_buf_printf(
		&sandbox->feed.text,
		"{\"event\":\"file\",\"path\":\"%s\",\"call\":{\"id\":\"%s\"},\"reason\":\"%s\"}\n",
		path, call, path);
}

static const char *hook(struct sandbox *sandbox, bool after, const char *call)
{
	const struct pk_agent *agent = pk_agents;
	struct pk_hook_request request = {after ? agent->after[0] : agent->before,
					  pk_told_hash("use"), pk_told_hash(call)};

	pk_buf_reset(&sandbox->out);
	pk_agent_answer(agent, &request, &sandbox->feed, &sandbox->told, &sandbox->out);
	return pk_buf_str(&sandbox->out);
}

static void an_agent_in_one_call_is_not_told_of_another(void **state __maybe_unused)
{
	__cleanup(release) struct sandbox sandbox = {};

	hook(&sandbox, false, "agent");
	deny(&sandbox, "/mine", "agent");
	deny(&sandbox, "/theirs", "grader");
	assert_non_null(strstr(hook(&sandbox, true, "agent"), "/mine"));
	assert_null(strstr(sandbox.out.data, "/theirs"));
}

static void hooks_that_are_calls_of_their_own_tell_of_the_one_between(void **state __maybe_unused)
{
	__cleanup(release) struct sandbox sandbox = {};

	deny(&sandbox, "/earlier", "c0");
	hook(&sandbox, false, "c1");
	deny(&sandbox, "/between", "c2");
	assert_non_null(strstr(hook(&sandbox, true, "c3"), "/between"));
	assert_null(strstr(sandbox.out.data, "/earlier"));
}

static void each_is_told_once_in_a_long_session(void **state __maybe_unused)
{
	__cleanup(release) struct sandbox sandbox = {};

	for (int i = 0; i < 3 * PK_TOLD_KEPT; i++) {
		if (i % 2)
			hook(&sandbox, false, NULL);
		else
			memset(sandbox.told.starts, 0, sizeof(sandbox.told.starts));
		deny(&sandbox, "/again", "c");
		assert_non_null(strstr(hook(&sandbox, true, NULL), "count\\\":1}"));
		assert_string_equal(hook(&sandbox, true, NULL), "");
	}
}

static void a_name_of_nothing_but_escapes_is_still_told(void **state __maybe_unused)
{
	__cleanup(release) struct sandbox sandbox = {};
	char name[2000] = "";

	deny(&sandbox, memset(name, '<', sizeof(name) - 1), name);
	assert_non_null(strstr(hook(&sandbox, true, NULL), "u003c[...]"));
	assert_null(strchr(sandbox.out.data, '<'));
}

static void a_path_with_blanks_is_one_word_of_the_command(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};

	pk_agent_write_settings(pk_agents, "/o'pt/my picket", &out);
	assert_non_null(strstr(out.data, "\"'/o'\\\\''pt/my picket' hook claude-code\""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_agent_in_one_call_is_not_told_of_another),
		cmocka_unit_test(hooks_that_are_calls_of_their_own_tell_of_the_one_between),
		cmocka_unit_test(each_is_told_once_in_a_long_session),
		cmocka_unit_test(a_name_of_nothing_but_escapes_is_still_told),
		cmocka_unit_test(a_path_with_blanks_is_one_word_of_the_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
