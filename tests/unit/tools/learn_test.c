#include "engine/rig.h"

#include "tools/learn/draft.h"

#define FETCH(name, addr)                                                                        \
	"{'event':'lookup','name':'" name "'},{'event':'answer','name':'" name "','addr':'" addr \
	"'},"                                                                                    \
	"{'event':'connect','dest':'" addr ":8443'},"

struct lesson {
	struct pk_policy *policy;
	struct pk_buf text;
	struct pk_buf notes;
};

static void lesson_release(struct lesson *lesson)
{
	pk_policy_unref(lesson->policy);
	pk_buf_release(&lesson->text);
	pk_buf_release(&lesson->notes);
}
#define __lesson __cleanup(lesson_release)

static struct rig *observe(const char *members, const char *events)
{
	__autobuf struct pk_buf policy = {};
	struct rig *rig;

	pk_buf_printf(&policy, "'mode':'observe',%s", members);
	rig = rig_new(policy.data);
	rig_record(rig);
	rig_play(rig, "%s", events);
	return rig;
}

static struct lesson learn(struct rig *rig, bool bind_exec)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = rig_recording(rig);
	__cleanup(pk_survey_release) struct pk_survey survey = {.policy =
									pk_policy_ref(rig->policy)};
	struct lesson lesson = {};
	struct pk_error error;

	assert_int_equal(pk_survey_add(&survey, recording, NULL, &lesson.notes, &error), 0);
	if (pk_draft_write(&survey, bind_exec, &lesson.text, &lesson.notes, &error) < 0 ||
	    pk_policy_parse("l", lesson.text.data, lesson.text.len, &lesson.policy, &error) < 0)
		fail_msg("%s\n%s", error.text, pk_buf_str(&lesson.text));
	return lesson;
}

static void it_passes_its_run_and_kills_one_aimed_elsewhere(void **state __maybe_unused)
{
	static const char *const strays[] = {
		FETCH("evil.example", "192.0.2.66"),
		FETCH("a.example", "192.0.2.1") "{'event':'connect','dest':'192.0.2.1:22'}",
		"{'event':'connect','dest':'10.0.0.6:5432'}",
	};
	__rig struct rig *rig = observe(
		"",
		FETCH("a.example",
		      "192.0.2.1") "{'event':'connect','dest':'10.0.0.5:5432','repeat':40},{'event':'lookup','name':'nx.example'},"
				   "{'event':'connect','dest':'127.0.0.1:4000','own':true},"
				   "{'event':'connect','dest':'192.0.2.53:53','resolver':true},"
				   "{'event':'sample','processes':100,'memory':'700MiB','wall':'2m','disk':'6GiB'}");
	__lesson struct lesson lesson = learn(rig, false);

	assert_has(lesson.text.data, "'network': {'allow': ['10.0.0.5:5432', 'a.example:8443']}");
	assert_true(lesson.text.len < 1000);
	assert_false(lesson.policy->observe || lesson.policy->binds_exec);
	assert_int_equal(lesson.policy->limits.of[PK_RES_PROCESSES], 256);
	assert_int_equal(lesson.policy->limits.of[PK_RES_MEMORY], 2ULL << 30);
	assert_int_equal(lesson.policy->limits.of[PK_RES_DISK], 10ULL << 30);
	assert_int_equal(lesson.policy->limits.of[PK_RES_WALL], 600 * PK_SEC);
	assert_int_equal(lesson.notes.len, 0);
	rig_replay(rig, lesson.policy);
	rig_expect(rig, "");

	for (size_t i = 0; i < ARRAY_SIZE(strays); i++) {
		__rig struct rig *stray = observe("", strays[i]);

		rig_replay(stray, lesson.policy);
		rig_expect(stray, "kill " PK_LEARNED_RULE ";");
	}
}

static void each_tool_gets_its_own_lists(void **state __maybe_unused)
{
	__rig struct rig *rig = observe(
		"'tools':{'tests':{'entry':['pytest']}},'rules':[{'id':'port-scan','count':7}]",
		FETCH("a.example",
		      "192.0.2.1") "{'event':'exec','pid':9,'program':'found','adopted':true},"
				   "{'event':'exec','pid':1,'program':'git'},"
				   "{'event':'exec','pid':2,'program':'python3','script':'pytest'},"
				   "{'event':'exec','pid':3,'ppid':2,'program':'dash','command':'sh'},"
				   "{'event':'connect','pid':3,'dest':'10.0.0.5:1'},{'event':'lookup','pid':3,'name':'a.example'}");
	__lesson struct lesson lesson = learn(rig, true);

	assert_has(lesson.text.data, "'exec': ['python3', 'sh'],");
	assert_has(lesson.text.data, "'network': ['10.0.0.5:1', 'a.example:443']");
	assert_has(lesson.text.data, "'exec': {'allow': ['git', 'python3', 'sh']}");
	assert_has(lesson.text.data, "{'id': 'port-scan', 'count': 7}");
	assert_has(lesson.notes.data, "guessed the port of a.example:443");
	rig_replay(rig, lesson.policy);
	rig_expect(rig, "");
}

static void it_never_learns_what_is_dangerous(void **state __maybe_unused)
{
	__rig struct rig *rig = observe(
		"'network':{'deny':['bad.example']}",
		FETCH("imds.example", "169.254.169.254") FETCH(
			"*.com",
			"192.0.2.1") "{'event':'lookup','name':'bad.example'},{'event':'answer','name':'bad.example','addr':'192.0.2.2'},"
				     "{'event':'connect','dest':'192.0.2.2:443'},"
				     "{'event':'connect','addr':'192.0.2.3','protocol':'icmp'},"
				     "{'event':'exec','program':'*'},{'event':'exec','program':'m','memfd':true},"
				     "{'event':'socket','family':'packet','packet':true}");
	__lesson struct lesson lesson = learn(rig, true);

	assert_int_equal(lesson.policy->network.allow.count, 0);
	assert_int_equal(lesson.policy->network.deny.count, 1);
	assert_true(lesson.policy->binds_exec && !lesson.policy->exec.count);
	assert_false(lesson.policy->network.packet_sockets);
	assert_has(lesson.notes.data,
		   "left out imds.example, which leads to a cloud metadata address");
	assert_has(lesson.notes.data, "left out 169.254.169.254:8443, a cloud metadata address");
	assert_has(lesson.notes.data, "left out *.com, which is no valid name");
	assert_has(lesson.notes.data, "left out bad.example, which network.deny covers");
	assert_has(lesson.notes.data, "left out icmp to 192.0.2.3");
	assert_has(lesson.notes.data, "from memory");
	assert_has(lesson.notes.data, "family packet");
}

static void a_program_that_no_list_can_hold_is_left_out(void **state __maybe_unused)
{
	__rig struct rig *rig =
		observe("", "{'event':'exec','program':'odd '},{'event':'exec','program':'a b'}");
	__lesson struct lesson lesson = learn(rig, true);

	assert_has(lesson.text.data, "'exec': {'allow': ['a b']}");
	assert_has(lesson.notes.data, "odd , whose name a list of programs cannot hold");
}

static void learning_again_replaces_the_last_lesson(void **state __maybe_unused)
{
	__rig struct rig *rig = observe("'extends':null,'rules':[{'id':'" PK_LEARNED_RULE
					"','on':'exec','action':'kill'}]",
					"{'event':'exec','program':'x'}");
	__lesson struct lesson lesson = learn(rig, false);

	assert_has(lesson.text.data, "{'id': 'fork-storm', 'enabled': false}");
	rig_replay(rig, lesson.policy);
	rig_expect(rig, "");
}

static struct pk_policy *phase_of(const struct lesson *lesson, const char *phase)
{
	struct pk_policy *policy;
	struct pk_error error;

	if (pk_policy_in_phase(lesson->policy, phase, &policy, &error) < 0)
		fail_msg("%s", error.text);
	return policy;
}

static void each_phase_gets_what_it_needed(void **state __maybe_unused)
{
	__rig struct rig *rig = observe(
		"'tools':{'t':{'entry':'pip'}},'phase':'setup','phases':{"
		"'setup':{'limits':{'processes':10},'rules':[{'id':'port-scan','count':7}]},"
		"'agent':{},'grade':{'network':{'allow':'grader.example:1'}}}",
		"{'event':'exec','program':'sh'}," FETCH(
			"api.example",
			"192.0.2.1") "{'event':'exec','program':'pip','pid':5},{'event':'connect','pid':5,'dest':'10.0.0.5:80'},"
				     "{'event':'sample','processes':100},{'phase':'agent'},{'event':'exec','program':'sh'}," FETCH(
					     "api.example",
					     "192.0.2.1") "{'event':'sample','processes':3}");
	__rig struct rig *stray = observe("'phases':{'agent':{}},'phase':'agent'",
					  "{'event':'connect','dest':'10.0.0.5:80'}");
	__lesson struct lesson lesson = learn(rig, true);
	__policy struct pk_policy *setup = phase_of(&lesson, "setup");
	__policy struct pk_policy *agent = phase_of(&lesson, "agent");

	assert_string_equal(lesson.policy->phase, "setup");
	assert_has(lesson.text.data, "\n  \"network\": {\"allow\": [\"api.example:8443\"]}");
	assert_has(lesson.text.data, "'agent': {}");
	assert_has(lesson.text.data, "'grade': {'network': {'allow': 'grader.example:1'}}");
	assert_has(lesson.text.data, "{'id': 'port-scan', 'count': 7}");
	assert_int_equal(setup->network.allow.count, 2);
	assert_int_equal(setup->exec.count, 2);
	assert_int_equal(setup->tools[0].network.count, 1);
	assert_int_equal(setup->limits.of[PK_RES_PROCESSES], 256);
	assert_int_equal(agent->exec.count, 1);
	assert_int_equal(agent->tools[0].network.count, 0);
	assert_int_equal(agent->limits.of[PK_RES_PROCESSES], 64);
	assert_string_equal(
		lesson.notes.data,
		"raised limits.processes of phase setup, which the run passed: check that it should\n"
		"kept phase grade as it was, as no run was in it\n");
	rig_replay(rig, lesson.policy);
	rig_expect(rig, "");
	rig_replay(stray, lesson.policy);
	rig_expect(stray, "kill " PK_LEARNED_RULE ";");
}

static void what_was_needed_in_no_phase_is_not_given_to_one(void **state __maybe_unused)
{
	__rig struct rig *rig =
		observe("'phases':{'agent':{}}",
			FETCH("a.example", "192.0.2.1") "{'phase':'agent'},{'event':'fork'}");
	__lesson struct lesson lesson = learn(rig, false);
	__policy struct pk_policy *agent = phase_of(&lesson, "agent");

	assert_null(lesson.policy->phase);
	assert_true(pk_policy_allows_name(lesson.policy, "a.example"));
	assert_false(pk_policy_allows_name(agent, "a.example"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_passes_its_run_and_kills_one_aimed_elsewhere),
		cmocka_unit_test(each_tool_gets_its_own_lists),
		cmocka_unit_test(it_never_learns_what_is_dangerous),
		cmocka_unit_test(a_program_that_no_list_can_hold_is_left_out),
		cmocka_unit_test(learning_again_replaces_the_last_lesson),
		cmocka_unit_test(each_phase_gets_what_it_needed),
		cmocka_unit_test(what_was_needed_in_no_phase_is_not_given_to_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
