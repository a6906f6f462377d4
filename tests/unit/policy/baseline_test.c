#include "engine/rig.h"

#include <stdio.h>
#include <sys/stat.h>

#include "policy/baseline.h"
#include "policy/recorded.h"

#define BASELINE(members) "'baseline':{'version':1,'runs':9," members "}"

static void save(const char *dir, const char *name, const char *text)
{
	__autobuf struct pk_buf quoted = {};
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	file = fopen(path, "w");
	assert_non_null(file);
	fputs(requote(text, &quoted), file);
	fclose(file);
}

static void remove_file(void *names, const char *path)
{
	pk_buf_printf(names, "%s;", pk_text_basename(path));
	assert_int_equal(unlink(path), 0);
}

static void a_file_is_found_beside_the_policy_that_names_it(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = NULL, *again = NULL, *late = NULL;
	char dir[] = "/tmp/picket-baseline-XXXXXX", below[64], top[64];
	__autobuf struct pk_buf names = {};
	struct pk_error error;

	assert_non_null(mkdtemp(dir));
	snprintf(below, sizeof(below), "%s/below", dir);
	snprintf(top, sizeof(top), "%s/top.json", dir);
	assert_int_equal(mkdir(below, 0700), 0);
	save(dir, "top.json",
	     "{'version':1,'extends':'below/base.json','phases':{'late':{'baseline':'b.json'}}}");
	save(dir, "b.json", "{'version':1,'runs':7}");
	save(below, "base.json", "{'version':1,'baseline':'b.json'}");
	save(below, "b.json", "{'version':1,'runs':30}");
	assert_int_equal(pk_policy_load(top, NULL, &policy, &error), 0);
	pk_policy_for_each_file(policy, remove_file, &names);
	assert_string_equal(names.data, "top.json;base.json;b.json;b.json;");
	assert_int_equal(rmdir(below) ?: rmdir(dir), 0);

	assert_int_equal(pk_policy_parse("p", policy->json, strlen(policy->json), &again, &error),
			 0);
	assert_string_equal(again->json, policy->json);
	assert_int_equal(again->baseline->runs, 30);
	assert_int_equal(pk_policy_in_phase(again, "late", &late, &error), 0);
	assert_int_equal(late->baseline->runs, 7);
}

static void another_replaces_it_whole(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy(BASELINE(
		"'starts':['a > b']") ",'phase':'p',"
				      "'phases':{'p':{'baseline':{'version':1,'runs':3}}}");

	assert_int_equal(policy->baseline->runs, 3);
	assert_null(pk_node_get(pk_node_get(policy->document, "baseline"), "starts"));
}

static void a_bad_one_is_refused_with_its_cause(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"'baseline':'/etc/hostname'", "given as text can name no file"},
		{"'baseline':7", "a baseline's file, or the baseline itself"},
		{"'baseline':{'version':1}", "lacks 'runs'"},
		{"'baseline':{'version':2,'moods':[]}", "the only version of baselines"},
		{"'baseline':{'version':1,'runs':0}", "from 1 to 100000"},
		{BASELINE("'start':[]"), "did you mean 'starts'"},
		{BASELINE("'starts':['curl']"), "two programs"},
		{BASELINE("'directories':['tmp']"), "an absolute path"},
		{BASELINE("'rare':['curl']"), "12 hex digits"},
		{BASELINE("'resources':{'memroy':{}}"), "did you mean 'memory'"},
		{BASELINE("'resources':{'cpu':{'novel_above':5}}"), "a duration"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pk_policy *policy = NULL;
		struct pk_error error;

		assert_int_equal(try_policy(cases[i][0], &policy, &error), -EINVAL);
		assert_has(error.text, cases[i][1]);
	}
}

static void patterns_stay_within_a_name(void **state __maybe_unused)
{
	static const struct {
		const char *path;
		bool is_usual;
	} cases[] = {
		{"/plain", true},     {"/plain/x", false},  {"/a/x/b", true},
		{"/a/x/y/b", false},  {"/a/.x/b", false},   {"/a/x.b/b", true},
		{"/n/12.old", true},  {"/n/.old", false},   {"/n/1x.old", false},
		{"/deep", true},      {"/deep/.x/y", true}, {"/deeper", false},
		{"/s/x-a-b-1", true}, {"/s/x-a-b-", false},
	};
	__policy struct pk_policy *policy = make_policy(
		BASELINE("'starts':['t* > cc'],"
			 "'directories':['/plain','/a/*/b','/n/#.old','/deep/**','/s/x-*-#']"));
	const struct pk_baseline *baseline = policy->baseline;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (pk_baseline_lacks(baseline, PK_BASELINE_DIRECTORIES, cases[i].path) ==
		    cases[i].is_usual)
			fail_msg("%s", cases[i].path);
	assert_false(pk_baseline_lacks(baseline, PK_BASELINE_STARTS, "test > cc"));
	assert_true(pk_baseline_lacks(baseline, PK_BASELINE_STARTS, "test > xcc"));
	assert_false(pk_baseline_lacks(baseline, PK_BASELINE_LOOKUPS, "unjudged.example"));
}

static void each_repeat_is_novel_for_a_rule_of_the_user(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(BASELINE(
		"'starts':[]") ",'rules':[{'id':'thrice','on':'exec',"
			       "'where':{'novel':true},'count':3,'within':'1h','action':'kill'}]");

	rig_play(rig,
		 "{'event':'exec','pid':5,'program':'a'},{'event':'exec','pid':6,'program':'a'},"
		 "{'event':'exec','pid':7,'program':'a'}");
	rig_expect(rig, "alert anomalies.program;kill thrice;");
}

static void a_further_resource_alerts_again(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(BASELINE(
		"'resources':{'processes':{'novel_above':5},'memory':{'novel_above':'1MiB'}}"));

	rig_play(rig, "{'event':'sample','processes':6},{'event':'sample','processes':7},"
		      "{'event':'sample','processes':7,'memory':'2MiB'}");
	rig_expect(rig, "alert anomalies.resource;alert anomalies.resource;");
	assert_has(rig->records.data, "5 live processes, and none of 9 runs had more than 1 MiB");
}

static void a_recorded_policy_has_the_same_text_in_every_phase(void **state __maybe_unused)
{
	const char *text = "{\"version\": 1, \"phases\": {\"bare\": {\"files\": null}}}";
	__policy struct pk_policy *plain = NULL, *recorded = NULL, *bare = NULL;
	struct pk_policy_options options = {.is_recorded = true};
	struct pk_error error;

	assert_int_equal(pk_policy_parse("p", text, strlen(text), &plain, &error), 0);
	assert_int_equal(pk_policy_parse_with("p", text, strlen(text), &options, &recorded, &error),
			 0);
	assert_int_equal(pk_policy_in_phase(recorded, "bare", &bare, &error), 0);
	assert_string_equal(recorded->json, plain->json);
	assert_false(pk_recorded_has_writes(plain));
	assert_true(pk_recorded_has_writes(recorded) && pk_recorded_has_writes(bare));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_is_found_beside_the_policy_that_names_it),
		cmocka_unit_test(another_replaces_it_whole),
		cmocka_unit_test(a_bad_one_is_refused_with_its_cause),
		cmocka_unit_test(patterns_stay_within_a_name),
		cmocka_unit_test(each_repeat_is_novel_for_a_rule_of_the_user),
		cmocka_unit_test(a_further_resource_alerts_again),
		cmocka_unit_test(a_recorded_policy_has_the_same_text_in_every_phase),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
