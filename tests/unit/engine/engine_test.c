#include "engine/rig.h"

#include "engine/process.h"
#include "engine/report.h"
#include "journal/record.h"

size_t __sanitizer_get_current_allocated_bytes(void);

#define ONLY(rules) \
	"'extends':null,'score':{'alert':30,'kill':100,'half_life':'1m'},'rules':[" rules "]"
#define DENIED "{'event':'connect','program':'curl','dest':'192.0.2.1:443'"

static void assert_json(const char *text)
{
	__autoarena struct pk_arena arena = {};
	struct pk_error error;
	struct pk_node *root;

	if (pk_doc_parse(&arena, "output", text, strlen(text), &root, &error) < 0)
		fail_msg("%s in %s", error.text, text);
}

static void each_kind_of_test_matches_and_misses(void **state __maybe_unused)
{
	static const char *const cases[][3] = {
		{"'program':['a','z','c?r*']", "'program':'curl'", "'program':'cr'"},
		{"'program':'a\\\\*'", "'program':'a*'", "'program':'ab'"},
		{"'program':{'not':['a','b']}", "'program':'c'", "'program':'b'"},
		{"'addr':{'not':'10.0.0.0/8'}", "'addr':'11.0.0.1'", "'addr':'::ffff:10.0.0.1'"},
		{"'dest':'10.0.0.1:80-81'", "'dest':'10.0.0.1:81'", "'dest':'10.0.0.1:82'"},
		{"'dest':'*.a.example:443'", "'dest':'b.a.example:443'", "'dest':'a.example:443'"},
		{"'name':'*.A.example.'", "'name':'b.a.example'", "'port':1"},
		{"'port':{'above':5,'max':6}", "'port':6", "'port':5"},
		{"'port':[22,{'min':1024}]", "'port':1024", "'port':1023"},
		{"'protocol':['udp',132]", "'protocol':'sctp'", "'protocol':'tcp'"},
		{"'any':[{'port':1},{'uid':2}]", "'uid':2", "'uid':1"},
		{"'not':{'port':1,'uid':2}", "'port':1,'uid':3", "'port':1,'uid':2"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__autobuf struct pk_buf policy = {};
		__rig struct rig *rig = NULL;

		pk_buf_printf(&policy,
			      ONLY("{'id':'r','on':'connect','action':'kill','where':{%s}}"),
			      cases[i][0]);
		rig = rig_new(policy.data);
		rig_play(rig, "{'event':'connect',%s}", cases[i][2]);
		rig_expect(rig, "");
		rig_play(rig, "{'event':'connect',%s}", cases[i][1]);
		rig_expect(rig, "kill r;");
	}
}

static void the_gravest_comes_first_and_only_one_kill(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(ONLY("{'id':'a','on':'connect','action':'alert'},"
					     "{'id':'f','on':'connect','action':'freeze'},"
					     "{'id':'k','on':'connect','action':'kill'},"
					     "{'id':'l','on':'connect','action':'kill'}"));

	rig_play(rig, DENIED ",'repeat':3}");
	pk_engine_add_verdict(rig->engine, PK_ACTION_KILL, "operator", "asked", NULL);
	rig_expect(rig, "kill k;alert a;");
	assert_has(rig_report(rig, 9000), "'count':3");
}

static void observe_mode_softens_all_but_what_is_imposed(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("'mode':'observe'");

	rig_play(rig, DENIED ",'repeat':100},{'event':'sample','processes':2000,'repeat':3}");
	pk_engine_add_verdict(rig->engine, PK_ACTION_KILL, "operator", "asked", NULL);
	rig_expect(rig, "would kill denied-connection-burst;would kill fork-storm;kill operator;");
	assert_has(rig->records.data, "'would':'kill'");
	assert_has(rig_report(rig, 9000), "'killed_for':'operator','reason':'asked'");
}

static void repeated_alerts_are_held_back_and_counted(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(ONLY("{'id':'a','on':'exec','action':'alert'}"));

	rig_play(rig, "{'event':'exec','program':'x','repeat':50}");
	rig_expect(rig, "alert a;");
	rig_play(rig, "{'event':'exec','program':'y{n}','repeat':50}");
	assert_int_equal(PK_TAKE(rig->verdicts.len, 0), 7 * strlen("alert a;"));
	rig_play(rig, "{'event':'exec','program':'x','after':'1m'}");
	rig_expect(rig, "alert a;");
	assert_has(rig->records.data, "'held_back':43");
}

static void a_freeze_is_given_again_however_soon(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(ONLY("{'id':'f','on':'connect','action':'freeze'}"));

	rig_play(rig, DENIED "}," DENIED ",'after':'1ms'}," DENIED ",'after':'5s'}");
	rig_expect(rig, "freeze f;freeze f again;freeze f;");
	assert_has(
		rig_report(rig, 4096),
		"'alerts':[{'rule':'f','reason':'curl tried to reach 192.0.2.1:443','action':'freeze'},"
		"{'rule':'f','reason':'curl tried to reach 192.0.2.1:443','action':'freeze'}]}");
}

static void the_score_halves_and_two_halves_make_a_whole(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(ONLY("{'id':'s','on':'connect','score':50}"));

	rig_play(rig, DENIED "}");
	assert_float_equal(pk_engine_score(rig->engine, 120 * PK_SEC), 12.5, 1e-6);
	rig_play(rig, DENIED ",'after':'100ms'}");
	rig_expect(rig, "alert score;kill score;");
	assert_has(rig->records.data, "'points':50,'score':50},{");
	assert_has(rig->records.data, "'points':50,'score':99.9}]");
}

static void a_limit_fires_once_each_time_that_it_is_passed(void **state __maybe_unused)
{
	__rig struct rig *rig =
		rig_new("'limits':{'processes':9}," ONLY("{'id':'s','on':'limit','score':1}"));

	rig_play(
		rig,
		"{'event':'limit','resource':'processes','used':30},"
		"{'event':'sample','processes':10,'repeat':5},"
		"{'event':'sample','processes':9,'disk':8},{'event':'sample','processes':10,'disk':2}");
	assert_float_equal(pk_engine_score(rig->engine, 0), 2, 0);
}

static void a_reload_keeps_the_windows_of_unchanged_rules(void **state __maybe_unused)
{
	__policy struct pk_policy *changed =
		make_policy("'rules':[{'id':'denied-connection-burst','within':'11s'}]");
	__policy struct pk_policy *shifted =
		make_policy("'rules':[{'id':'tool-scope','enabled':false}]");
	__rig struct rig *kept = rig_new("");
	__rig struct rig *reset = rig_new("");

	rig_play(kept, DENIED ",'repeat':19}");
	rig_play(reset, DENIED ",'repeat':19}");
	assert_int_equal(pk_engine_set_policy(kept->engine, shifted), 0);
	assert_int_equal(pk_engine_set_policy(reset->engine, changed), 0);
	rig_play(kept, DENIED "}");
	rig_play(reset, DENIED "}");
	rig_expect(kept, "kill denied-connection-burst;");
	rig_expect(reset, "");
}

static void a_flood_of_keys_hides_no_offence(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("");

	for (int round = 0; round < 20; round++) {
		rig_expect(rig, "");
		rig_play(rig, "{'event':'connect','dest':'[2001:db8::%d:{n}]:1','repeat':%d}",
			 round, round ? 100 : 3000);
		rig_play(rig, DENIED "}");
		if (rig->verdicts.len)
			break;
	}
	rig_expect(rig, "kill denied-connection-burst;");
	assert_has(rig->records.data, "to 192.0.2.1:443");
}

static void a_flood_of_keys_alone_is_no_offence(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("");

	rig_play(rig, "{'event':'connect','dest':'[2001:db8::{n}]:1','repeat':6000}");
	rig_expect(rig, "");
}

#define UNDER_NPM ONLY("{'id':'r','on':'connect','where':{'ancestor':'npm'},'action':'kill'}")

static void ancestors_outlive_their_processes(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(UNDER_NPM);

	rig_play(rig, "{'event':'exec','pid':1,'program':'npm'},{'event':'connect','pid':1},"
		      "{'event':'fork','pid':2,'ppid':1},{'event':'exit','pid':1},"
		      "{'event':'exec','pid':2,'program':'sh'},"
		      "{'event':'exec','pid':1,'program':'stranger'},{'event':'connect','pid':1}");
	rig_expect(rig, "");
	rig_play(rig, "{'event':'exec','pid':2,'program':'curl','argv':['curl','x']},"
		      "{'event':'connect','pid':2}");
	rig_expect(rig, "kill r;");
	assert_has(rig->records.data, "'argv':['curl','x'],'ancestors':[{'pid':2,'program':'sh',"
				      "'exe':'/usr/bin/sh','argv':[]},{'pid':1,'program':'npm'");
}

static void a_long_chain_of_execs_hides_no_ancestor(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(UNDER_NPM);

	rig_play(rig,
		 "{'event':'exec','program':'sh','repeat':500},{'event':'exec','program':'npm'},"
		 "{'event':'exec','program':'x{n}','repeat':500},{'event':'connect'}");
	rig_expect(rig, "kill r;");
}

static void an_adopted_exec_only_fills_the_table(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(
		ONLY("{'id':'r','on':['exec','connect'],'where':{'exe':'/x'},'action':'kill'}"));

	rig_play(rig, "{'event':'exec','exe':'/x','adopted':true}");
	rig_expect(rig, "");
	/* The same pid with another image: its exec was lost. */
	rig_feed(rig,
		 &(struct pk_event){.kind = PK_EVENT_CONNECT, .count = 1, .pid = 100, .image = 9});
	rig_expect(rig, "");
	rig_play(rig, "{'event':'connect'}");
	rig_expect(rig, "kill r;");
}

static void rules_still_fire_when_every_table_is_full(void **state __maybe_unused)
{
	static const char argv[4000];
	__rig struct rig *rig = rig_new("");
	size_t before = __sanitizer_get_current_allocated_bytes();

	for (uint32_t i = 1; i <= 2 * PK_PROCESSES_MAX; i++) {
		struct pk_event answer = {
			.kind = PK_EVENT_ANSWER, .count = 1, .net.name = "a.example"};

		memcpy(&answer.net.dest.addr, &i, sizeof(i));
		rig_feed(rig, &answer);
		rig_feed(rig,
			 &(struct pk_event){
				 .kind = PK_EVENT_EXEC,
				 .count = 1,
				 .pid = i,
				 .ppid = i / 2,
				 .image = i,
				 .program = "x",
				 .exec = {.exe = "/x", .argv = argv, .argv_len = sizeof(argv)}});
	}
	assert_true(__sanitizer_get_current_allocated_bytes() - before < 12 << 20);
	rig_play(rig, "{'event':'connect','pid':1,'program':'grep'}");
	rig_expect(rig, "kill unexpected-network;");
	assert_has(rig->records.data, "'processes_forgotten':");
}

static void a_long_path_is_whole_only_for_the_process_at_fault(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(ONLY("{'id':'k','on':'connect','action':'kill'}"));
	__autobuf struct pk_buf part = {};

	rig_play(rig, "{'event':'exec','pid':5,'exe':'/%0300d/curl'}," DENIED ",'pid':5}", 0);
	pk_buf_printf(&part, "'exe':'/%0300d/curl','argv'", 0);
	assert_has(rig->records.data, part.data);
	pk_buf_reset(&part);
	pk_buf_printf(&part, "'exe':'%0251d/curl','exe_truncated':true", 0);
	assert_has(rig->records.data, part.data);
}

static void an_engine_with_a_quiet_job_is_small(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy("");
	size_t before = __sanitizer_get_current_allocated_bytes();
	__cleanup(pk_engine_freep) struct pk_engine *engine = NULL;

	assert_int_equal(pk_engine_new(policy, NULL, NULL, &engine), 0);
	pk_engine_feed(engine,
		       &(struct pk_event){
			       .kind = PK_EVENT_EXEC, .count = 1, .pid = 1, .program = "sleep"});
	pk_engine_feed(engine, &(struct pk_event){.kind = PK_EVENT_SAMPLE, .count = 1});
	assert_in_range(__sanitizer_get_current_allocated_bytes() - before, 1, 2304);
}

static void the_report_says_which_line_to_add(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(
		"'mode':'observe','network':{'allow':['a.example:443'],'deny':['192.0.2.9']},"
		"'tools':{'t':{'entry':'pytest','network':[]}}");
	const char *report;

	rig_play(rig,
		 "{'event':'answer','name':'a.example','addr':'192.0.2.1'},"
		 "{'event':'connect','program':'ssh','dest':'192.0.2.1:22','count':3},"
		 "{'event':'connect','dest':'192.0.2.9:1'},"
		 "{'event':'lookup','name':'b.example','repeat':2},"
		 "{'event':'lookup','name':'a.example.corp','search':true},"
		 "{'event':'exec','program':'pytest'},{'event':'connect','dest':'192.0.2.1:443'}");
	report = rig_report(rig, 9000);
	assert_json(report);
	assert_has(
		report,
		"'dest':'192.0.2.1:22','name':'a.example','port':22,'program':'ssh','reason':"
		"'the destination is not allowed: add \\'a.example:22\\' to network.allow','count':3");
	assert_has(
		report,
		"remove \\'192.0.2.9\\' from network.deny, and add \\'192.0.2.9:1\\' to network.allow");
	assert_has(report, "add \\'b.example\\' to network.allow','count':2");
	assert_has(report, "add \\'a.example:443\\' to tools.t.network");
	assert_false(has_text(report, "corp"));
	assert_has(rig->records.data, "'remedy':'add \\'a.example:443\\' to tools.t.network'");
}

static void the_report_fits_any_budget_and_counts_the_rest(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("");

	rig_play(rig,
		 "{'event':'connect','dest':'[2001:db8::{n}]:1','repeat':500},"
		 "{'event':'socket','program':'p{n}','foreign':true,'repeat':20},{'event':'loss'},"
		 "{'event':'connect','program':'grep'}");
	for (size_t budget = 300; budget < 12000; budget += 97) {
		__cleanup(cJSON_Deletep) cJSON *report = cJSON_Parse(rig_report(rig, budget));

		assert_true(rig->scratch.len - 2 <= budget);
		assert_int_equal(cJSON_GetArraySize(pk_get(report, "denied")) +
					 pk_get_count(report, "denied_omitted"),
				 501);
		assert_int_equal(cJSON_GetArraySize(pk_get(report, "alerts")) +
					 pk_get_count(report, "alerts_omitted"),
				 21);
		assert_true(budget < 1000 || has_text(rig->scratch.data, "event-loss"));
	}
}

static void hostile_names_stay_inert(void **state __maybe_unused)
{
	__rig struct rig *rig =
		rig_new(ONLY("{'id':'r','on':'exec','action':'kill','reason':'{program} {argv}'}"));

	rig_feed(rig, &(struct pk_event){
			      .kind = PK_EVENT_EXEC,
			      .count = 1,
			      .pid = 1,
			      .program = "\033[2J\n\xff{pid}",
			      .exec = {.exe = "/\"\xe2\x82", .argv = "a\0\n\xc3", .argv_len = 4}});
	assert_json(rig->records.data);
	assert_json(rig_report(rig, 9000));
	assert_has(rig->scratch.data, "'reason':'\\\\x1b[2J\\\\x0a\\\\xff{pid} a \\\\x0a\\\\xc3'");
}

static void rules_see_a_secret_and_records_do_not(void **state __maybe_unused)
{
	__rig struct rig *rig =
		rig_new(ONLY("{'id':'r','on':'exec','where':{'arg':'hunter2',"
			     "'argv':'x --token hunter?'},'action':'kill','reason':'{arg}'}"));

	rig_play(rig, "{'event':'exec','program':'x','argv':['x','--token','hunter2']}");
	rig_expect(rig, "kill r;");
	assert_has(rig->records.data, "'reason':'x --token ***'");
	/* The rule's own definition is the operator's text. */
	assert_null(strstr(strstr(rig->records.data, "\"process\""), "hunter"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_test_matches_and_misses),
		cmocka_unit_test(the_gravest_comes_first_and_only_one_kill),
		cmocka_unit_test(observe_mode_softens_all_but_what_is_imposed),
		cmocka_unit_test(repeated_alerts_are_held_back_and_counted),
		cmocka_unit_test(a_freeze_is_given_again_however_soon),
		cmocka_unit_test(the_score_halves_and_two_halves_make_a_whole),
		cmocka_unit_test(a_limit_fires_once_each_time_that_it_is_passed),
		cmocka_unit_test(a_reload_keeps_the_windows_of_unchanged_rules),
		cmocka_unit_test(a_flood_of_keys_hides_no_offence),
		cmocka_unit_test(a_flood_of_keys_alone_is_no_offence),
		cmocka_unit_test(ancestors_outlive_their_processes),
		cmocka_unit_test(a_long_chain_of_execs_hides_no_ancestor),
		cmocka_unit_test(an_adopted_exec_only_fills_the_table),
		cmocka_unit_test(rules_still_fire_when_every_table_is_full),
		cmocka_unit_test(a_long_path_is_whole_only_for_the_process_at_fault),
		cmocka_unit_test(an_engine_with_a_quiet_job_is_small),
		cmocka_unit_test(the_report_says_which_line_to_add),
		cmocka_unit_test(the_report_fits_any_budget_and_counts_the_rest),
		cmocka_unit_test(hostile_names_stay_inert),
		cmocka_unit_test(rules_see_a_secret_and_records_do_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
