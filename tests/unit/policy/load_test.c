#include "engine/rig.h"

#include <stdio.h>

#include "base/fs.h"
#include "policy/rules.h"

#define RULE(members) "'rules':[{'id':'r','action':'kill'," members "}]"

static void assert_text_fails(const char *text, size_t len, const char *cause)
{
	struct pk_policy *policy = NULL;
	struct pk_error error;

	assert_int_equal(pk_policy_parse("p.json", text, len, &policy, &error), -EINVAL);
	assert_null(policy);
	assert_has(error.text, cause);
}

static void broken_json_is_named_with_its_place(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"", "p.json:1:1: the file is empty"},
		{"[]", "1:1: a policy is an object"},
		{"{}", "'version': 1 is missing"},
		{"{\"Version\":1}", "1:2: unknown key 'Version'; did you mean 'version'?"},
		{"{\"version\":2}", "1:12: 'version' must be 1"},
		{"{\"version\":1,\r\n\"version\":1}",
		 "2:1: duplicate key 'version', first given on line 1"},
		{"{\"version\":1}\r{}", "2:1: there is text after"},
		{"{\"\xc3\xa9\\u0000\":1}", "1:4: \\u0000 is not allowed"},
		{"{\"a\":9007199254740993}", "1:6: 9007199254740993 is above 2^53"},
		{"{\"a\":1e999}", "above 2^53"},
		{"{\"a\":01}", "01 is not a number"},
		{"{\"a\":True}", "True is not a number, true, false or null"},
		{"{\"a\":\"\xe9\"}", "not UTF-8"},
		{"{\"a\":\"\\ud800\"}", "half of a surrogate pair"},
		{"{\"a\":\"C:\\x\"}", "unknown escape"},
		{"{\"a\":\"b\n}", "the closing quote is missing"},
		{"{'a':1}", "straight double quotes"},
		{"{\xe2\x80\x9c"
		 "a",
		 "straight double quotes"},
		{"# note\n{}", "a comment starts with //"},
		{"{\"a\":1 /* ", "1:8: this comment is never closed"},
		{"{\"a\":1\n \"b\":2}", "2:2: expected ',' or '}'"},
		{"{\"a\":[1,,]}", "expected a value"},
		{"{\"a\":[", "the file ends"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_text_fails(cases[i][0], strlen(cases[i][0]), cases[i][1]);
	assert_text_fails("{\"version\":1}\0x", 15, "text after");
	assert_text_fails("\xff\xfe{\0\0\xd8", 6, "UTF-16");
}

static void a_wrong_value_is_named_with_what_was_meant(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"'limtis':{}", "2:1: unknown key 'limtis'; did you mean 'limits'?"},
		{"'limits':{'Disk':null}", "2:11: unknown key 'Disk'; did you mean 'disk'?"},
		{"'limits':{'zzz':1}", "the choices are: processes, tasks,"},
		{"'limits':{'processes':1.5}", "2:23: 'processes' must be a whole number"},
		{"'limits':{'processes':-1}", "not -1"},
		{"'limits':{'wall':10}", "a duration with its unit"},
		{"'limits':{'disk':'1,5G'}", "must be a size"},
		{"'mode':'enforcing'", "did you mean 'enforce'?"},
		{"'extends':'defualt'", "2:11: unknown policy 'defualt'; did you mean 'default'?"},
		{"'network':{'allow':['https://a.example']}", "2:21: bad destination"},
		{"'network':{'allow':['a.*.example']}", "a wildcard is a leading"},
		{"'network':{'allow':['10.0.0.256']}", "an IPv4 address"},
		{"'network':{'allow':['a.example:9-8']}", "a port is"},
		{"'network':{'allow':['a.example/v1']}", "a name takes no path"},
		{"'network':{'allow':['b\xc3\xbc.example']}", "xn--"},
		{"'network':{'metadata':['a.example']}", "an address or a CIDR"},
		{"'network':{'resolvers':['dns.example']}", "a resolver"},
		{"'tools':{'t':{}}", "needs an 'entry'"},
		{"'tools':{'a b':{'entry':'x'}}", "no valid name"},
		{"'exec':{'allow':['py*3']}", "at most a final"},
		{"'exec':{'allow':['make ']}", "no space around it"},
		{"'exec':{'allow':['./run']}", "absolute path"},
		{"'rules':[{'id':'fork-strom','enabled':false}]", "did you mean 'fork-storm'?"},
		{"'rules':[{'id':'fork-storm'},{'id':'fork-storm'}]", "duplicate rule"},
		{"'rules':[{'id':'score','on':'exec'}]", "is taken"},
		{"'rules':[{'id':'r','on':'exec'}]", "needs an 'action', a 'score' or both"},
		{RULE("'on':'conect'"), "did you mean 'connect'?"},
		{RULE("'on':'exec','where':{'progam':'x'}"), "did you mean 'program'?"},
		{RULE("'on':'exec','where':{'port':1}"), "these events only: connect"},
		{RULE("'on':'exec','where':{'program':{'min':1}}"), "is no number"},
		{RULE("'on':'exec','where':{'uid':{'above':1,'not':2}}"), "stands alone"},
		{RULE("'on':'connect','where':{'protocol':'TCP'}"), "did you mean 'tcp'?"},
		{RULE("'on':'exec','within':'1s'"), "needs a 'count'"},
		{RULE("'on':'exec','count':0"), "from 1 to 10000"},
		{RULE("'on':'exec','count':2,'within':'0s'"), "longer than zero"},
		{RULE("'on':'exec','reason':'{prgram}'"), "did you mean 'program'?"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pk_policy *policy;
		struct pk_error error;

		assert_true(try_policy(cases[i][0], &policy, &error) < 0);
		assert_has(error.text, "p.json:2:");
		assert_has(error.text, cases[i][1]);
	}
}

static void files_load_as_people_save_them(void **state __maybe_unused)
{
	const char *text =
		"{ // note\r\n\"version\": 1.0, /* * */ \"limits\": {\"disk\": \"1 gib\",},}\r\n";

	for (int form = 0; form < 6; form++) {
		static const char *const marks[] = {"", "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff", "",
						    ""};
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf saved = {};
		struct pk_error error;

		pk_buf_puts(&saved, marks[form]);
		for (const char *c = text; *c; c++) {
			pk_buf_append(&saved, "", form >= 2 && form % 2);
			pk_buf_putc(&saved, *c);
			pk_buf_append(&saved, "", form >= 2 && form % 2 == 0);
		}
		assert_int_equal(pk_policy_parse("p", saved.data, saved.len, &policy, &error), 0);
		assert_int_equal(policy->limits.of[PK_RES_DISK], 1 << 30);
	}
}

static void each_limit_holds_exactly(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = NULL;
	__autobuf struct pk_buf text = {};
	struct pk_error error;

	pk_buf_puts(&text, "'extends':null,'rules':[");
	for (int i = 0; i < PK_OWN_RULES_MAX; i++)
		pk_buf_printf(&text, "{'id':'r%d','on':'exec','action':'kill'},", i);
	pk_buf_putc(&text, ']');
	policy = make_policy(text.data);
	assert_int_equal(policy->rules->count, PK_OWN_RULES_MAX);
	assert_int_equal(policy->tripwire_count, PK_TRIPWIRES_MAX);
	assert_true(try_policy(strstr(text.data, "'rules'"), &policy, &error) < 0);
	assert_has(error.text, "more than the limit of 256");

	pk_buf_reset(&text);
	for (int i = 0; i < 100000; i++)
		pk_buf_putc(&text, '[');
	assert_text_fails(text.data, text.len, "1:33: nesting is deeper than the limit of 32");
	assert_true(pk_policy_load("/dev/zero", NULL, &policy, &error) < 0);
	assert_has(error.text, "larger than the limit of 1 MiB");
}

static const struct pk_rule *rule_of(const struct pk_policy *policy, const char *id)
{
	for (size_t i = 0; i < policy->rules->count; i++)
		if (pk_streq(policy->rules->items[i].id, id))
			return &policy->rules->items[i];
	return NULL;
}

static void objects_merge_by_key_and_rules_by_id(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy(
		"'limits':{'disk':null,'files':5},'score':{'kill':null},'rules':["
		"{'id':'denied-connection-burst','count':5},{'id':'cpu-limit','enabled':false},"
		"{'id':'metadata-access','where':{'denied':null}}]");
	const struct pk_rule *burst = rule_of(policy, "denied-connection-burst");
	__policy struct pk_policy *again = NULL;
	struct pk_error error;

	assert_int_equal(policy->limits.of[PK_RES_DISK], PK_UNLIMITED);
	assert_int_equal(policy->limits.of[PK_RES_FILES], 5);
	assert_int_equal(policy->limits.of[PK_RES_PROCESSES], 1024);
	assert_int_equal(policy->rules->score.kill, PK_UNLIMITED);
	assert_int_equal(burst->count, 5);
	assert_int_equal(burst->within, 10 * PK_SEC);
	assert_int_equal(rule_of(policy, "metadata-access")->flags_tested, PK_F_METADATA);
	assert_null(rule_of(policy, "cpu-limit"));
	assert_string_equal(policy->name, "p");

	assert_has(policy->json, "'extends':null");
	assert_int_equal(pk_policy_parse("p", policy->json, strlen(policy->json), &again, &error),
			 0);
	assert_string_equal(again->json, policy->json);
}

static void save(const char *dir, const char *name, const char *text)
{
	__autobuf struct pk_buf path = {};
	__autobuf struct pk_buf json = {};
	__autoclose int fd = -1;

	pk_buf_printf(&path, "%s/%s", dir, name);
	if (!text) {
		assert_int_equal(unlink(path.data), 0);
		return;
	}
	fd = open(path.data, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	requote(text, &json);
	assert_int_equal(pk_fs_write_all(fd, json.data, json.len), 0);
}

static void files_extend_their_neighbours(void **state __maybe_unused)
{
	char dir[] = "/tmp/picket-unit-XXXXXX";
	struct pk_policy_options options = {.dir = mkdtemp(dir),
					    .allow = {(const char *[]){"c.example"}, 1}};
	__policy struct pk_policy *policy = NULL;
	struct pk_policy *none;
	struct pk_error error;

	save(dir, "base.json", "{'version':1,'mode':'observe','network':{'allow':['a.example']}}");
	save(dir, "default.json",
	     "{'version':1,'extends':'base.json','network':{'allow':'b.example'}}");
	assert_int_equal(pk_policy_load("default", &options, &policy, &error), 0);
	assert_true(policy->observe);
	assert_has(policy->json, "'allow':['b.example','c.example']");

	save(dir, "base.json", "{'version':1,\n'mode':3}");
	assert_true(pk_policy_load("default", &options, &none, &error) < 0);
	assert_has(error.text, "/base.json:2:8: 'mode' must be text");
	save(dir, "base.json", "{'version':1,'extends':'./default.json'}");
	assert_true(pk_policy_load("default", &options, &none, &error) < 0);
	assert_has(error.text, "base.json:1:24: 'extends' makes a cycle");
	save(dir, "base.json", NULL);
	assert_true(pk_policy_load("default", &options, &none, &error) < 0);
	assert_has(error.text, "default.json:1:24: cannot read");
	assert_int_equal(pk_policy_load("base", &options, &none, &error), -ENOENT);

	save(dir, "default.json", NULL);
	assert_int_equal(rmdir(dir), 0);
}

static bool reaches(const struct pk_policy *policy, const char *text, const char *name)
{
	struct pk_endpoint endpoint;

	assert_int_equal(pk_endpoint_parse(text, 443, &endpoint), 0);
	return pk_dests_cover(&policy->network.allow, &endpoint, name);
}

static void an_entry_covers_just_its_destinations(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy(
		"'network':{'allow':['*.Good.TEST.:443','10.2.0.0/16:80-81','[2001:db8::/32]:22','::1'],"
		"'deny':['bad.good.test','half.good.test:22']}");

	assert_true(pk_policy_allows_name(policy, "a.b.good.test"));
	assert_true(pk_policy_allows_name(policy, "half.good.test"));
	assert_false(pk_policy_allows_name(policy, "bad.good.test"));
	assert_false(pk_policy_allows_name(policy, "good.test"));
	assert_false(pk_policy_allows_name(policy, "xgood.test"));
	assert_false(pk_policy_allows_name(policy, "a.good.test.evil.test"));
	assert_true(reaches(policy, "192.0.2.1:443", "a.good.test"));
	assert_false(reaches(policy, "192.0.2.1:444", "a.good.test"));
	assert_true(reaches(policy, "10.2.9.9:81", NULL));
	assert_false(reaches(policy, "10.2.9.9:82", NULL));
	assert_true(reaches(policy, "[2001:db8::5]:22", NULL));
	assert_true(reaches(policy, "[::1]:1", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(broken_json_is_named_with_its_place),
		cmocka_unit_test(a_wrong_value_is_named_with_what_was_meant),
		cmocka_unit_test(files_load_as_people_save_them),
		cmocka_unit_test(each_limit_holds_exactly),
		cmocka_unit_test(objects_merge_by_key_and_rules_by_id),
		cmocka_unit_test(files_extend_their_neighbours),
		cmocka_unit_test(an_entry_covers_just_its_destinations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
