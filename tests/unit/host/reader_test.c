/* What a policy's names lead to for a user who is not root. */
#include "engine/rig.h"
#include "scratch.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "host/resolve.h"
#include "sensor/identities.h"

#define USER 61000
#define GROUP 61001 /* alone may enter /closed */

struct tree {
	char path[32];
	int root;
	struct pk_credentials *stranger;
	struct pk_credentials *member;
};

static struct pk_credentials *user_in(gid_t group)
{
	struct pk_credentials *user = calloc(1, sizeof(*user) + sizeof(gid_t));

	*user = (struct pk_credentials){.uid = USER, .gid = USER, .group_count = 1};
	user->groups[0] = group;
	return user;
}

static void put_file(const struct tree *tree, const char *path, mode_t mode, const char *text)
{
	__autoclose int fd = openat(tree->root, path, O_WRONLY | O_CREAT | O_CLOEXEC, mode);

	assert_int_equal(pk_fs_write_all(fd, text, strlen(text)), 0);
}

static int make_tree(void **state)
{
	struct tree *tree = *state = calloc(1, sizeof(*tree));

	umask(0);
	pk_text_copy(tree->path, sizeof(tree->path), "/tmp/picket-unit-XXXXXX");
	tree->root = open(mkdtemp(tree->path), O_PATH | O_CLOEXEC);
	tree->stranger = user_in(USER);
	tree->member = user_in(GROUP);
	if (chmod(tree->path, 0755) || mkdirat(tree->root, "closed", 0750) ||
	    mkdirat(tree->root, "etc", 0755) || fchownat(tree->root, "closed", 0, GROUP, 0) ||
	    symlinkat("/hidden-target", tree->root, "closed/link") ||
	    symlinkat("/open-target", tree->root, "link"))
		return -1;
	put_file(tree, "closed/key", 0644, "");
	put_file(tree, "key", 0600, "");
	put_file(tree, "etc/hosts", 0640, "192.0.2.77 a.example\n");
	return 0;
}

static int remove_tree(void **state)
{
	__autofree struct tree *tree = *state;

	close(tree->root);
	free(tree->stranger);
	free(tree->member);
	return scratch_remove(tree->path);
}

static struct pk_policy *policy_of(const struct pk_credentials *reader, const char *members)
{
	__policy struct pk_policy *written = make_policy(members);
	struct pk_policy *policy;
	struct pk_error error;

	assert_int_equal(pk_policy_parse_with("p", written->json, strlen(written->json),
					      &(struct pk_policy_options){.reader = reader},
					      &policy, &error),
			 0);
	return policy;
}

static const char *resolve(const struct tree *tree, const struct pk_credentials *reader,
			   struct pk_buf *json)
{
	__policy struct pk_policy *policy = policy_of(
		reader,
		"'network':{'allow':'a.example'},'files':{'canaries':['/closed/link','/link']}");
	struct pk_resolution how = {.root = tree->root, .believed_until = UINT64_MAX};

	pk_buf_reset(json);
	assert_int_equal(pk_resolve(policy, &how, json), 0);
	return json->data;
}

static void a_link_in_a_closed_directory_is_not_followed(void **state)
{
	const struct tree *tree = *state;
	__autobuf struct pk_buf json = {};

	assert_has(resolve(tree, tree->stranger, &json), "/open-target");
	assert_false(has_text(json.data, "hidden-target"));
	assert_has(resolve(tree, tree->member, &json), "/hidden-target");
	/* Root's group may read it, and is not the user's. */
	assert_false(has_text(json.data, "192.0.2.77"));
	assert_has(resolve(tree, NULL, &json), "/hidden-target");
	assert_has(json.data, "192.0.2.77");
}

static int count_file(void *count, int fd __maybe_unused, struct pk_file_id *file)
{
	*file = (struct pk_file_id){.inode = ++*(uint64_t *)count};
	return 0;
}

static uint64_t files_found(const struct tree *tree, const struct pk_credentials *reader)
{
	__policy struct pk_policy *policy =
		policy_of(reader, "'extends':null,'files':{'canaries':['/closed/key','/key']}");
	__autobuf struct pk_buf identities = {};
	uint64_t count = 0;

	assert_int_equal(pk_identities_resolve(&policy->files, tree->root, &(struct pk_buf){},
					       &identities, count_file, &count),
			 0);
	return count;
}

static void a_file_in_a_closed_directory_is_not_identified(void **state)
{
	const struct tree *tree = *state;

	assert_int_equal(files_found(tree, tree->stranger), 1);
	assert_int_equal(files_found(tree, tree->member), 2);
	assert_int_equal(files_found(tree, NULL), 2);
}

static bool reads_key(const struct tree *tree)
{
	__autoclose int fd = openat(tree->root, "key", O_RDONLY | O_CLOEXEC);

	return fd >= 0;
}

struct bystander {
	const struct tree *tree;
	pthread_barrier_t turn;
	bool reads_key;
};

static void *stand_by(void *context)
{
	struct bystander *bystander = context;

	pthread_barrier_wait(&bystander->turn);
	bystander->reads_key = reads_key(bystander->tree);
	return NULL;
}

static void read_own_ids(struct pk_buf *ids)
{
	__autobuf struct pk_buf status = {};
	char *rest;

	assert_int_equal(pk_fs_read(AT_FDCWD, "/proc/thread-self/status", 1 << 16, &status), 0);
	rest = status.data;
	for (char *line; (line = strsep(&rest, "\n"));)
		if (pk_text_after(line, "Uid") || pk_text_after(line, "G") ||
		    pk_text_after(line, "Cap"))
			pk_buf_puts(ids, line);
}

static void only_one_thread_changes_and_it_changes_back(void **state)
{
	struct bystander bystander = {.tree = *state};
	struct pk_own_credentials *own = NULL;
	__autobuf struct pk_buf before = {};
	__autobuf struct pk_buf after = {};
	pthread_t thread;
	int signals[2];
	bool as_user;

	read_own_ids(&before);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pthread_barrier_init(&bystander.turn, NULL, 2);
	assert_int_equal(pthread_create(&thread, NULL, stand_by, &bystander), 0);
	assert_int_equal(pk_credentials_assume(bystander.tree->member, &own), 0);
	as_user = reads_key(bystander.tree);
	prctl(PR_GET_PDEATHSIG, &signals[0]);
	pthread_barrier_wait(&bystander.turn);
	pthread_join(thread, NULL);
	pk_credentials_restore(own);
	prctl(PR_GET_PDEATHSIG, &signals[1]);
	read_own_ids(&after);

	assert_false(as_user);
	assert_true(bystander.reads_key);
	assert_string_equal(after.data, before.data);
	assert_true(signals[0] == SIGKILL && signals[1] == SIGKILL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_link_in_a_closed_directory_is_not_followed),
		cmocka_unit_test(a_file_in_a_closed_directory_is_not_identified),
		cmocka_unit_test(only_one_thread_changes_and_it_changes_back),
	};

	if (geteuid() != 0) {
		fputs("skipped: only root can read as another user\n", stderr);
		return 0;
	}
	return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
