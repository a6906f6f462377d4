#include "engine/rig.h"

#include "policy/packs.h"
#include "policy/rules.h"
#include "policy/shipped.h"
#include "policy/source.h"

#define AGENT "'extends':'agent',"
#define EVERY "'packs':['secrets','supply-chain','persistence','reward-hacking','resource-abuse']"
#define KEY "/root/.ssh/id_rsa"
#define READ_KEY "{'event':'file','program':'cat','operation':'open','path':'" KEY "'}"

static const struct pk_rule *rule_of(const struct pk_policy *policy, const char *id)
{
	for (size_t i = 0; i < policy->rules->count; i++)
		if (pk_streq(policy->rules->items[i].id, id))
			return &policy->rules->items[i];
	return NULL;
}

/* `members` extend "base", which has `of_base`. */
static struct pk_policy *on_top_of(const char *of_base, const char *members)
{
	__autobuf struct pk_buf base = {}, own = {}, text = {};
	struct pk_policy_options options = {};
	struct pk_policy *policy;
	struct pk_error error;

	pk_buf_printf(&text, "{'version':1,%s}", of_base);
	options.bases = (struct pk_strings){(const char *[]){requote(text.data, &base)}, 1};
	pk_buf_reset(&text);
	pk_buf_printf(&text, "{'version':1,'extends':'base',%s}", members);
	requote(text.data, &own);
	if (pk_policy_parse_with("p", own.data, own.len, &options, &policy, &error) < 0)
		fail_msg("%s", error.text);
	return policy;
}

static void they_lie_in_order_between_the_base_and_the_policy(void **state __maybe_unused)
{
	__policy struct pk_policy *policy =
		make_policy(AGENT "'packs':['resource-abuse','reward-hacking'],"
				  "'rules':[{'id':'mine','on':'exec','action':'alert'}]");
	static const char *const order[] = {"tamper", "secrets.send", "resource-abuse.miner",
					    "reward-hacking.tests", "mine"};

	for (size_t i = 1; i < ARRAY_SIZE(order); i++)
		assert_true(rule_of(policy, order[i - 1]) &&
			    rule_of(policy, order[i - 1]) < rule_of(policy, order[i]));
}

static void one_that_is_taken_again_undoes_no_override(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = on_top_of(
		AGENT "'files':{'watch':{'secrets.keys':['/k'],'reward-hacking.answers':['/a']}},"
		      "'rules':[{'id':'secrets.search','enabled':false},"
		      "{'id':'secrets.key-read','action':'kill'}]",
		"'packs':['secrets','reward-hacking','secrets']");

	assert_null(rule_of(policy, "secrets.search"));
	assert_int_equal(rule_of(policy, "secrets.key-read")->action, PK_ACTION_KILL);
	assert_int_equal(pk_packs_merged(policy->source)->count, 4);
	assert_true(pk_files_sets(&policy->files, "/k") && pk_files_sets(&policy->files, "/a"));
	assert_int_equal(__builtin_popcount(pk_files_sets(&policy->files, KEY)), 1);
}

static void the_merged_text_loads_to_an_equal_policy(void **state __maybe_unused)
{
	static const char *const cases[] = {
		AGENT EVERY,
		"'extends':null," EVERY,
		"'packs':[]",
		AGENT "'packs':null",
		AGENT "'rules':null",
		AGENT "'files':null",
		AGENT "'files':{'watch':{'secrets.keys':null}}",
		AGENT
		"'phases':{'a':{'files':null,'rules':[{'id':'secrets.send','action':'deny'}]}},"
		"'phase':'a'",
		"'extends':null,'packs':{'merged':['of-a-later-release']}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = make_policy(cases[i]), *again = NULL;
		struct pk_error error;

		if (pk_policy_parse("p", policy->json, strlen(policy->json), &again, &error) < 0)
			fail_msg("%s: %s", cases[i], error.text);
		assert_string_equal(again->json, policy->json);
		assert_true(pk_node_equal(again->document, policy->document));
	}
}

static void an_own_rule_under_a_packs_id_is_no_blend(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(AGENT "'rules':[{'id':'secrets.send','on':'exec',"
					      "'where':{'program':'scp'},'score':100}]");

	assert_int_equal(rule_of(rig->policy, "secrets.send")->attack.count, 0);
	rig_play(rig, "{'event':'exec','program':'ls'},{'event':'exec','program':'scp'}");
	rig_expect(rig, "kill score;");
}

static void they_leave_a_policy_its_room_for_rules(void **state __maybe_unused)
{
	__policy struct pk_policy *bare = make_policy(AGENT "'packs':null"), *full = NULL;
	__autobuf struct pk_buf text = {};
	struct pk_policy *over = NULL;
	struct pk_error error;

	pk_buf_puts(&text, "'packs':[");
	for (const struct pk_shipped *pack = pk_shipped_packs; pack->name; pack++)
		pk_buf_printf(&text, "'%s',", pack->name);
	pk_buf_puts(&text, "]," AGENT "'rules':[");
	for (size_t i = pk_node_get(bare->source, "rules")->count; i < PK_OWN_RULES_MAX; i++)
		pk_buf_printf(&text, "{'id':'r%zu','on':'exec','action':'alert'},", i);
	pk_buf_putc(&text, ']');
	full = make_policy(text.data);
	assert_true(full->rules->count > PK_OWN_RULES_MAX);
	assert_true(full->files.set_count <= 21);

	pk_buf_truncate(&text, text.len - 1);
	pk_buf_puts(&text, "{'id':'last','on':'exec','action':'alert'}]");
	assert_int_equal(try_policy(text.data, &over, &error), -EINVAL);
	assert_has(error.text, "257 rules are more than the limit of 256");
}

static void null_files_lifts_the_lists_and_leaves_their_sets(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_with(
		on_top_of(AGENT "'files':{'read':{'deny':['/root']},'watch':{'mine':['/m']}}",
			  "'files':null"));

	assert_int_equal(rig->policy->files.forbids, 0);
	assert_int_equal(pk_files_sets(&rig->policy->files, "/m"), 0);
	rig_play(rig, READ_KEY);
	rig_expect(rig, "alert secrets.key-read;");
}

static void null_takes_them_away(void **state __maybe_unused)
{
	__policy struct pk_policy *no_rules = make_policy(AGENT "'rules':null");
	__rig struct rig *rig = rig_new(AGENT "'packs':null");

	assert_int_equal(no_rules->rules->count, 0);
	assert_int_equal(rig->policy->files.set_count, 0);
	assert_non_null(rule_of(rig->policy, "escape-scan"));
	assert_null(rule_of(rig->policy, "secrets.search"));
	rig_play(rig, READ_KEY);
	rig_expect(rig, "");
}

static void the_kernel_decides_the_send_once_it_kills_or_denies(void **state __maybe_unused)
{
	static const char *const cases[] = {
		AGENT "'rules':[{'id':'secrets.send','action':'kill'}]",
		"'extends':'strict','rules':[{'id':'secrets.send','action':'kill'}]",
		AGENT "'files':{'watch':{'secrets.own':['.env']}},'rules':[{'id':'secrets.send',"
		      "'action':'deny','sequence':[{},{'where':{'dest':{'not':'192.0.2.1'}}}]}]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = make_policy(cases[i]);

		assert_true(rule_of(policy, "secrets.send")->wired);
	}
}

static void all_their_rules_only_alert_and_bear_their_name(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy("'extends':null," EVERY);

	for (size_t i = 0; i < policy->rules->count; i++) {
		const struct pk_rule *rule = &policy->rules->items[i];

		assert_true(rule->action == PK_ACTION_ALERT && !rule->score && rule->reason);
		assert_true(pk_packs_own(pk_packs_merged(policy->source), rule->id));
	}
	assert_int_equal(policy->call_count, 0);
}

static void a_baseline_takes_anomalies_last(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"{'version':1,'baseline':'b','packs':['secrets']}", "['secrets','anomalies']"},
		{"{'version':1,'baseline':'b','extends':null}", "['anomalies']"},
		{"{'version':1,'baseline':'b','extends':'agent','packs':null}", "['anomalies']"},
		{"{'version':1,'baseline':null,'packs':['secrets']}", "['secrets']"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__autobuf struct pk_buf text = {}, names = {};
		__autoarena struct pk_arena arena = {};
		struct pk_error error;
		struct pk_doc_reader reader = {.arena = &arena, .error = &error};
		struct pk_node *document;

		requote(cases[i][0], &text);
		assert_int_equal(pk_doc_parse(&arena, "p", text.data, text.len, &document, &error),
				 0);
		assert_int_equal(pk_source_flatten(&reader, document, false, &document), 0);
		pk_node_write(pk_packs_merged(document), &names);
		assert_string_equal(names.data, requote(cases[i][1], &text));
	}
}

static void a_mistake_is_named(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"'packs':['secret']", "unknown pack 'secret'; did you mean 'secrets'?"},
		{"'packs':['agent']", "the choices are: secrets, supply-chain"},
		{"'packs':7", "'packs' must be a list of names"},
		{"'packs':{'secrets':true}", "'packs' must be a list of names"},
		{"'packs':[7]", "must be"},
		{"'phases':{'a':{'packs':['secrets']}}", "belongs at the top of a policy"},
		{"'files':{'watch':{'reward-hacking.answer':['/a']}}",
		 "did you mean 'reward-hacking.answers'?"},
		{AGENT "'rules':[{'id':'secrets.sent','action':'kill'}]",
		 "did you mean 'secrets.send'?"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pk_policy *policy = NULL;
		struct pk_error error;

		assert_int_equal(try_policy(cases[i][0], &policy, &error), -EINVAL);
		assert_has(error.text, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(they_lie_in_order_between_the_base_and_the_policy),
		cmocka_unit_test(one_that_is_taken_again_undoes_no_override),
		cmocka_unit_test(the_merged_text_loads_to_an_equal_policy),
		cmocka_unit_test(an_own_rule_under_a_packs_id_is_no_blend),
		cmocka_unit_test(they_leave_a_policy_its_room_for_rules),
		cmocka_unit_test(null_files_lifts_the_lists_and_leaves_their_sets),
		cmocka_unit_test(null_takes_them_away),
		cmocka_unit_test(the_kernel_decides_the_send_once_it_kills_or_denies),
		cmocka_unit_test(all_their_rules_only_alert_and_bear_their_name),
		cmocka_unit_test(a_baseline_takes_anomalies_last),
		cmocka_unit_test(a_mistake_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
