#include "base/text.h"
#include "cli/cli.h"
#include "host/resolve.h"
#include "policy/doc.h"
#include "policy/lint.h"
#include "policy/reference.h"

static void print_line(FILE *stream, const char *prefix, const char *text)
{
	__autobuf struct pk_buf line = {};

	pk_text_display(&line, text);
	fflush(stdout);
	fprintf(stream, "%s%s\n", prefix, pk_buf_str(&line));
}

static bool check_one(const struct pk_args *args, const char *source)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	__autobuf struct pk_buf out = {};
	struct pk_error error;
	size_t warnings;
	int r;

	if (pk_policy_load(source, NULL, &policy, &error) < 0 ||
	    pk_resolve_here(&policy, NULL, NULL, &error) < 0) {
		pk_cli_failed(&error);
		return false;
	}
	r = pk_policy_lint(policy);
	warnings = policy->warnings.count;
	if (r < 0 || pk_policy_list_unprevented(policy) < 0) {
		pk_log("out of memory");
		return false;
	}
	for (size_t i = 0; i < policy->warnings.count; i++)
		print_line(stderr,
			   i < warnings ? "warning: " : "note: ", policy->warnings.items[i]);
	if (warnings == PK_WARNINGS_MAX)
		fprintf(stderr, "warning: only the first %d are shown\n", PK_WARNINGS_MAX);

	if (pk_args_has(args, "print")) {
		pk_node_print(pk_policy_as_written(policy)->source, &out);
		fputs(pk_buf_str(&out), stdout);
	} else {
		pk_buf_printf(&out, "%s: valid", source);
		if (warnings)
			pk_buf_printf(&out, ", with %zu warning%s", warnings,
				      warnings > 1 ? "s" : "");
		print_line(stdout, "", pk_buf_str(&out));
	}
	return !out.failed && !(warnings && pk_args_has(args, "strict"));
}

static int print_reference(int (*write)(struct pk_buf *out, struct pk_error *error))
{
	__autobuf struct pk_buf out = {};
	struct pk_error error;

	if (write(&out, &error) < 0)
		return pk_cli_failed(&error);
	fputs(pk_buf_str(&out), stdout);
	return PK_EXIT_OK;
}

static int check_main(const struct pk_args *args)
{
	bool valid = true;

	if (pk_args_has(args, "schema"))
		return print_reference(pk_reference_schema);
	if (pk_args_has(args, "reference"))
		return print_reference(pk_reference_rules);
	if (!args->operand_count)
		return pk_cli_misuse(args,
				     "name a policy: a file, or a shipped one such as 'default'");
	for (char **source = args->operands; *source; source++)
		valid &= check_one(args, *source);
	return valid ? PK_EXIT_OK : PK_EXIT_FAILED;
}

const struct pk_command pk_command_check = {
	.name = "check",
	.operands = "POLICY...",
	.summary = "Check policies, and say what is wrong or doubtful in them",
	.details = "POLICY is a file, or the name of a shipped policy. It needs no root.",
	.options =
		(const struct pk_option[]){
			{"print", 0, NULL, "print the policy, merged with those that it extends"},
			{"strict", 0, NULL, "fail on a warning too"},
			{"schema", 0, NULL, "print the JSON Schema of policies"},
			{"reference", 0, NULL,
			 "print the shipped rules, the events and their fields"},
			{},
		},
	.max_operands = -1,
	.main = check_main,
};
