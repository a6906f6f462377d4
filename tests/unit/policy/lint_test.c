#include "engine/rig.h"

#include "policy/lint.h"
#include "policy/shipped.h"

#define RULE(on, members) "'rules':[{'id':'r','action':'alert','on':'" on "'," members "}]"
#define ALLOW(list) "'network':{'allow':[" list "]}"

/* Each has its one warning, or none. */
static const char *const cases[][2] = {
	{ALLOW("'*.com'"), "2:21: '*.com' allows a whole public suffix"},
	{ALLOW("'*.co.uk:443'"), "a whole public suffix"},
	{ALLOW("'*.github.io'"), "anyone can host"},
	{ALLOW("'*.amazonaws.com'"), "anyone can host"},
	{ALLOW("'*.us-east-2.amazonaws.com'"), "anyone can host"},
	{ALLOW("'*.co.ck'"), "a whole public suffix"},
	{ALLOW("'*.mine.s3.amazonaws.com','*.www.ck'"), NULL},
	{ALLOW("'*'"), "every name"},
	{ALLOW("'*.example.com','*.me.github.io','github.io','*.internal','example.com'"), NULL},
	{ALLOW("'*.a.example','*.b.a.example:443'"), "is shadowed by '*.a.example'"},
	{ALLOW("'10.1.0.0/16:80','10.0.0.0/8'"), "2:21: '10.1.0.0/16:80' is shadowed"},
	{ALLOW("'a.example','A.example.'"), "'A.example.' is shadowed"},
	{ALLOW("'10.1.0.0/16','10.0.0.0/8:80'"), NULL},
	{ALLOW("'169.254.169.254:80'"), "stays denied"},
	{"'network':{'allow':'a.example:443','deny':'*.example'}", "in network.deny"},
	{"'tools':{'t':{'entry':'x','network':['a.example']}}", "is not in network.allow"},
	{ALLOW("'*.a.example:443'") ",'tools':{'t':{'entry':'x','network':['b.a.example']}}", NULL},
	{"'exec':{'allow':['x']},'tools':{'t':{'entry':'x','exec':['y']}}", "is not in exec.allow"},
	{"'exec':{'allow':['x','yz*','ya']},'tools':{'t':{'entry':'x','exec':['y']}}",
	 "is not in exec"},
	{"'exec':{'allow':['z','y*','x']},'tools':{'t':{'entry':'x','exec':['y','yz','z']}}", NULL},
	{"'exec':{'allow':['*']},'tools':{'t':{'entry':'x','exec':['y']}}", NULL},
	{"'limits':{'cpu':'1m'},'rules':[{'id':'cpu-limit','enabled':false}]", "no rule acts"},
	{RULE("exec", "'where':{'program':[]}"),
	 "can never fire: it matches against an empty list"},
	{RULE("exec", "'where':{'program':'/bin/ls'}"), "a path is matched by"},
	{RULE("exec", "'where':{'uid':{'min':5,'below':5}}"), "leave no value"},
	{RULE("exec", "'where':{'memfd':true,'not':{'memfd':true}}"), "both true and false"},
	{RULE("exec", "'where':{'any':[{'memfd':true},{'memfd':false}]}"), NULL},
	{RULE("exec", "'where':{'tool':'t'}"), "no such tool"},
	{RULE("exec", "'where':{'tool':{'not':'t'}}"), NULL},
	{RULE("exec", "'where':{'exec_scope':true}"), "no event has"},
	{RULE("limit", "'where':{'resource':'cpu'}"), "no limit is set"},
	{RULE("file", "'where':{'path':'/etc/shadow'}"), "add its path to files.read.deny"},
	{RULE("file", "'where':{'path':'*.pem'}"), "add its path to"},
	{RULE("file", "'where':{'path':'/etc/shadow'}") ",'files':{'read':{'deny':['/etc']}}",
	 NULL},
	{RULE("file", "'where':{'path':'/etc/*'}") ",'files':{'canaries':['/etc/shadow']}", NULL},
	{RULE("file", "'where':{'path':'/opt/*'}") ",'files':{'canaries':['/etc/shadow']}",
	 "add its"},
	{RULE("file", "'where':{'path':['/proc/*/mem']}"), NULL},
	{RULE("file", "'where':{'path':'/run/docker.sock'}"), NULL},
	{RULE("file", "'where':{'path':'~/.ssh/*'}"), "begins with '/'"},
	{RULE("file", "'where':{'denied':true}") ",'files':{'canaries':['/a']}", "no event has"},
	{RULE("file", "'where':{'canary':true}"), "no event has"},
	{RULE("exec", "'where':{'exe':'bin/ls'}"), "begins with '/'"},
	{RULE("exec", "'where':{'script':'bin/jest'}"), "has no '/'"},
	{RULE("exec", "'where':{'program':'git push'}"), "has no arguments"},
	{RULE("exec", "'where':{'ancestor':'npm'}") ",'resolved':{'scripts':[['npm','/a/npm']]}",
	 "ancestor_script"},
	{RULE("syscall", "'where':{'escape':false}"), "only if a rule names them"},
	{RULE("mismatch", "'score':0"), "no 'expect'"},
	{RULE("connect", "'where':{'dest':'b.example:443'}"), "never resolves"},
	{RULE("connect", "'where':{'name':'b.example','proxy':true}"), NULL},
	{RULE("connect", "'where':{'name':'b.example'}") "," ALLOW("'b.example'"), NULL},
	{RULE("lookup", "'where':{'dest':'b.example'}"), "is its resolver"},
	{"'exec':{'allow':['/usr/bin']}", "is a directory"},
	{"'exec':{'allow':['python3 -m pytest']}", "list the program alone"},
	{"'exec':{'allow':['y']},'tools':{'t':{'entry':'x'}}", "'x' is not in exec.allow"},
	{"'tools':{'t':{'entry':'x','limits':{'failed_forks':1}}}", "only for the whole sandbox"},
	{"'files':{'read':{'deny':['/home/$USER/.ssh']}}", "has no variable"},
	{"'files':{'read':{'deny':['/a'],'allow':['/a/']}}", "both allowed and denied"},
	{"'files':{'read':{'deny':['/a']},'write':{'allow':['/a']}}", NULL},
	{"'files':{'write':{'deny':['/dev/null']}}", "always allowed"},
	{RULE("exec", "'count':11,'within':'10s','spacing':'1s'"), "does not fit"},
	{RULE("exec", "'count':10,'within':'10s','spacing':'1s'"), NULL},
	{RULE("exec", "'count':2,'by':'exe','distinct':'exe'"), "groups by"},
	{"'extends':null,'rules':[{'id':'r','on':'exec','score':1}]", "sets no threshold"},
};

static void each_doubt_gets_one_warning(void **state __maybe_unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = make_policy(cases[i][0]);

		assert_int_equal(pk_policy_lint(policy), 0);
		if (policy->warnings.count != !!cases[i][1])
			fail_msg("%zu warnings for %s", policy->warnings.count, cases[i][0]);
		if (cases[i][1])
			assert_has(policy->warnings.items[0], cases[i][1]);
	}
}

static void shipped_policies_get_none(void **state __maybe_unused)
{
	for (const struct pk_shipped *shipped = pk_shipped; shipped->name; shipped++) {
		__policy struct pk_policy *policy = NULL;
		struct pk_error error;

		assert_int_equal(pk_policy_load(shipped->name, NULL, &policy, &error), 0);
		assert_int_equal(pk_policy_lint(policy), 0);
		assert_int_equal(policy->warnings.count, 0);
	}
}

static void what_the_base_tier_only_sees_is_said(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy("'exec':{'allow':['sh']}");

	assert_int_equal(pk_policy_list_unprevented(policy), 0);
	assert_int_equal(policy->warnings.count, 1);
	assert_has(policy->warnings.items[0], "only sees a forbidden exec");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_doubt_gets_one_warning),
		cmocka_unit_test(shipped_policies_get_none),
		cmocka_unit_test(what_the_base_tier_only_sees_is_said),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
