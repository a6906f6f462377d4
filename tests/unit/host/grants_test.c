/* From lists of files to Landlock's grants, over a real tree, for a user who owns part of it. */
#include "engine/rig.h"
#include "scratch.h"

#include <stdio.h>

#include "base/fs.h"
#include "host/grants.h"

#define USER 61000

struct tree {
	char path[32];
	int root;
};

/* A final slash makes a directory. The user owns those that begin with "+". */
static const char *const contents[] = {
	"etc/",		 "etc/hosts",	 "etc/shadow",	  "home/",	     "+home/a/",
	"+home/a/.ssh/", "+home/a/job/", "+home/a/notes", "+home/a/.cache/", "usr/",
	"usr/lib/",	 "usr/lib64/",	 "+work/",	  "+work/hooks/",
};

static int make_tree(void **state)
{
	struct tree *tree = *state = calloc(1, sizeof(*tree));

	umask(022);
	pk_text_copy(tree->path, sizeof(tree->path), "/tmp/picket-unit-XXXXXX");
	tree->root = open(mkdtemp(tree->path), O_PATH | O_CLOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(contents); i++) {
		const char *path = contents[i] + (*contents[i] == '+');

		if ((path[strlen(path) - 1] == '/'
			     ? mkdirat(tree->root, path, 0755)
			     : mknodat(tree->root, path, S_IFREG | 0644, 0)) ||
		    (path != contents[i] && fchownat(tree->root, path, USER, USER, 0)))
			return -1;
	}
	return chmod(tree->path, 0755) || symlinkat("/etc", tree->root, "link");
}

static int remove_tree(void **state)
{
	__autofree struct tree *tree = *state;

	close(tree->root);
	return scratch_remove(tree->path);
}

static int by_path(const void *left, const void *right)
{
	const struct pk_file_grant *a = left, *b = right;

	return (int)a->access - (int)b->access ?: strcmp(a->path, b->path);
}

static void plan_for(const struct tree *tree, const char *files, struct pk_grant_plan *plan)
{
	__autobuf struct pk_buf members = {};
	__policy struct pk_policy *policy = NULL;

	pk_buf_printf(&members, "'files':{%s}", files);
	policy = make_policy(pk_buf_str(&members));
	assert_int_equal(pk_grants_plan(&policy->files, tree->root,
					&(struct pk_credentials){.uid = USER, .gid = USER}, plan),
			 0);
}

static bool has_phrase(const struct pk_buf *phrases, const char *wanted)
{
	pk_phrases_for_each(phrase, phrases)
		if (strstr(phrase, wanted))
			return true;
	return !*wanted && !phrases->len;
}

/* `grants` has "r", "w" or, for listing alone, "l" before each path. "" is no phrase at all. */
static void expect(void **state, const char *files, const char *grants, const char *left_out,
		   const char *also_refused)
{
	__cleanup(pk_grants_release) struct pk_grant_plan plan = {};
	__autobuf struct pk_buf text = {};

	plan_for(*state, files, &plan);
	if (plan.count)
		qsort(plan.grants, plan.count, sizeof(*plan.grants), by_path);
	for (const struct pk_file_grant *grant = plan.grants; grant < plan.grants + plan.count;
	     grant++)
		if (plan.refuses & grant->access)
			pk_buf_printf(&text, "%s%c%s", text.len ? " " : "",
				      grant->extent == PK_GRANT_LISTING ? 'l'
				      : grant->access == PK_ACCESS_READ ? 'r'
									: 'w',
				      *grant->path ? grant->path : "/");
	assert_string_equal(pk_buf_str(&text), grants);
	if (*left_out ? !has_phrase(&plan.left_out, left_out) : plan.left_out.len)
		fail_msg("%s leaves out: %s", files, pk_buf_str(&plan.left_out));
	if (also_refused && !has_phrase(&plan.also_refused, also_refused))
		fail_msg("%s also refuses: %s", files, pk_buf_str(&plan.also_refused));
}

static void what_exists_is_granted_as_it_is(void **state)
{
	expect(state, "'write':{'allow':['/work','/etc/hosts']}", "w/etc/hosts w/work", "", NULL);
	expect(state, "'write':{'allow':['/home/a/job']}", "w/home/a/job", "",
	       "removing or replacing /home/a/job itself");
	expect(state, "'read':{'allow':['/usr','/usr/lib']}", "r/usr", "", NULL);
	expect(state, "'canaries':['/etc/shadow']", "", "", NULL);
}

static void a_link_grants_nothing_but_where_it_was_found_to_lead(void **state)
{
	expect(state, "'write':{'allow':['/link','/link/hosts']}", "", "", NULL);
	expect(state, "'write':{'allow':['/link']}},'resolved':{'paths':[['/link','/work']]",
	       "w/work", "", NULL);
}

static void what_the_user_could_make_opens_its_directory(void **state)
{
	expect(state, "'write':{'allow':['/home/a/new/er']}", "w/home/a",
	       "writes anywhere in /home/a, as /home/a/new/er is yet to be made", NULL);
	expect(state, "'write':{'allow':['/home/a/notes*']}", "w/home/a", "anywhere in /home/a",
	       NULL);
	expect(state, "'write':{'allow':['/work/*']}", "w/work", "", NULL);
}

static void what_the_user_could_not_make_opens_nothing(void **state)
{
	expect(state, "'write':{'allow':['/new','/work']}", "w/work", "",
	       "writes of /new, if others make it");
	expect(state, "'read':{'allow':['/usr/lib*']}", "r/usr/lib r/usr/lib64", "",
	       "others add to /usr");
	expect(state, "'read':{'allow':['/home/a/new']},'write':{'allow':['/work']}", "w/work", "",
	       "reads of /home/a/new");
}

static void a_denied_path_is_cut_out_where_the_user_can_add_no_name(void **state)
{
	expect(state, "'write':{'deny':['/home']}", "w/etc w/usr w/work", "", "others add to /,");
	expect(state, "'read':{'deny':['/etc/sh*']}", "l/ l/etc r/etc/hosts r/home r/usr r/work",
	       "listing", "others add to /etc");
	expect(state, "'read':{'deny':['/home'],'allow':['/home/a/job']}",
	       "l/ r/etc r/home/a/job r/usr r/work", "listing", NULL);
}

static void a_denied_path_is_left_out_where_the_user_can_add_one(void **state)
{
	expect(state, "'write':{'allow':['/work'],'deny':['/work/hooks']}", "w/work",
	       "writes of /work/hooks, as it lies in /work", NULL);
	expect(state, "'read':{'deny':['/home/a/.ssh']}", "l/ r/etc l/home r/home/a r/usr r/work",
	       "reads of /home/a/.ssh, as it lies in /home/a", NULL);
}

static void a_write_list_lets_more_reads_be_refused(void **state)
{
	expect(state, "'read':{'deny':['/home/a/.ssh']},'write':{'allow':['/work']}",
	       "l/ r/etc l/home l/home/a r/home/a/.cache r/home/a/job r/home/a/notes r/usr r/work "
	       "w/work",
	       "listing", NULL);
}

static void a_directory_that_its_owner_has_closed_can_be_opened_again(void **state)
{
	const struct tree *tree = *state;

	assert_int_equal(fchmodat(tree->root, "work", 0555, 0), 0);
	expect(state, "'write':{'allow':['/work/new']}", "w/work", "anywhere in /work", NULL);
	assert_int_equal(fchmodat(tree->root, "work", 0755, 0), 0);
}

static void a_pattern_is_followed_as_far_as_the_user_cannot_add_to_it(void **state)
{
	expect(state, "'write':{'allow':['~/.cache']}", "w/home/a/.cache", "",
	       "others add to /home");
	expect(state, "'write':{'allow':['/home/*/*/log']}", "w/home/a", "anywhere in /home/a",
	       NULL);
	expect(state, "'write':{'allow':['/usr/**/*.log']}", "w/usr", "anywhere in /usr", NULL);
	expect(state, "'write':{'allow':['*.log']}", "", "anywhere in /,", NULL);
}

static void a_denied_pattern_is_cut_out_unless_it_spans_directories(void **state)
{
	expect(state, "'read':{'deny':['~/.ssh']},'write':{'allow':['/work']}",
	       "l/ r/etc l/home l/home/a r/home/a/.cache r/home/a/job r/home/a/notes r/usr r/work "
	       "w/work",
	       "listing", NULL);
	expect(state, "'write':{'allow':['/work'],'deny':['*.pem']}", "w/work",
	       "writes of *.pem within what is allowed", NULL);
	expect(state, "'write':{'allow':['/work'],'deny':['/usr/**/*.pem']}", "w/work", "", NULL);
}

static void roll_entry(uint64_t *seed, struct pk_buf *out)
{
	const char *path = contents[roll(seed, ARRAY_SIZE(contents))];
	static const char *const patterns[] = {"~/.ssh",       "~/n*s",	   "/*/lib",
					       "/home/**/job", "/*/*/new", "hosts"};

	if (roll(seed, 4) == 0)
		return pk_buf_printf(out, "'%s'", patterns[roll(seed, ARRAY_SIZE(patterns))]);
	pk_buf_printf(out, "'/%s%s'", path + (*path == '+'),
		      (const char *[]){"", "", "", "*", "new"}[roll(seed, 5)]);
}

static bool is_granted(const struct pk_grant_plan *plan, const char *path, uint32_t access,
		       bool is_directory)
{
	for (size_t i = 0; i < plan->count; i++)
		if (plan->grants[i].access == access &&
		    pk_path_covers(plan->grants[i].path, path) &&
		    (is_directory || plan->grants[i].extent != PK_GRANT_LISTING))
			return true;
	return !(plan->refuses & access);
}

/* Of each file there is, and of each that the user could add. */
static void check_plan(const struct pk_files *files, const struct pk_grant_plan *plan,
		       const char *lists, const char *content, const char *added)
{
	const char *name = content + (*content == '+');
	bool is_directory = name[strlen(name) - 1] == '/';
	char path[64];

	snprintf(path, sizeof(path), "/%.*s%s", (int)strlen(name) - is_directory, name, added);
	if (*added &&
	    (!is_directory || name == content || pk_files_judge(files, path, PK_OP_CREATE, true)))
		return;
	for (uint32_t access = PK_ACCESS_READ; access <= PK_ACCESS_WRITE; access <<= 1) {
		bool denied = pk_files_judge(files, path, PK_OP_OPEN, access == PK_ACCESS_WRITE);
		bool granted = is_granted(plan, path, access, is_directory && !*added);

		/* No directory is opened to be written. */
		if (is_directory && !*added && access == PK_ACCESS_WRITE)
			continue;
		if (!denied && !granted)
			fail_msg("%s refuses access %u to %s", lists, access, path);
		if (denied && granted && !is_directory && !plan->left_out.len)
			fail_msg("%s grants access %u to %s in silence", lists, access, path);
	}
}

static void nothing_allowed_is_refused_and_nothing_is_left_out_in_silence(void **state)
{
	static const char *const frame[] = {"'read':{'allow':[",     ",", "],'deny':[",
					    "]},'write':{'allow':[", ",", "],'deny':["};

	for (uint64_t round = 1; round <= 2000; round++) {
		__cleanup(pk_grants_release) struct pk_grant_plan plan = {};
		__policy struct pk_policy *policy = NULL;
		__autobuf struct pk_buf members = {};
		__autobuf struct pk_buf lists = {};
		uint64_t seed = round;

		for (size_t i = 0; i < ARRAY_SIZE(frame); i++) {
			pk_buf_puts(&lists, frame[i]);
			if (i % 3 == 0 && roll(&seed, 3) == 0)
				pk_buf_puts(&lists, "'/'");
			else
				roll_entry(&seed, &lists);
		}
		pk_buf_puts(&lists, "]}");
		plan_for(*state, lists.data, &plan);
		pk_buf_printf(&members, "'files':{%s}", lists.data);
		policy = make_policy(members.data);
		for (size_t i = 0; i < ARRAY_SIZE(contents); i++) {
			check_plan(&policy->files, &plan, lists.data, contents[i], "");
			check_plan(&policy->files, &plan, lists.data, contents[i], "/new");
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_exists_is_granted_as_it_is),
		cmocka_unit_test(a_link_grants_nothing_but_where_it_was_found_to_lead),
		cmocka_unit_test(what_the_user_could_make_opens_its_directory),
		cmocka_unit_test(what_the_user_could_not_make_opens_nothing),
		cmocka_unit_test(a_denied_path_is_cut_out_where_the_user_can_add_no_name),
		cmocka_unit_test(a_denied_path_is_left_out_where_the_user_can_add_one),
		cmocka_unit_test(a_write_list_lets_more_reads_be_refused),
		cmocka_unit_test(a_directory_that_its_owner_has_closed_can_be_opened_again),
		cmocka_unit_test(a_pattern_is_followed_as_far_as_the_user_cannot_add_to_it),
		cmocka_unit_test(a_denied_pattern_is_cut_out_unless_it_spans_directories),
		cmocka_unit_test(nothing_allowed_is_refused_and_nothing_is_left_out_in_silence),
	};

	return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
