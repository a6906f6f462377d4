#include "run/refusal.h"

#include <fcntl.h>

#include "base/json.h"
#include "base/text.h"
#include "host/landlock.h"
#include "policy/read.h"

#define LIST_BYTES 900 /* of each of the report's two */

static bool is_wanted(const struct pk_policy *policy)
{
	return policy->files.refuse && !policy->observe;
}

/* Root needs none: NULL stands for it. */
static int credentials_of(const struct pk_user *user, struct pk_credentials **result)
{
	struct pk_credentials *credentials;

	if (!user || !user->uid)
		return 0;
	credentials = malloc(sizeof(*credentials) + user->group_count * sizeof(gid_t));
	if (!credentials)
		return -ENOMEM;
	*credentials = (struct pk_credentials){
		.uid = user->uid, .gid = user->gid, .group_count = user->group_count};
	for (size_t i = 0; i < user->group_count; i++)
		credentials->groups[i] = user->groups[i];
	*result = credentials;
	return 0;
}

/* In front, where no cut reaches it. */
static void say_first(struct pk_buf *phrases, const char *phrase)
{
	struct pk_buf all = {.failed = phrases->failed};

	pk_buf_append(&all, phrase, strlen(phrase) + 1);
	pk_buf_append(&all, pk_buf_str(phrases), phrases->len);
	pk_buf_release(phrases);
	*phrases = all;
}

static int make_plan(const struct pk_policy *policy, int root, const struct pk_user *user, int abi,
		     struct pk_grant_plan *plan)
{
	__autofree struct pk_credentials *credentials = NULL;
	int r = credentials_of(user, &credentials)
			?: pk_grants_plan(&policy->files, root, credentials, plan);

	if (r < 0)
		return r;
	if (!plan->refuses) {
		say_first(&plan->left_out, "everything, as the lists give it nothing to refuse");
		pk_buf_reset(&plan->also_refused);
		return plan->left_out.failed ? -ENOMEM : 0;
	}
	if (plan->refuses & PK_ACCESS_WRITE && abi < PK_LANDLOCK_TRUNCATES)
		say_first(&plan->left_out,
			  "emptying a file by truncate() or a read-only open, before Linux 6.2");
	if (abi < PK_LANDLOCK_MOVES)
		say_first(&plan->also_refused,
			  "each rename or link to another directory, before Linux 5.19");
	say_first(&plan->also_refused, "mounts, which stops nested sandboxes such as bubblewrap");
	return plan->left_out.failed || plan->also_refused.failed ? -ENOMEM : 0;
}

static void write_list(const char *key, const char *omitted_key, const struct pk_buf *phrases,
		       struct pk_buf *out)
{
	size_t start = out->len, omitted = 0;

	pk_json_array(out, key);
	pk_phrases_for_each(phrase, phrases) {
		size_t before = out->len;

		pk_json_string(out, NULL, phrase);
		if (out->len - start > LIST_BYTES) {
			pk_buf_truncate(out, before);
			omitted++;
		}
	}
	pk_json_array_end(out);
	if (omitted)
		pk_json_uint(out, omitted_key, omitted);
}

int pk_refusal_prepare(const struct pk_policy *policy, const struct pk_user *caller,
		       const struct pk_user *user, struct pk_refusal *refusal,
		       struct pk_error *error)
{
	__cleanup(pk_credentials_restorep) struct pk_own_credentials *own = NULL;
	__cleanup(pk_grants_release) struct pk_grant_plan plan = {};
	__autofree struct pk_credentials *callers = NULL;
	__autobuf struct pk_buf members = {};
	__autoclose int root = -1;
	struct pk_error cause;
	int abi, r;

	if (!is_wanted(policy))
		return 0;
	abi = pk_landlock_abi(&cause);
	if (abi < 0)
		return pk_fail(error, abi, "the policy %s has files.refuse, but %s", policy->name,
			       cause.text);
	root = open("/", O_PATH | O_CLOEXEC);
	r = root < 0 ? -errno : credentials_of(caller, &callers);
	r = r ?: pk_credentials_assume(callers, &own);
	r = r ?: make_plan(policy, root, callers ? NULL : user, abi, &plan);

	pk_json_int(&members, "abi", abi);
	write_list("left_out", "left_out_omitted", &plan.left_out, &members);
	write_list("also_refused", "also_refused_omitted", &plan.also_refused, &members);
	if (r < 0 || members.failed)
		return pk_fail_errno(error, r ?: -ENOMEM, "cannot find what Landlock is to grant");
	r = plan.refuses ? pk_landlock_build(&plan, root, abi, error) : 0;
	if (r < 0)
		return r;
	refusal->ruleset = plan.refuses ? r : -1;
	pk_text_copy(refusal->members, sizeof(refusal->members), members.data);
	return 0;
}

int pk_refusal_list(struct pk_policy *policy)
{
	const struct pk_node *node = pk_node_get(pk_node_get(policy->document, "files"), "refuse");
	__cleanup(pk_grants_release) struct pk_grant_plan plan = {};
	__cleanup(pk_user_release) struct pk_user user = {};
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	struct pk_error error;
	struct pk_doc_reader reader = {.arena = &policy->arena, .error = &error, .policy = policy};
	int abi, r;

	if (!is_wanted(policy))
		return policy->files.refuse
			       ? pk_read_warn(&reader, node, "\"refuse\" is ignored under observe")
			       : 0;
	abi = pk_landlock_abi(&error);
	if (abi < 0)
		return pk_read_warn(&reader, node, "no command would start here, as %s",
				    error.text);
	r = pk_read_warn(&reader, node,
			 "Landlock (ABI %d here) refuses under 'run' and 'exec', and not in "
			 "containers or --watch directories",
			 abi);
	if (r == 0 && policy->phases.count)
		r = pk_read_warn(&reader, node,
				 "Landlock holds a process to the lists under which its call "
				 "began, even if a later phase allows more");
	if (r == 0 && geteuid() == 0)
		r = pk_user_find(NULL, &user, &error);
	r = r ?: make_plan(policy, root, &user, abi, &plan);
	pk_phrases_for_each(phrase, &plan.also_refused)
		r = r ?: pk_read_warn(&reader, node, "Landlock also refuses %s", phrase);
	pk_phrases_for_each(phrase, &plan.left_out)
		r = r ?: pk_read_warn(&reader, node, "Landlock leaves out %s", phrase);
	return r;
}
