#include "cli/terms.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/policy.h"
#include "policy/shipped.h"

static void write_file(void *members, const char *path)
{
	__autofree char *real = realpath(path, NULL);

	if (real)
		pk_json_string(members, NULL, real);
}

static void write_all(const struct pk_args *args, const char *option, const char *key,
		      struct pk_buf *members)
{
	if (!pk_args_has(args, option))
		return;
	pk_json_array(members, key);
	for (size_t i = 0; i < args->given_count; i++)
		if (pk_streq(args->given[i].option->name, option))
			pk_json_string(members, NULL, args->given[i].value);
	pk_json_array_end(members);
}

static int write_hidden(const struct pk_args *args, const struct pk_policy *policy,
			struct pk_buf *members, struct pk_error *error)
{
	pk_json_array(members, "hide");
	if (policy)
		pk_policy_for_each_file(policy, write_file, members);
	for (const struct pk_given *given = args->given; given < args->given + args->given_count;
	     given++) {
		if (!pk_streq(given->option->name, "hide"))
			continue;
		if (access(given->value, F_OK) < 0)
			return pk_fail_errno(error, -errno, "cannot hide %s", given->value);
		write_file(members, given->value);
	}
	pk_json_array_end(members);
	return members->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}

int pk_cli_write_terms(const struct pk_args *args, struct pk_buf *members, struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	const char *source = pk_args_value(args, "policy", NULL);

	/* A name is the daemon's to look up. */
	if (source && (pk_policy_names_a_file(source) ||
		       (!pk_shipped_find(source) && access(source, F_OK) == 0))) {
		int r = pk_policy_load(source, NULL, &policy, error);

		if (r < 0)
			return r;
		for (size_t i = 0; i < policy->warnings.count; i++)
			pk_log("warning: %s", policy->warnings.items[i]);
		pk_json_string(members, "policy_name", policy->name);
		pk_json_raw(members, "policy", policy->json);
	} else {
		pk_json_string(members, "policy", source);
	}
	pk_json_string(members, "phase", pk_args_value(args, "phase", NULL));
	write_all(args, "allow", "allow", members);
	write_all(args, "source", "sources", members);
	write_all(args, "label", "labels", members);
	return write_hidden(args, policy, members, error);
}

int pk_cli_check_duration(const struct pk_args *args, const char *name, struct pk_error *error)
{
	const char *text = pk_args_value(args, name, NULL);
	uint64_t duration;

	if (text && (pk_units_parse_duration(text, &duration) < 0 || !duration))
		return pk_fail(error, -EINVAL, "--%s takes a duration such as 30s, not '%s'", name,
			       text);
	return 0;
}
