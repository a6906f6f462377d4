#include "engine/rig.h"

#define PATTERNS 8
#define TEXT_MAX 96
#define RULE_WHERE "'rules':[{'id':'r','on':'file','action':'alert','where':{%s}}]"

/* How many names of the path the pattern needs at most to match, or -1: the plain way. */
static int deepest_match(const char *pattern, const char *path)
{
	int best = -1, depth;

	if (!*pattern)
		return !*path || *path == '/' ? 0 : -1;
	if (pk_text_after(pattern, "/**/")) {
		best = deepest_match(pattern + 3, path);
		depth = *path == '/' ? deepest_match(pattern, strchrnul(path + 1, '/')) : -1;
		return MAX(best, depth < 0 ? -1 : depth + 1);
	}
	if (*pattern == '*') {
		best = deepest_match(pattern + 1, path);
		depth = *path && *path != '/' ? deepest_match(pattern, path + 1) : -1;
		return MAX(best, depth);
	}
	depth = *pattern == *path ? deepest_match(pattern + 1, path + 1) : -1;
	return depth < 0 ? -1 : depth + (*path == '/');
}

static void roll_text(uint64_t *seed, char *text, bool wild)
{
	static const char *const parts[] = {"a", "b", "ab", ".c", "bab.c.a.c", "\xc3\xa9"};

	for (uint32_t depth = 1 + roll(seed, wild ? 3 : 4); depth; depth--) {
		text = stpcpy(text, wild && !roll(seed, 3) ? "/**/" : "/");
		for (uint32_t count = 1 + roll(seed, 2); count; count--)
			text = stpcpy(text, wild && text[-1] != '*' && !roll(seed, 3)
						    ? "*"
						    : parts[roll(seed, ARRAY_SIZE(parts))]);
	}
}

static bool has_clue(const char *pattern, const char *path)
{
	char padded[TEXT_MAX + 16] = {};
	struct pk_clues clues = {};
	bool fits = false;
	size_t len;

	pk_clues_add(&clues, pattern);
	pk_text_copy(padded + 8, TEXT_MAX, path);
	for (const char *name = padded + 8; *name++; name += len) {
		uint64_t head, tail;

		len = strcspn(name, "/");
		memcpy(&head, name, sizeof(head));
		memcpy(&tail, name + len - PK_CLUE_PART, sizeof(tail));
		fits |= pk_clues_fit(&clues, head, tail, len);
	}
	return fits;
}

static void sets_are_those_of_a_plain_reference(void **state __maybe_unused)
{
	uint64_t seed = 15, matches = 0;

	for (int round = 0; round < 150; round++) {
		char in[PATTERNS][TEXT_MAX], out[PATTERNS][TEXT_MAX], path[TEXT_MAX];
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf members = {};

		pk_buf_puts(&members, "'files':{'watch':{'empty':[]");
		for (size_t i = 0; i < PATTERNS; i++) {
			roll_text(&seed, in[i], true);
			roll_text(&seed, out[i], true);
			pk_buf_printf(&members, ",'s%zu':['%s','!%s']", i, in[i], out[i]);
		}
		pk_buf_puts(&members, "}}");
		policy = make_policy(members.data);
		for (int turn = 0; turn < 100; turn++) {
			uint32_t expected = 0;

			roll_text(&seed, path, false);
			for (size_t i = 0; i < PATTERNS; i++) {
				if (deepest_match(in[i], path) < 0)
					continue;
				if (!has_clue(in[i], path))
					fail_msg("%s has no clue of %s", path, in[i]);
				expected |= deepest_match(out[i], path) < 0 ? 2U << i : 0;
			}
			if (pk_files_sets(&policy->files, path) != expected)
				fail_msg("wrong for %s under %s", path, members.data);
			matches += !!expected;
		}
	}
	assert_in_range(matches, 3000, 12000);
}

/* The deeper match, then a whole path, then more letters. 0 if it does not match. */
static size_t strength(const char *entry, const char *path)
{
	size_t letters = 0;

	for (const char *at = entry; *at; at++)
		letters += !strchr("*/", *at);
	if (deepest_match(entry, path) < 0)
		return 0;
	return (size_t)deepest_match(entry, path) << 16 | !strchr(entry, '*') << 15 | letters;
}

static void the_strongest_entry_wins_and_deny_wins_a_tie(void **state __maybe_unused)
{
	uint64_t seed = 16, denied = 0;

	for (int round = 0; round < 150; round++) {
		char entries[2][PATTERNS][TEXT_MAX], path[TEXT_MAX];
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf members = {};

		pk_buf_puts(&members, "'files':{'write':{'allow':['/x'");
		for (size_t denies = 0; denies < 2; denies++) {
			for (size_t i = 0; i < PATTERNS; i++) {
				roll_text(&seed, entries[denies][i], i % 4);
				pk_buf_printf(&members, ",'%s'", entries[denies][i]);
			}
			pk_buf_puts(&members, denies ? "]}}" : "],'deny':['/y'");
		}
		policy = make_policy(members.data);
		for (int turn = 0; turn < 100; turn++) {
			size_t best[2] = {};

			roll_text(&seed, path, false);
			for (size_t denies = 0; denies < 2; denies++)
				for (size_t i = 0; i < PATTERNS; i++)
					best[denies] = MAX(best[denies],
							   strength(entries[denies][i], path));
			if (pk_files_judge(&policy->files, path, PK_OP_OPEN, true) !=
			    (best[1] >= best[0] ? PK_F_DENIED : 0))
				fail_msg("wrong for %s under %s", path, members.data);
			denied += best[1] >= best[0];
		}
	}
	assert_in_range(denied, 3000, 12000);
}

static void entries_mean_what_the_manual_says(void **state __maybe_unused)
{
	static const struct {
		const char *lists, *path;
		bool denied;
	} cases[] = {
		{"'deny':'~/.ssh/**'", "/root/.ssh", true},
		{"'deny':'~/.ssh/**'", "/home/a/.ssh/b/c", true},
		{"'deny':'~/.ssh/**'", "/home/a/b/.ssh", false},
		{"'deny':'.git/hooks/*'", "/a/.git/hooks", false},
		{"'deny':'.git/hooks/*'", "/.git/hooks/a/b", true},
		{"'deny':'/a/**/**/b/'", "/a/b", true},
		{"'deny':'**'", "/a", true},
		{"'deny':'*.pem','allow':'/etc/ssl/**/*.pem'", "/etc/ssl/a.pem", false},
		{"'deny':'*.pem','allow':'/etc/ssl/**/*.pem'", "/z", false},
		{"'deny':'.env*','allow':'.env.example'", "/z", false},
		{"'deny':'*.pem','allow':'/a.pem'", "/z", false},
		{"'deny':'/a','allow':'/a/*.txt'", "/z", false},
		{"'deny':'*.pem','allow':'/work'", "/z", true},
		{"'allow':'*.txt'", "/z", true},
		{"'deny':'*.pem','allow':'*.txt'", "...too/long.txt", true},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf members = {};

		pk_buf_printf(&members, "'files':{'read':{%s}}", cases[i].lists);
		policy = make_policy(members.data);
		if (!pk_files_judge(&policy->files, cases[i].path, PK_OP_OPEN, false) ==
		    cases[i].denied)
			fail_msg("wrong for %s under %s", cases[i].path, cases[i].lists);
	}
}

static void patterns_that_would_explode_are_refused(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = NULL;
	__autobuf struct pk_buf members = {};
	struct pk_error error;

	pk_buf_puts(&members, "'files':{'canaries':['x'");
	for (int i = 0; i < 40; i++)
		pk_buf_printf(&members, ",'a%d/**/b%d'", i, i);
	pk_buf_puts(&members, "]}");
	assert_int_equal(try_policy(members.data, &policy, &error), -EINVAL);
	assert_has(error.text, "too intricate");
}

static void a_condition_wants_only_the_acts_that_it_could_match(void **state __maybe_unused)
{
	static const struct {
		const char *where;
		uint32_t reads, writes, removals;
	} cases[] = {
		{"'program':'cat'", 1, 1, 1},
		{"'denied':true", 0, 0, 0},
		{"'set':'p.*','write':false", 6, 0, 0},
		{"'set':'p.b','operation':'remove'", 0, 0, 2},
		{"'set':{'not':'a'},'write':true", 0, 7, 7},
		{"'any':[{'set':'a','write':false},{'set':'p.c','write':true}]", 1, 4, 4},
		{"'set':'empty'", 0, 0, 0},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf members = {};
		const struct pk_files_wanted *wanted;

		pk_buf_printf(
			&members,
			"'files':{'watch':{'a':'a','p.b':'b','p.c':'c','empty':[]}}," RULE_WHERE,
			cases[i].where);
		policy = make_policy(members.data);
		wanted = &policy->files.wanted;
		if (wanted->reads != cases[i].reads ||
		    wanted->writes[PK_OP_OPEN] != cases[i].writes ||
		    wanted->writes[PK_OP_REMOVE] != cases[i].removals)
			fail_msg("wrong for %s", cases[i].where);
	}
}

static void a_scenario_finds_the_sets_from_the_path(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(
		"'files':{'watch':{'s':['.env','!/srv']}},"
		"'rules':[{'id':'r','on':'file','action':'kill','where':{'set':'s','watched':true}}]");

	rig_play(rig, "{'event':'file','path':'/srv/.env'},{'event':'file','path':'/a/env'}");
	rig_expect(rig, "");
	rig_play(rig, "{'event':'file','path':'/a/.env'}");
	rig_expect(rig, "kill r;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sets_are_those_of_a_plain_reference),
		cmocka_unit_test(the_strongest_entry_wins_and_deny_wins_a_tie),
		cmocka_unit_test(entries_mean_what_the_manual_says),
		cmocka_unit_test(patterns_that_would_explode_are_refused),
		cmocka_unit_test(a_condition_wants_only_the_acts_that_it_could_match),
		cmocka_unit_test(a_scenario_finds_the_sets_from_the_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
