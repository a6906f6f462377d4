#include "engine/rig.h"

#include <stdio.h>

#include "base/fs.h"
#include "policy/rules.h"

#define PHASED                                                                              \
	"'network':{'allow':['api.example'],'loopback':'any'},'limits':{'files':5},"        \
	"'phases':{'setup':{'network':{'allow':'packages.example'},'limits':{'disk':null}," \
	"'rules':[{'id':'denied-connection-burst','count':7},"                              \
	"{'id':'new','on':'exec','action':'alert'}]},"                                      \
	"'agent':{},'offline':{'network':null},'gone':null}"

static struct pk_policy *parse(const char *json, struct pk_policy_options options)
{
	struct pk_policy *policy;
	struct pk_error error;

	if (pk_policy_parse_with("p", json, strlen(json), &options, &policy, &error) < 0)
		fail_msg("%s", error.text);
	return policy;
}

static struct pk_policy *in_phase(struct pk_policy *policy, const char *phase)
{
	struct pk_policy *result;
	struct pk_error error;

	if (pk_policy_in_phase(policy, phase, &result, &error) < 0)
		fail_msg("%s", error.text);
	return result;
}

static uint64_t count_of(const struct pk_policy *policy, const char *id)
{
	for (size_t i = 0; i < policy->rules->count; i++)
		if (pk_streq(policy->rules->items[i].id, id))
			return policy->rules->items[i].count;
	return 0;
}

static void a_phase_is_merged_over_its_policy(void **state __maybe_unused)
{
	__policy struct pk_policy *alone = make_policy(PHASED);
	__policy struct pk_policy *setup = make_policy(PHASED ",'phase':'setup'");

	assert_null(alone->phase);
	assert_int_equal(alone->phases.count, 3);
	assert_true(pk_policy_allows_name(alone, "api.example"));
	assert_int_equal(count_of(alone, "new"), 0);

	assert_string_equal(setup->phase, "setup");
	assert_true(pk_policy_allows_name(setup, "packages.example"));
	assert_false(pk_policy_allows_name(setup, "api.example"));
	assert_int_equal(setup->network.loopback, PK_LOOPBACK_ANY);
	assert_int_equal(setup->limits.of[PK_RES_DISK], PK_UNLIMITED);
	assert_int_equal(setup->limits.of[PK_RES_FILES], 5);
	assert_int_equal(count_of(setup, "denied-connection-burst"), 7);
	assert_int_equal(setup->rules->count, alone->rules->count + 1);
}

static void a_phase_leaves_nothing_behind_in_the_next(void **state __maybe_unused)
{
	__policy struct pk_policy *setup = make_policy(PHASED ",'phase':'setup'");
	__policy struct pk_policy *again = parse(setup->json, (struct pk_policy_options){});
	__policy struct pk_policy *agent =
		parse(setup->json, (struct pk_policy_options){.phase = "agent"});
	__policy struct pk_policy *derived = in_phase(setup, "agent");
	__policy struct pk_policy *none = in_phase(derived, NULL);
	__policy struct pk_policy *back = in_phase(none, "setup");

	assert_string_equal(again->json, setup->json);
	assert_int_equal(back->digest, setup->digest);
	assert_int_equal(derived->digest, agent->digest);
	assert_int_not_equal(agent->digest, setup->digest);
	assert_has(agent->json, "'phase':'agent'");
	assert_false(pk_policy_allows_name(agent, "packages.example"));
	assert_int_equal(count_of(agent, "new"), 0);
	assert_null(none->phase);
	assert_has(none->json, "'phase':null");
}

static void what_is_allowed_from_outside_holds_in_every_phase(void **state __maybe_unused)
{
	struct pk_policy_options options = {.allow = {(const char *[]){"extra.example"}, 1}};
	__policy struct pk_policy *written = make_policy(PHASED);
	__policy struct pk_policy *first = parse(written->json, options);
	__policy struct pk_policy *second = parse(first->json, options);
	__policy struct pk_policy *offline = in_phase(first, "offline");

	assert_string_equal(second->json, first->json);
	for (size_t i = 0; i < first->phases.count; i++) {
		__policy struct pk_policy *phase = parse(
			first->json, (struct pk_policy_options){.phase = first->phases.items[i]});

		assert_true(pk_policy_allows_name(phase, "extra.example"));
	}
	assert_int_equal(offline->network.allow.count, 1);
	assert_int_equal(offline->network.loopback, PK_LOOPBACK_OWN);
}

static void a_fault_in_any_phase_is_named_with_its_place(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"'phases':{'a':{},'b':{\n'limits':{'disc':1}}},'phase':'a'",
		 "p.json:3:11: unknown key 'disc'; did you mean 'disk'? (in phase 'b')"},
		{"'phases':{'a':{'rules':[{'id':'cpu-limt','enabled':false}]}}",
		 "did you mean 'cpu-limit'? (in phase 'a')"},
		{"'phases':{'a':{'rules':[3]}}", "a rule is an object with an 'id'"},
		{"'phases':{'a':{\n'extends':'strict'}}", "3:1: 'extends' belongs at the top"},
		{"'phases':{'a':{'version':1}}", "'version' belongs at the top"},
		{"'phases':{'a':{'phases':{}}}", "'phases' belongs at the top"},
		{"'phases':{'a':{'phase':'a'}}", "'phase' belongs at the top"},
		{"'phases':{'a b':{}}", "'a b' is no valid name"},
		{"'phases':{'a':[]}", "'a' must be an object"},
		{"'phases':['a']", "'phases' must be an object"},
		{"'phases':{'a':{},'b':{}},\n'phase':'c'",
		 "3:9: unknown phase 'c'; the policy has: a, b"},
		{"'phase':'c'", "the policy has no phases"},
		{"'phase':1", "'phase' must be text"},
		{"'mode':3,'phases':{'a':{'mode':'observe'}},'phase':'a'", "'mode' must be text"},
	};
	__policy struct pk_policy *phased = make_policy(PHASED);
	struct pk_policy *policy = NULL;
	struct pk_error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(try_policy(cases[i][0], &policy, &error), -EINVAL);
		assert_has(error.text, cases[i][1]);
	}
	assert_int_equal(pk_policy_parse_with("p", phased->json, strlen(phased->json),
					      &(struct pk_policy_options){.phase = "gone"}, &policy,
					      &error),
			 -EINVAL);
	assert_has(error.text, "p: unknown phase 'gone'; the policy has: setup, agent, offline");
	assert_int_equal(pk_policy_in_phase(phased, "", &policy, &error), -EINVAL);
	assert_null(policy);
}

static void the_limit_on_phases_holds_exactly(void **state __maybe_unused)
{
	for (int count = PK_PHASES_MAX; count <= PK_PHASES_MAX + 1; count++) {
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf text = {};
		struct pk_error error;

		pk_buf_puts(&text, "'phases':{");
		for (int i = 0; i < count; i++)
			pk_buf_printf(&text, "'p%d':{},", i);
		pk_buf_putc(&text, '}');
		assert_int_equal(try_policy(text.data, &policy, &error),
				 count > PK_PHASES_MAX ? -EINVAL : 0);
	}
}

static void links_keep_the_phase_and_the_reader(void **state __maybe_unused)
{
	__autofree struct pk_credentials *user = calloc(1, sizeof(*user) + sizeof(gid_t));
	struct pk_policy_options options = {.phase = "setup", .reader = user};
	__policy struct pk_policy *written = make_policy(PHASED ",'phase':'setup'");
	__policy struct pk_policy *first = NULL;
	__policy struct pk_policy *second = NULL;
	__policy struct pk_policy *linked = NULL;
	__policy struct pk_policy *next = NULL;
	struct pk_error error;

	*user = (struct pk_credentials){.uid = 1000, .gid = 1000, .group_count = 1};
	user->groups[0] = 7;
	first = parse(written->json, options);
	user->groups[0] = 8;
	second = parse(written->json, options);
	assert_string_equal(first->json, written->json);
	assert_int_not_equal(first->digest, written->digest);
	assert_int_not_equal(first->digest, second->digest);

	assert_int_equal(
		pk_policy_with_links(first, "{\"paths\":[[\"/a\",\"/b\"]]}", &linked, &error), 0);
	pk_policy_unref(TAKE_PTR(first));
	assert_string_equal(linked->phase, "setup");
	assert_true(pk_policy_allows_name(linked, "packages.example"));
	next = in_phase(linked, "agent");
	assert_null(next->links.json);
	assert_int_equal(linked->reader->groups[0], 7);
	assert_int_equal(next->reader->groups[0], 7);
}

static void save(const char *dir, const char *name, const char *text)
{
	__autobuf struct pk_buf json = {};
	__autoclose int fd = -1;
	char path[64];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	requote(text, &json);
	assert_int_equal(pk_fs_write_all(fd, json.data, json.len), 0);
}

static void remove_file(void *context __maybe_unused, const char *path)
{
	assert_int_equal(unlink(path), 0);
}

static void phases_are_inherited_and_each_file_is_listed_once(void **state __maybe_unused)
{
	char dir[] = "/tmp/picket-unit-XXXXXX";
	struct pk_policy_options options = {.dir = mkdtemp(dir)};
	__policy struct pk_policy *policy = NULL;
	__policy struct pk_policy *parsed = NULL;
	__policy struct pk_policy *agent = NULL;
	struct pk_error error;

	save(dir, "base.json", "{'version':1," PHASED ",'phase':'setup'}");
	save(dir, "middle.json", "{'version':1,'extends':'base'}");
	save(dir, "top.json",
	     "{'version':1,'extends':'middle','phases':{'offline':null,'setup':{'rules':["
	     "{'id':'new','count':3},{'id':'cpu-limit','enabled':false}]}}}");
	assert_int_equal(pk_policy_load("top", &options, &policy, &error), 0);
	assert_int_equal(policy->phases.count, 2);
	assert_int_equal(count_of(policy, "denied-connection-burst"), 7);
	assert_int_equal(count_of(policy, "new"), 3);
	assert_int_equal(count_of(policy, "cpu-limit"), 0);

	parsed = parse(policy->json, options);
	pk_policy_for_each_file(parsed, remove_file, NULL);
	agent = in_phase(policy, "agent");
	pk_policy_for_each_file(agent, remove_file, NULL);
	assert_int_equal(rmdir(dir), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_phase_is_merged_over_its_policy),
		cmocka_unit_test(a_phase_leaves_nothing_behind_in_the_next),
		cmocka_unit_test(what_is_allowed_from_outside_holds_in_every_phase),
		cmocka_unit_test(a_fault_in_any_phase_is_named_with_its_place),
		cmocka_unit_test(the_limit_on_phases_holds_exactly),
		cmocka_unit_test(links_keep_the_phase_and_the_reader),
		cmocka_unit_test(phases_are_inherited_and_each_file_is_listed_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
