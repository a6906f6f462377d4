#include "daemon/requested_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/credentials.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/resolve.h"
#include "sandbox/call_cgroup.h"

#define VERSION 1
#define FILE_MAX (16 << 20)
#define NAME_SIZE 48

uint64_t pk_terms_cgroup_id(const cJSON *terms)
{
	return strtoull(pk_get_text(terms, "cgroup_id"), NULL, 10);
}

bool pk_terms_set(cJSON *terms, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(terms, key);
	if (cJSON_AddItemToObject(terms, key, value))
		return true;
	cJSON_Delete(value);
	return false;
}

bool pk_terms_copy(cJSON *terms, const char *key, const cJSON *value)
{
	return !value || pk_terms_set(terms, key, cJSON_Duplicate(value, true));
}

bool pk_terms_set_text(cJSON *terms, const char *key, const char *text)
{
	return !text || pk_terms_set(terms, key, cJSON_CreateString(text));
}

static struct pk_credentials *credentials_of(const cJSON *terms)
{
	const cJSON *groups = pk_get(terms, "groups"), *group;
	struct pk_credentials *owner = calloc(
		1, sizeof(*owner) + (size_t)cJSON_GetArraySize(groups) * sizeof(owner->groups[0]));

	if (!owner)
		return NULL;
	owner->uid = (uid_t)pk_get_count(terms, "owner");
	owner->gid = (gid_t)pk_get_count(terms, "gid");
	cJSON_ArrayForEach(group, groups)
		owner->groups[owner->group_count++] = (gid_t)pk_get_count(group, "");
	return owner;
}

struct compilation {
	struct pk_job job;
	const char *name, *text;
	struct pk_policy_options options;
	struct pk_policy *policy;
	struct pk_error *error;
	int result;
};

static void compile(struct pk_job *job)
{
	struct compilation *it = (struct compilation *)job;

	it->result = it->text ? pk_policy_parse_with(it->name, it->text, strlen(it->text),
						     &it->options, &it->policy, it->error)
			      : pk_policy_load(it->name, &it->options, &it->policy, it->error);
	it->result = it->result ?: pk_resolve_here(&it->policy, NULL, NULL, it->error);
}

int pk_terms_bind(const struct pk_daemon *daemon, cJSON *terms, const char *text, const char *phase,
		  struct pk_binding *binding, struct pk_error *error)
{
	const cJSON *allow = pk_get(terms, "allow"), *entry;
	__autofree struct pk_credentials *owner = credentials_of(terms);
	__autofree const char **allowed =
		calloc((size_t)cJSON_GetArraySize(allow) + 1, sizeof(*allowed));
	struct compilation it = {.name = pk_get_text(terms, "policy_name"),
				 .text = text,
				 .options = {.dir = pk_get_text_or_null(terms, "policy_dir"),
					     .allow.items = allowed,
					     .phase = phase,
					     .is_recorded = cJSON_IsTrue(pk_get(terms, "record"))},
				 .error = error};
	int r;

	if (!owner || !allowed)
		return pk_fail(error, -ENOMEM, "out of memory");
	it.options.reader = owner->uid ? owner : NULL;
	cJSON_ArrayForEach(entry, allow)
		allowed[it.options.allow.count++] = pk_get_text(entry, "");
	r = pk_workers_call_apart(compile, &it.job, -1);
	binding->policy = it.policy;
	if (r < 0)
		return pk_fail_errno(error, r, "cannot start a process");
	if (it.result < 0)
		return it.result == -ENOMEM ? it.result : -EINVAL;
	if (!pk_terms_set(terms, "policy_name", cJSON_CreateString(it.policy->name)))
		return pk_fail(error, -ENOMEM, "out of memory");
	return pk_binding_install(binding, daemon->env, error);
}

static const char *name_of(const cJSON *terms, const char *suffix, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "%" PRIu64 "%s", pk_terms_cgroup_id(terms), suffix);
	return name;
}

/* It need not reach the disk, as no cgroup outlives the page cache. */
int pk_terms_write(const struct pk_daemon *daemon, const cJSON *terms,
		   const struct pk_policy *policy, struct pk_error *error)
{
	__autofree char *members = cJSON_PrintUnformatted(terms);
	char name[NAME_SIZE], draft[NAME_SIZE];
	__autobuf struct pk_buf text = {};
	int dir = daemon->requested_dir;
	int r;

	pk_buf_printf(&text, "{\"version\":%d,\"boot\":\"%" PRIx64 "\",\"terms\":%s", VERSION,
		      daemon->env->boot[0], members ?: "");
	pk_json_string(&text, "policy", pk_policy_as_written(policy)->json);
	pk_buf_puts(&text, "}\n");
	r = members && !text.failed ? pk_fs_replace(dir, name_of(terms, "", name),
						    name_of(terms, ".new", draft), &text)
				    : -ENOMEM;
	return r < 0 ? pk_fail_errno(error, r, "cannot save the sandbox in the state directory")
		     : 0;
}

static int read_object(int dir, const char *path, cJSON **json, struct pk_error *error)
{
	__autobuf struct pk_buf text = {};
	int r = pk_fs_read(dir, path, FILE_MAX, &text);

	if (r < 0)
		return pk_fail_errno(error, -EIO, "cannot read %s", path);
	*json = cJSON_Parse(pk_buf_str(&text));
	return cJSON_IsObject(*json) ? 0 : pk_fail(error, -EBADMSG, "its file is damaged");
}

int pk_terms_read(const struct pk_daemon *daemon, const char *name, cJSON **terms,
		  struct pk_binding *binding, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *file = NULL;
	int r = read_object(daemon->requested_dir, name, &file, error);

	if (r < 0)
		return r;
	if (pk_get_count(file, "version") != VERSION)
		return pk_fail(error, -EPROTONOSUPPORT, "its file is of a later version");
	*terms = cJSON_DetachItemFromObjectCaseSensitive(file, "terms");
	if (strtoull(pk_get_text(file, "boot"), NULL, 16) != daemon->env->boot[0])
		return -ESTALE;
	if (!*pk_get_text(*terms, "name"))
		return pk_fail(error, -EBADMSG, "its file is damaged");
	return pk_terms_bind(daemon, *terms, pk_get_text(file, "policy"), NULL, binding, error);
}

/* Those that its calls have left in a cgroup that was adopted. */
static void remove_call_cgroups(const cJSON *terms)
{
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, pk_get_text(terms, "directory"));

	if (cgroup >= 0 && pk_cgroup_id(cgroup) == pk_terms_cgroup_id(terms))
		pk_cgroup_sweep(cgroup, PK_CALL_CGROUP_PREFIX);
}

void pk_terms_remove(const struct pk_daemon *daemon, const cJSON *terms)
{
	const char *home = pk_get_text(terms, "home");
	__autoclose int cgroup = pk_cgroup_open(AT_FDCWD, home);
	char name[NAME_SIZE];

	unlinkat(daemon->requested_dir, name_of(terms, "", name), 0);
	unlinkat(daemon->requested_dir, name_of(terms, PK_SPOOL_SUFFIX, name), 0);
	remove_call_cgroups(terms);
	if (cgroup >= 0 &&
	    (!pk_cgroup_kill_and_wait(cgroup) || pk_cgroup_remove(AT_FDCWD, home) < 0))
		pk_log("warning: cannot remove %s, which the next daemon will try again", home);
}

int pk_request_details(const cJSON *request, cJSON **details, struct pk_error *error)
{
	return read_object(AT_FDCWD, pk_get_text(request, "details"), details, error);
}
