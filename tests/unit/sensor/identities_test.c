#include "engine/rig.h"
#include "scratch.h"

#include <stdio.h>

#include "base/fs.h"
#include "sensor/identities.h"

/* A root directory, and what has been learnt of it. */
struct tree {
	char path[32];
	int root;
	struct pk_buf known;
};

static int make_tree(void **state)
{
	struct tree *tree = *state = calloc(1, sizeof(*tree));

	pk_text_copy(tree->path, sizeof(tree->path), "/tmp/picket-unit-XXXXXX");
	tree->root = open(mkdtemp(tree->path), O_PATH | O_CLOEXEC);
	return tree->root < 0;
}

static int remove_tree(void **state)
{
	__autofree struct tree *tree = *state;

	close(tree->root);
	pk_buf_release(&tree->known);
	return scratch_remove(tree->path);
}

/* Both return the inode. */
static uint64_t inode_of(const struct tree *tree, const char *path)
{
	struct stat info;

	assert_int_equal(fstatat(tree->root, path, &info, 0), 0);
	return info.st_ino;
}

static uint64_t make(const struct tree *tree, const char *path, mode_t type)
{
	assert_int_equal(type == S_IFDIR ? mkdirat(tree->root, path, 0700)
					 : mknodat(tree->root, path, type | 0600, 0),
			 0);
	return inode_of(tree, path);
}

static int identify(void *context __maybe_unused, int fd, struct pk_file_id *file)
{
	struct stat info;

	if (fstat(fd, &info) < 0)
		return -errno;
	*file = (struct pk_file_id){.inode = info.st_ino};
	return 0;
}

static struct pk_policy *policy_with(const char *files)
{
	__autobuf struct pk_buf members = {};

	pk_buf_printf(&members, "'files':{%s}", files);
	return make_policy(members.data);
}

static int resolve_from(struct tree *tree, int root, const char *files)
{
	__policy struct pk_policy *policy = policy_with(files);
	__autobuf struct pk_buf known = PK_TAKE(tree->known, (struct pk_buf){});

	return pk_identities_resolve(&policy->files, root, &known, &tree->known, identify, NULL);
}

static int resolve(struct tree *tree, const char *files)
{
	return resolve_from(tree, tree->root, files);
}

struct question {
	uint64_t inode;
	char answer[PK_FILE_PATH_MAX + 1];
};

static int note(void *context, const struct pk_file_entry *entry, const struct pk_file_id *file,
		bool linked __maybe_unused)
{
	struct question *question = context;

	if (file->inode == question->inode)
		pk_text_copy(question->answer, sizeof(question->answer), entry->path);
	return 0;
}

/* The entry whose mark the inode ends up with, or "". */
static struct question ask(const struct tree *tree, const char *files, uint64_t inode)
{
	__policy struct pk_policy *policy = policy_with(files);
	struct question question = {inode, ""};

	assert_int_equal(pk_identities_for_each(&tree->known, &policy->files, note, &question), 0);
	return question;
}

#define assert_marked(tree, files, inode, entry) \
	assert_string_equal(ask(tree, files, inode).answer, entry)

static void an_entry_keeps_the_file_that_it_first_led_to(void **state)
{
	const char *first = "'canaries':['/key','/absent']";
	const char *second = "'canaries':['/added','/key','/absent']";
	struct tree *tree = *state;
	uint64_t key = make(tree, "key", S_IFREG), decoy, late, added;

	assert_int_equal(resolve(tree, first), 0);
	assert_int_equal(renameat(tree->root, "key", tree->root, "moved"), 0);
	decoy = make(tree, "key", S_IFREG);
	late = make(tree, "absent", S_IFREG);
	added = make(tree, "added", S_IFREG);

	assert_int_equal(resolve(tree, "'canaries':'/other'"), 0);
	assert_marked(tree, "'canaries':'/other'", key, "");
	assert_int_equal(resolve_from(tree, -1, second), 0);
	assert_marked(tree, second, key, "/key");
	assert_marked(tree, second, added, "");

	assert_int_equal(resolve(tree, second), 0);
	assert_marked(tree, second, key, "/key");
	assert_marked(tree, second, added, "/added");
	assert_marked(tree, second, decoy, "");
	assert_marked(tree, second, late, "");
}

static void only_a_link_out_of_a_guarded_directory_is_followed(void **state)
{
	const char *files = "'read':{'deny':'/d','allow':'/entry'}";
	struct tree *tree = *state;
	uint64_t key = make(tree, "key", S_IFREG), other = make(tree, "other", S_IFREG), program;

	make(tree, "d", S_IFDIR);
	make(tree, "usr", S_IFDIR);
	program = make(tree, "usr/python", S_IFREG);
	assert_int_equal(symlinkat("/../key", tree->root, "d/key"), 0);
	assert_int_equal(symlinkat("/usr/python", tree->root, "d/python"), 0);
	assert_int_equal(symlinkat("other", tree->root, "entry"), 0);
	assert_int_equal(resolve(tree, files), 0);
	assert_marked(tree, files, key, "/d");
	assert_marked(tree, files, program, "");
	assert_marked(tree, files, other, "");
}

static void a_hard_link_is_known_by_where_it_was_found(void **state)
{
	const char *denied = "'read':{'deny':'/d'}";
	const char *excepted = "'read':{'deny':'/d','allow':'/d/e'}";
	struct tree *tree = *state;
	uint64_t linked, plain;

	make(tree, "d", S_IFDIR);
	make(tree, "d/e", S_IFDIR);
	linked = make(tree, "d/e/linked", S_IFREG);
	plain = make(tree, "d/e/plain", S_IFREG);
	assert_int_equal(linkat(tree->root, "d/e/linked", tree->root, "outside", 0), 0);

	assert_int_equal(resolve(tree, "'read':{'allow':'/d'}"), 0);
	assert_marked(tree, denied, linked, "");
	assert_int_equal(resolve(tree, denied), 0);
	assert_marked(tree, denied, linked, "/d");
	assert_marked(tree, denied, plain, "");
	assert_marked(tree, excepted, linked, "");
}

static void a_directory_that_was_replaced_is_not_searched(void **state)
{
	const char *denied = "'read':{'deny':'/d'}";
	struct tree *tree = *state;
	uint64_t first = make(tree, "d", S_IFDIR), planted;

	assert_int_equal(resolve(tree, "'read':{'allow':'/d'}"), 0);
	assert_int_equal(renameat(tree->root, "d", tree->root, "moved"), 0);
	make(tree, "d", S_IFDIR);
	planted = make(tree, "d/linked", S_IFREG);
	assert_int_equal(linkat(tree->root, "d/linked", tree->root, "outside", 0), 0);

	assert_int_equal(resolve(tree, denied), -ESTALE);
	assert_marked(tree, denied, first, "/d");
	assert_marked(tree, denied, planted, "");
}

static void a_search_that_is_cut_short_says_so_and_keeps_the_rest(void **state)
{
	const char *files = "'canaries':['/d','/key']";
	struct tree *tree = *state;
	uint64_t key = make(tree, "key", S_IFREG);
	char path[64] = "d";

	for (int level = 0; level <= 17; level++) {
		assert_int_equal(resolve(tree, files), 0);
		pk_buf_reset(&tree->known);
		make(tree, path, S_IFDIR);
		memcpy(path + strlen(path), "/d", 3);
	}
	make(tree, path, S_IFDIR);
	assert_int_equal(resolve(tree, files), -E2BIG);
	assert_marked(tree, files, key, "/key");

	make(tree, "wide", S_IFDIR);
	for (int i = 1; i <= 4097; i++) {
		snprintf(path, sizeof(path), "wide/%d", i);
		assert_int_equal(linkat(tree->root, "key", tree->root, path, 0), 0);
		pk_buf_reset(&tree->known);
		if (i >= 4096)
			assert_int_equal(resolve(tree, "'canaries':'/wide'"),
					 i > 4096 ? -E2BIG : 0);
	}
	assert_marked(tree, "'canaries':'/wide'", key, "/wide");
}

static void any_damage_is_noticed(void **state)
{
	__policy struct pk_policy *policy = policy_with("'canaries':'/key'");
	struct tree *tree = *state;

	make(tree, "key", S_IFREG);
	assert_int_equal(resolve(tree, "'canaries':'/key'"), 0);
	for (size_t at = 0; at < tree->known.len; at++) {
		struct pk_buf cut = {.data = tree->known.data, .len = at};
		__autobuf struct pk_buf out = {};

		assert_int_equal(pk_identities_for_each(&cut, &policy->files, note, NULL),
				 at ? -EBADMSG : 0);
		tree->known.data[at] ^= 1;
		assert_int_equal(pk_identities_resolve(&policy->files, tree->root, &tree->known,
						       &out, identify, NULL),
				 -EBADMSG);
		assert_int_equal(out.len, 0);
		tree->known.data[at] ^= 1;
	}
}

#define IN_A_TREE(test) cmocka_unit_test_setup_teardown(test, make_tree, remove_tree)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_A_TREE(an_entry_keeps_the_file_that_it_first_led_to),
		IN_A_TREE(only_a_link_out_of_a_guarded_directory_is_followed),
		IN_A_TREE(a_hard_link_is_known_by_where_it_was_found),
		IN_A_TREE(a_directory_that_was_replaced_is_not_searched),
		IN_A_TREE(a_search_that_is_cut_short_says_so_and_keeps_the_rest),
		IN_A_TREE(any_damage_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
