#include "cli/cli.h"
#include "tools/scenario/scenario.h"

static int run_file(struct pk_suite *suite, const char *path, struct pk_error *error)
{
	__autoarena struct pk_arena arena = {};
	struct pk_node *document;
	int r = pk_doc_load(&arena, path, &document, error);

	return r ?: pk_suite_run(suite, document, error);
}

static int test_main(const struct pk_args *args)
{
	const char *source = pk_args_value(args, "policy", NULL);
	bool coverage = pk_args_has(args, "coverage");
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	__autobuf struct pk_buf out = {};
	__cleanup(pk_suite_release) struct pk_suite suite = {.out = &out};
	struct pk_error error;
	size_t uncovered = 0;
	int r = 0;

	if (source && pk_policy_load(source, NULL, &policy, &error) < 0)
		return pk_cli_failed(&error);
	suite.verbose = pk_args_has(args, "verbose");
	if (!args->operand_count && source)
		return pk_cli_misuse(args, "--policy needs a file of scenarios to test it with");

	/* The shipped scenarios vouch for the rules that a policy inherits unchanged. */
	if (coverage || !args->operand_count)
		r = pk_suite_run_shipped(&suite, &error);
	if (args->operand_count) {
		pk_buf_reset(&out);
		suite.passed = 0;
		suite.policy = policy;
	}
	for (char **path = args->operands; !r && *path; path++)
		r = run_file(&suite, *path, &error);
	if (!r && (coverage || !args->operand_count))
		uncovered = pk_suite_list_uncovered(&suite);

	fputs(pk_buf_str(&out), stdout);
	if (r < 0)
		return pk_cli_failed(&error);
	printf("%zu passed, %zu failed", suite.passed, suite.failed);
	if (uncovered)
		printf(", %zu rule%s not covered", uncovered, uncovered > 1 ? "s" : "");
	putchar('\n');
	return suite.failed || uncovered ? PK_EXIT_FAILED : PK_EXIT_OK;
}

const struct pk_command pk_command_test = {
	.name = "test",
	.operands = "[FILE...]",
	.summary = "Run scenarios against a policy: events in, expected verdicts out",
	.details =
		"With no FILE, it runs the scenarios of the shipped policies and packs. It needs no root.",
	.options =
		(const struct pk_option[]){
			{"policy", 0, "POLICY",
			 "test this one in place of the one that FILE names"},
			{"coverage", 0, NULL,
			 "fail if a rule lacks a firing scenario or a near miss"},
			{"verbose", 'v', NULL, "list the scenarios that pass too"},
			{},
		},
	.max_operands = -1,
	.main = test_main,
};
