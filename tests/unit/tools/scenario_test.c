#include "engine/rig.h"

#include "tools/scenario/scenario.h"

#define FILE_OF(scenarios) "{'version':1,'scenarios':[\n" scenarios "]}"
#define GREP "{'name':'n','events':[{'event':'connect','program':'grep'}],"

static int run(const char *text, struct pk_suite *suite, struct pk_error *error)
{
	__autoarena struct pk_arena arena = {};
	__autobuf struct pk_buf json = {};
	struct pk_node *document;

	requote(text, &json);
	assert_int_equal(pk_doc_parse(&arena, "t.json", json.data, json.len, &document, error), 0);
	return pk_suite_run(suite, document, error);
}

static void every_shipped_rule_has_a_firing_and_a_near_miss(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};
	__cleanup(pk_suite_release) struct pk_suite suite = {.out = &out};
	struct pk_error error;

	if (pk_suite_run_shipped(&suite, &error) < 0)
		fail_msg("%s", error.text);
	if (pk_suite_list_uncovered(&suite) || suite.failed)
		fail_msg("%s", out.data);
	assert_true(suite.passed > 50);
}

static void any_other_verdict_fails(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};
	__cleanup(pk_suite_release) struct pk_suite suite = {.out = &out};
	struct pk_error error;

	assert_int_equal(
		run(FILE_OF(GREP
			    "'expect':[]}," GREP
			    "'expect':[{'rule':'port-scan','action':'kill'}]}," GREP
			    "'expect':[{'rule':'unexpected-network','action':'alert'}]}," GREP
			    "'expect':[{'rule':'unexpected-network','action':'kill','reason':'sed*'}]}," GREP
			    "'policy':{'version':1,'extends':null},"
			    "'expect':[{'rule':'unexpected-network','action':'kill'}]}," GREP
			    "'rule':'unexpected-network',"
			    "'expect':[{'rule':'unexpected-network','action':'kill','reason':'grep*'}]}"),
		    &suite, &error),
		0);
	assert_int_equal(suite.failed, 5);
	assert_int_equal(suite.passed, 1);
	assert_has(
		out.data,
		"FAIL  t.json:2: n\n      expected  no verdict\n      got       kill unexpected-network");
	assert_true(pk_suite_list_uncovered(&suite) > 10);
	assert_has(out.data, "has no near miss\nrule tool-scope");
}

static void a_mistake_in_a_scenario_is_an_error(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{FILE_OF(""), "a list of 'scenarios'"},
		{FILE_OF(GREP "'expect':[],'phase':'x'}"), "unknown phase 'x'"},
		{FILE_OF("{'name':'n','expect':[],'events':[\n{'phase':'x'}]}"),
		 "t.json:3:10: default: unknown phase"},
		{FILE_OF("{'name':'n','expect':[],'events':[{'event':'fork','phase':'x'}]}"),
		 "a step of its own"},
		{FILE_OF("{'name':'n','expect':[],'events':[{'event':'fork','call':''}]}"),
		 "an id of 1 to 128 bytes"},
		{FILE_OF(GREP "}"), "'expect', which is []"},
		{FILE_OF(GREP "'expect':[],'rule':'port-scam'}"), "did you mean 'port-scan'?"},
		{FILE_OF(GREP "'expect':[],'policy':{'version':1,'mod':1}}"), "t.json:2:"},
		{FILE_OF("{'name':'n','expect':[],'events':[{'event':'exec'}]}"),
		 "needs its 'program'"},
		{FILE_OF("{'name':'n','expect':[],'events':[{'event':'connect','prot':1}]}"),
		 "did you mean 'port'?"},
		{FILE_OF("{'name':'n','expect':[],'events':[{'event':'connect','port':70000}]}"),
		 "too large"},
		{FILE_OF("{'name':'n','expect':[],'events':[{'event':'connect','exe':'/x'}]}"),
		 "cannot be given"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__autobuf struct pk_buf out = {};
		__cleanup(pk_suite_release) struct pk_suite suite = {.out = &out};
		struct pk_error error;

		assert_true(run(cases[i][0], &suite, &error) < 0);
		assert_has(error.text, cases[i][1]);
	}
}

#define PHASED(scenarios)                                                                           \
	"{'version':1,'policy':{'version':1,'extends':null,'phase':'setup','phases':{'setup':{},"   \
	"'agent':{'rules':[{'id':'no-find','on':'exec','where':{'program':'find'},'action':'kill'," \
	"'scope':'call'}]}}},'scenarios':[\n" scenarios "]}"
#define FIND(members) "{'event':'exec','program':'find'," members "}"
#define KILL(members) "{'rule':'no-find','action':'kill'," members "}"

static void scenarios_know_phases_and_calls(void **state __maybe_unused)
{
	__autobuf struct pk_buf out = {};
	__cleanup(pk_suite_release) struct pk_suite suite = {.out = &out};
	struct pk_error error;

	if (run(PHASED("{'name':'fires','rule':'no-find','events':[" FIND(
			"'call':'a'") ","
				      "{'phase':'agent','after':'1s'},{'event':'fork','pid':7,'ppid':100}," FIND("'pid':7") "," FIND("'pid':7") "," FIND(
					      "'call':'b'") "," FIND("'call':null") ","
										    "{'phase':null}],'expect':[" KILL("'call':'a','scope':'call'") "," KILL(
											    "'call':'b'") "," KILL("'scope':'sandbox'") "]}"),
		&suite, &error) < 0)
		fail_msg("%s", error.text);
	assert_string_equal(pk_buf_str(&out), "");
	assert_int_equal(pk_suite_list_uncovered(&suite), 1);
	assert_has(out.data, "has no near miss");

	assert_int_equal(
		run(PHASED("{'name':'miss','rule':'no-find','phase':'agent','expect':[],"
			   "'events':[{'event':'exec','program':'ls'}]},"
			   "{'name':'call','phase':'agent','events':[" FIND(
				   "'call':'a'") "],"
						 "'expect':[" KILL(
							 "'call':'b'") "]},"
								       "{'name':'scope','phase':'agent','events':[" FIND(
									       "'call':'a'") "],"
											     "'expect':[" KILL(
												     "'scope':'sandbox'") "]}"),
		    &suite, &error),
		0);
	assert_int_equal(suite.passed, 2);
	assert_int_equal(suite.failed, 2);
	assert_has(out.data, "expected  kill no-find in call b\n"
			     "      got       kill no-find in call a (scope: call): ");
	assert_int_equal(pk_suite_list_uncovered(&suite), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_shipped_rule_has_a_firing_and_a_near_miss),
		cmocka_unit_test(any_other_verdict_fails),
		cmocka_unit_test(a_mistake_in_a_scenario_is_an_error),
		cmocka_unit_test(scenarios_know_phases_and_calls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
