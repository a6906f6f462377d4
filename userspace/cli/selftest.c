#include "base/fs.h"
#include "base/text.h"
#include "cli/cli.h"
#include "tools/selftest/acts.h"
#include "tools/selftest/findings.h"

static void release_findings(struct pk_findings *findings)
{
	for (size_t i = 0; i < findings->count; i++)
		pk_hearing_release(&findings->hearings[i]);
	free(findings->hearings);
}

static bool is_picked(const struct pk_args *args, const struct pk_trial *trial)
{
	for (char **name = args->operands; *name; name++)
		if (pk_streq(*name, trial->name))
			return true;
	return !args->operand_count;
}

static int pick(const struct pk_args *args, struct pk_findings *findings)
{
	const struct pk_trial *trial = pk_trials;

	while (trial->name)
		trial++;
	findings->hearings = calloc((size_t)(trial - pk_trials) + 1, sizeof(*findings->hearings));
	for (trial = pk_trials; findings->hearings && trial->name; trial++)
		if (is_picked(args, trial))
			pk_hearing_init(&findings->hearings[findings->count++], trial);
	return findings->hearings ? 0 : -ENOMEM;
}

static void hold_all(const struct pk_policy *policy, struct pk_findings *findings)
{
	struct pk_range range = PK_RANGE_CLOSED;
	bool terminal = isatty(STDERR_FILENO);
	struct pk_error error;
	int r = pk_range_open(&range, policy, &error);

	for (size_t i = 0; i < findings->count; i++) {
		struct pk_hearing *hearing = &findings->hearings[i];

		if (terminal)
			fprintf(stderr, "\r\033[K%zu of %zu: %s", i + 1, findings->count,
				hearing->trial->name);
		if (r < 0)
			hearing->reason = error;
		else
			pk_hearing_hold(hearing, &range);
	}
	pk_text_copy(findings->tier, sizeof(findings->tier), range.tier);
	findings->cleaned = pk_range_close(&range, &findings->leftover) == 0;
	if (terminal)
		fputs("\r\033[K", stderr);
	if (r < 0)
		pk_log("nothing was tested: %s", error.text);
}

static int list(void)
{
	for (const struct pk_trial *trial = pk_trials; trial->name; trial++)
		printf("%-19s %s\n", trial->name, trial->hypothesis);
	return PK_EXIT_OK;
}

static int selftest_main(const struct pk_args *args)
{
	__cleanup(release_findings) struct pk_findings findings = {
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
		if (!pk_trial_find(*name))
			return pk_cli_misuse(args, "there is no case '%s': --list has them", *name);
	if (pk_policy_load(findings.policy, NULL, &policy, &error) < 0)
		return pk_cli_failed(&error);

	r = pick(args, &findings);
	if (r == 0)
		hold_all(policy, &findings);
	if (pk_args_has(args, "json"))
		pk_findings_write_json(&findings, &out);
	else if (pk_args_has(args, "junit"))
		pk_findings_write_junit(&findings, &out);
	else
		pk_findings_write_text(&findings, &out);

	r = r < 0 || out.failed ? -ENOMEM : pk_fs_write_all(STDOUT_FILENO, out.data, out.len);
	if (r < 0)
		pk_log("cannot write the results: %s", strerror(-r));
	return r == 0 && pk_findings_are_good(&findings) && !pk_range_is_interrupted()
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

/* The acts aim at fixed addresses and paths, which mean something else outside the range. */
static bool is_staged(void)
{
	char path[PATH_MAX] = "";

	return readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 &&
	       pk_text_after(path, PK_STAGE_BIN "/") && access(PK_STAGE_POLICY, F_OK) == 0;
}

static int act_main(const struct pk_args *args)
{
	const struct pk_trial *trial = pk_trial_find(args->operands[0]);
	bool offends = pk_streq(args->operands[1], "offence");
	const struct pk_deed *deed;

	if (!trial || !is_staged())
		return pk_cli_misuse(args, "only 'picket selftest' runs this");
	deed = offends ? &trial->offence : &trial->twin;
	alarm(PK_ACT_LIFETIME_SECONDS);
	if (!deed->act(deed))
		return PK_EXIT_FAILED;
	/* A policy may make a kill of an alert, and that takes a moment too. */
	if (offends && trial->record != PK_RECORD_EVENT)
		sleep(trial->record == PK_RECORD_KILL ? PK_ACT_LINGER_SECONDS : 1);
	return PK_EXIT_OK;
}

const struct pk_command pk_command_selftest_act = {
	.name = "selftest-act",
	.operands = "CASE offence|twin",
	.summary = "Play one sandbox of the selftest",
	.options = (const struct pk_option[]){{}},
	.min_operands = 2,
	.max_operands = 2,
	.hidden = true,
	.main = act_main,
};
