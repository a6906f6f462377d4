#include "base/fs.h"
#include "base/text.h"
#include "cli/cli.h"
#include "tools/selftest/summary.h"

static void release_summary(struct pk_summary *summary)
{
	for (size_t i = 0; i < summary->count; i++)
		pk_case_result_release(&summary->results[i]);
	free(summary->results);
}

static bool is_picked(const struct pk_args *args, const struct pk_case *test)
{
	for (char **name = args->operands; *name; name++)
		if (pk_streq(*name, test->name))
			return true;
	return !args->operand_count;
}

static int pick(const struct pk_args *args, struct pk_summary *summary)
{
	const struct pk_case *test = pk_cases;

	while (test->name)
		test++;
	summary->results = calloc((size_t)(test - pk_cases) + 1, sizeof(*summary->results));
	for (test = pk_cases; summary->results && test->name; test++)
		if (is_picked(args, test))
			pk_case_result_init(&summary->results[summary->count++], test);
	return summary->results ? 0 : -ENOMEM;
}

static void run_all(const struct pk_policy *policy, struct pk_summary *summary)
{
	struct pk_fixture fixture = PK_FIXTURE_CLOSED;
	bool terminal = isatty(STDERR_FILENO);
	struct pk_error error;
	int r = pk_fixture_open(&fixture, policy, &error);

	for (size_t i = 0; i < summary->count; i++) {
		struct pk_case_result *result = &summary->results[i];

		if (terminal)
			fprintf(stderr, "\r\033[K%zu of %zu: %s", i + 1, summary->count,
				result->test->name);
		if (r < 0)
			result->reason = error;
		else
			pk_case_run(result, &fixture);
	}
	pk_text_copy(summary->tier, sizeof(summary->tier), fixture.tier);
	summary->cleaned = pk_fixture_close(&fixture, &summary->leftover) == 0;
	if (terminal)
		fputs("\r\033[K", stderr);
	if (r < 0)
		pk_log("nothing was tested: %s", error.text);
}

static int list(void)
{
	for (const struct pk_case *test = pk_cases; test->name; test++)
		printf("%-19s %s\n", test->name, test->hypothesis);
	return PK_EXIT_OK;
}

static int selftest_main(const struct pk_args *args)
{
	__cleanup(release_summary) struct pk_summary summary = {
		.policy = pk_args_value(args, "policy", "default")};
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	__autobuf struct pk_buf out = {};
	struct pk_error error;
	int r;

	if (pk_args_has(args, "list"))
		return list();
	if (pk_args_has(args, "json") && pk_args_has(args, "junit"))
		return pk_cli_misuse(args, "give --json or --junit, and not both");
	for (char **name = args->operands; *name; name++)
		if (!pk_case_find(*name))
			return pk_cli_misuse(args, "there is no case '%s': --list has them", *name);
	if (pk_policy_load(summary.policy, NULL, &policy, &error) < 0)
		return pk_cli_failed(&error);

	r = pick(args, &summary);
	if (r == 0)
		run_all(policy, &summary);
	if (pk_args_has(args, "json"))
		pk_summary_write_json(&summary, &out);
	else if (pk_args_has(args, "junit"))
		pk_summary_write_junit(&summary, &out);
	else
		pk_summary_write_text(&summary, &out);

	r = r < 0 || out.failed ? -ENOMEM : pk_fs_write_all(STDOUT_FILENO, out.data, out.len);
	if (r < 0)
		pk_log("cannot write the results: %s", strerror(-r));
	return r == 0 && pk_summary_is_good(&summary) && !pk_fixture_is_interrupted()
		       ? PK_EXIT_OK
		       : PK_EXIT_FAILED;
}

const struct pk_command pk_command_selftest = {
	.name = "selftest",
	.operands = "[CASE]...",
	.summary = "Prove that enforcement works on this host",
	.details =
		"It commits harmless offences in namespaces of its own, each with a twin that must be\n"
		"allowed. A daemon that is running is not disturbed. Exits 1 if a case fails, or if\n"
		"none could be tested.",
	.options =
		(const struct pk_option[]){
			{"policy", 0, "P",
			 "take the mode, rules and score from P (default: default)"},
			{"json", 0, NULL, "print one JSON object"},
			{"junit", 0, NULL, "print JUnit XML"},
			{"list", 0, NULL, "only list the cases"},
			{},
		},
	.max_operands = -1,
	.main = selftest_main,
};

/* The acts aim at fixed addresses and paths, which mean something else outside the fixture. */
static bool is_in_fixture(void)
{
	char path[PATH_MAX] = "";

	return readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 &&
	       pk_text_after(path, PK_FIXTURE_BIN "/") && access(PK_FIXTURE_POLICY, F_OK) == 0;
}

static int act_main(const struct pk_args *args)
{
	const struct pk_case *test = pk_case_find(args->operands[0]);
	bool offends = pk_streq(args->operands[1], "offence");
	const struct pk_case_job *job;

	if (!test || !is_in_fixture())
		return pk_cli_misuse(args, "only 'picket selftest' runs this");
	job = offends ? &test->offence : &test->twin;
	alarm(PK_ACT_LIFETIME_SECONDS);
	if (!job->act(job))
		return PK_EXIT_FAILED;
	/* A policy may make a kill of an alert, and that takes a moment too. */
	if (offends && test->record != PK_RECORD_EVENT)
		sleep(test->record == PK_RECORD_KILL ? PK_ACT_LINGER_SECONDS : 1);
	return PK_EXIT_OK;
}

const struct pk_command pk_command_selftest_act = {
	.name = "selftest-act",
	.operands = "CASE offence|twin",
	.summary = "Run one sandbox of the selftest",
	.options = (const struct pk_option[]){{}},
	.min_operands = 2,
	.max_operands = 2,
	.hidden = true,
	.main = act_main,
};
