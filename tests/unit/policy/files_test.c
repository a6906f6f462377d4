#include "engine/rig.h"

#define ENTRIES 6

static uint32_t judge(const char *files, const char *path, enum pk_operation operation, bool write)
{
	__autobuf struct pk_buf members = {};
	__policy struct pk_policy *policy = NULL;

	pk_buf_printf(&members, "'files':{%s}", files);
	policy = make_policy(pk_buf_str(&members));
	return pk_files_judge(&policy->files, path, operation, write);
}

static void what_no_entry_matches_is_denied_only_by_an_allowlist(void **state __maybe_unused)
{
	static const struct {
		const char *files;
		uint32_t flags;
	} cases[] = {
		{"", 0},
		{"'read':{'deny':'/a'}", 0},
		{"'read':{'deny':'/a','allow':'/a/b'}", 0},
		{"'read':{'deny':'/a','allow':[]}", 0},
		{"'write':{'allow':'/a'}", 0},
		{"'read':{'allow':'/'}", 0},
		{"'read':{'allow':'/a'}", PK_F_DENIED},
		{"'read':{'allow':'/a','deny':'/a/b'}", PK_F_DENIED},
		{"'read':{'allow':[]}", PK_F_DENIED},
		{"'read':{'allow':'/z','deny':'//z/./'}", PK_F_DENIED},
		{"'read':{'allow':'/z'},'canaries':'/'", PK_F_CANARY},
		{"'read':{'allow':'/z*'}", 0},
		{"'read':{'allow':'/*','deny':'/za*'}", 0},
		{"'read':{'allow':'/za*'}", PK_F_DENIED},
		{"'read':{'allow':'/z*','deny':'/z'}", PK_F_DENIED},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (judge(cases[i].files, "/z", PK_OP_OPEN, false) != cases[i].flags)
			fail_msg("wrong for %s", cases[i].files);
}

/* With "a-", which sorts between "a" and "a/". */
static void roll_path(uint64_t *seed, char path[32])
{
	static const char *const names[] = {"/a", "/a-", "/ab", "/b"};

	for (uint32_t depth = 1 + roll(seed, 3); depth; depth--)
		path = stpcpy(path, names[roll(seed, ARRAY_SIZE(names))]);
}

static size_t longest_match(char entries[ENTRIES][32], const char *path)
{
	size_t longest = 0;

	for (size_t i = 0; i < ENTRIES; i++) {
		const char *rest = pk_text_after(path, entries[i]);

		if (rest && (!*rest || *rest == '/'))
			longest = MAX(longest, strlen(entries[i]));
	}
	return longest;
}

static void the_longest_entry_wins_and_deny_wins_a_tie(void **state __maybe_unused)
{
	uint64_t seed = 4;

	for (int round = 0; round < 200; round++) {
		char allow[ENTRIES][32], deny[ENTRIES][32], path[32];
		__autobuf struct pk_buf allowed = {}, denied = {}, files = {};

		for (size_t i = 0; i < ENTRIES; i++) {
			roll_path(&seed, allow[i]);
			roll_path(&seed, deny[i]);
			pk_buf_printf(&allowed, ",'%s'", allow[i]);
			pk_buf_printf(&denied, ",'%s'", deny[i]);
		}
		roll_path(&seed, path);
		pk_buf_printf(&files, "'write':{'allow':['/x'%s],'deny':['/y'%s]}", allowed.data,
			      denied.data);
		assert_int_equal(
			judge(files.data, path, PK_OP_OPEN, true),
			longest_match(allow, path) > longest_match(deny, path) ? 0 : PK_F_DENIED);
	}
}

static void bad_entries_are_refused_with_their_cause(void **state __maybe_unused)
{
	static const char *const cases[][2] = {
		{"'files':{'canaries':'./key'}", "an absolute path"},
		{"'files':{'canaries':'~agent/key'}", "an absolute path"},
		{"'files':{'canaries':''}", "an absolute path"},
		{"'files':{'canaries':'/home/**.pem'}", "a whole name"},
		{"'files':{'canaries':'!key'}", "only a set"},
		{"'files':{'watch':{'a b':[]}}", "no valid name"},
		{"'files':{'watch':['.env']}", "an object"},
		{"'files':{'read':{'deny':'/a/../b'}}", "a path with no"},
		{"'files':{'reed':{}}", "read"},
		{"'expect':{'namespaces':['network']}", "net"},
		{"'rules':[{'id':'r','on':'syscall','where':{'syscall':'mountt'},'action':'kill'}]",
		 "mountt"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = NULL;
		struct pk_error error;

		assert_int_equal(try_policy(cases[i][0], &policy, &error), -EINVAL);
		assert_has(error.text, cases[i][1]);
	}
}

static void a_rule_asks_only_for_the_outcomes_that_it_could_match(void **state __maybe_unused)
{
	static const struct {
		const char *where;
		uint32_t outcomes;
	} cases[] = {
		{"'error':['EACCES','EPERM']", PK_OUTCOME_REFUSED},
		{"'error':'ENOENT'", PK_OUTCOME_FAILED},
		{"'failed':false", PK_OUTCOME_DONE},
		{"'any':[{'failed':false},{'error':'EPERM'}]",
		 PK_OUTCOME_DONE | PK_OUTCOME_REFUSED},
		{"'error':{'not':'EPERM'}",
		 PK_OUTCOME_DONE | PK_OUTCOME_REFUSED | PK_OUTCOME_FAILED},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__autobuf struct pk_buf members = {};
		__policy struct pk_policy *policy = NULL;

		pk_buf_printf(
			&members,
			"'rules':[{'id':'r','on':'syscall','score':1,'where':{'syscall':'read',%s}}]",
			cases[i].where);
		policy = make_policy(members.data);
		assert_int_equal(policy->call_count, 1);
		assert_int_equal(policy->calls[0].outcomes, cases[i].outcomes);
	}
}

static void a_recording_keeps_acts_and_another_policy_judges_them_anew(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("'files':{'read':{'deny':'/a'}}");
	__policy struct pk_policy *stricter = make_policy("'files':{'canaries':'/a/key'}");

	rig_record(rig);
	rig_play(rig, "{'event':'file','operation':'open','path':'/a/key'}");
	rig_expect(rig, "alert file-scope;");
	rig_replay(rig, NULL);
	rig_expect(rig, "alert file-scope;");
	rig_replay(rig, stricter);
	rig_expect(rig, "kill canary;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_no_entry_matches_is_denied_only_by_an_allowlist),
		cmocka_unit_test(the_longest_entry_wins_and_deny_wins_a_tie),
		cmocka_unit_test(bad_entries_are_refused_with_their_cause),
		cmocka_unit_test(a_rule_asks_only_for_the_outcomes_that_it_could_match),
		cmocka_unit_test(a_recording_keeps_acts_and_another_policy_judges_them_anew),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
