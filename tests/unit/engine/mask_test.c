#include "engine/rig.h"

#include "model/mask.h"

/* '|' parts the arguments. */
static const char *masked(const char *line, struct pk_buf *out)
{
	__autofree char *argv = strdup(line);
	size_t len = strlen(line) + 1;

	for (char *bar = argv; (bar = memchr(bar, '|', argv + len - bar));)
		*bar = '\0';
	pk_buf_reset(out);
	pk_mask_argv(argv, len, SIZE_MAX, out);
	for (size_t enough = 0; enough < out->len; enough++) {
		__autobuf struct pk_buf start = {};

		pk_mask_argv(argv, len, enough, &start);
		assert_true(start.len > enough);
		assert_memory_equal(start.data, out->data, enough);
	}
	for (size_t i = 0; i + 1 < out->len; i++)
		out->data[i] = out->data[i] ?: '|';
	return out->data;
}

static void secrets_are_hidden_and_stay_so(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"x|--password|a b|c", "x|--password|***|c"},
		{"x|--api-key=a b|c", "x|--api-key=***|c"},
		{"env|AWS_SECRET_ACCESS_KEY=abc|OPENAI_KEY=k|A=b",
		 "env|AWS_SECRET_ACCESS_KEY=***|OPENAI_KEY=***|A=b"},
		{"git|https://me:p@ss@example.com/a@b", "git|https://me:***@example.com/a@b"},
		{"git|https://0123456789abcdef@example.com", "git|https://***@example.com"},
		{"curl|http://h/?a=1&access_token=t&key=k&b=2",
		 "curl|http://h/?a=1&access_token=***&key=***&b=2"},
		{"curl|-H|Authorization: Bearer abc|-u|me:pw",
		 "curl|-H|Authorization: ***|-u|me:***"},
		{"curl|-H|X-Api-Key: abc|--user=me:pw", "curl|-H|X-Api-Key: ***|--user=me:***"},
		{"curl|-d|{\"password\": \"a b\", \"n\": 1}",
		 "curl|-d|{\"password\": \"***\", \"n\": 1}"},
		{"sh|-c|cd x; TOKEN='a b' y --secret z -v",
		 "sh|-c|cd x; TOKEN='***' y --secret *** -v"},
		{"sh|-c|curl -H 'Cookie: a=b; c=d' url", "sh|-c|curl -H 'Cookie: ***' url"},
		{"sh|-c|TOKEN=abc rm -rf /x", "sh|-c|TOKEN=*** rm -rf /x"},
		{"/usr/bin/mysql|-phunter2|db", "/usr/bin/mysql|-p***|db"},
		{"docker|login|-p|hunter2|host", "docker|login|-p|***|host"},
		{"aws|configure|set|aws_secret_access_key|abc",
		 "aws|configure|set|aws_secret_access_key|***"},
		{"echo|ghp_"
		 "0123456789abcdefghij,x",
		 "echo|***,x"},
	};
	__autobuf struct pk_buf out = {};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_string_equal(masked(cases[i][0], &out), cases[i][1]);
		assert_string_equal(masked(cases[i][1], &out), cases[i][1]);
	}
}

static void ordinary_commands_are_left_alone(void **state __maybe_unused)
{
	static const char *const cases[] = {
		"mkdir|-p|a||b",
		"grep|-r|password|src",
		"sort|-u|file|-k2",
		"git|clone|ssh://git@example.com/a.git",
		"docker|login|--password-stdin|host",
		"env|npm_config_registry=x|PWD=/a|x|--max-tokens|5",
		"cat|sk-learn-notes-for-later.txt",
		"x|--no-password|--verbose",
		"python3|-u|a.py",
	};
	__autobuf struct pk_buf out = {};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(masked(cases[i], &out), cases[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(secrets_are_hidden_and_stay_so),
		cmocka_unit_test(ordinary_commands_are_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
