#include <sys/stat.h>

#include "base/text.h"
#include "cli/cli.h"
#include "tools/learn/draft.h"
#include "tools/learn/profile.h"

#define TRIAL_NOTES_BYTES 2000

static int study(struct pk_survey *survey, const char *path, struct pk_error *error)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	__autobuf struct pk_buf lacks = {};
	struct pk_policy *recorded;
	struct pk_error cause;
	int r = pk_recording_open(path, &recording, error);

	if (r < 0)
		return r;
	recorded = pk_recording_run(recording)->policy;
	if (!survey->policy)
		survey->policy = pk_policy_ref(recorded);
	r = pk_survey_add(survey, recording, path, &lacks, &cause);
	if (r < 0)
		return pk_fail(error, r, "%s: %s", path, cause.text);
	if (!recorded->observe)
		pk_buf_puts(&lacks, "it was not recorded in observe mode, so the run may need more "
				    "than it was let do\n");
	pk_replay_tell(path, &lacks);
	return 0;
}

static void note_verdict(struct pk_replay *replay, const struct pk_verdict *verdict)
{
	struct pk_buf *notes = replay->context;

	if (notes->len < TRIAL_NOTES_BYTES)
		pk_buf_printf(notes, "the learned policy would still %s, for %s: %s\n",
			      pk_action_names[verdict->would], verdict->rule, verdict->reason);
}

/* Shows what the policy makes of the very runs that it came from. */
static int try_out(struct pk_policy *policy, const char *path, struct pk_error *error)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	__autobuf struct pk_buf notes = {};
	__autobuf struct pk_buf lacks = {};
	struct pk_replay replay = {
		.policy = policy, .on_verdict = note_verdict, .context = &notes, .label = path};
	struct stat status;
	int r;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		pk_log("%s: a pipe cannot be read again, so the policy was not tried on it", path);
		return 0;
	}
	r = pk_recording_open(path, &recording, error);
	replay.recording = recording;
	r = r ?: pk_replay_run(&replay, &lacks, error);
	pk_replay_tell(path, &notes);
	return r;
}

static int add_to_profile(struct pk_profile *profile, const char *path, struct pk_error *error)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	__autobuf struct pk_buf notes = {};
	int r = pk_recording_open(path, &recording, error);

	r = r ?: pk_profile_add(profile, recording, &notes, error);
	pk_replay_tell(path, &notes);
	return r;
}

static int learn_baseline(const struct pk_args *args)
{
	__cleanup(pk_profile_freep) struct pk_profile *profile = NULL;
	__autobuf struct pk_buf notes = {};
	__autobuf struct pk_buf text = {};
	struct pk_error error;
	int r = pk_profile_new((size_t)args->operand_count, &profile, &error);

	for (char **path = args->operands; !r && *path; path++)
		r = add_to_profile(profile, *path, &error);
	r = r ?: pk_profile_write(profile, &text, &notes, &error);
	if (r < 0)
		return pk_cli_failed(&error);
	fputs(pk_buf_str(&text), stdout);
	pk_replay_tell("learn", &notes);
	return PK_EXIT_OK;
}

static int learn_policy(const struct pk_args *args)
{
	const char *source = pk_args_value(args, "policy", NULL);
	__cleanup(pk_policy_unrefp) struct pk_policy *learned = NULL;
	__cleanup(pk_survey_release) struct pk_survey survey = {};
	__autobuf struct pk_buf notes = {};
	__autobuf struct pk_buf text = {};
	struct pk_error error;
	int r = source ? pk_policy_load(source, NULL, &survey.policy, &error) : 0;

	for (char **path = args->operands; !r && *path; path++)
		r = study(&survey, *path, &error);
	r = r ?: pk_draft_write(&survey, pk_args_has(args, "exec"), &text, &notes, &error);
	r = r ?: pk_policy_parse("learned", pk_buf_str(&text), text.len, &learned, &error);
	if (r < 0)
		return pk_cli_failed(&error);

	fputs(pk_buf_str(&text), stdout);
	pk_replay_tell("learn", &notes);
	for (char **path = args->operands; !r && *path; path++)
		r = try_out(learned, *path, &error);
	return r < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

static int learn_main(const struct pk_args *args)
{
	if (!pk_args_has(args, "baseline"))
		return learn_policy(args);
	if (pk_args_has(args, "policy") || pk_args_has(args, "exec"))
		return pk_cli_misuse(args, "--baseline takes neither --policy nor --exec");
	return learn_baseline(args);
}

const struct pk_command pk_command_learn = {
	.name = "learn",
	.operands = "FILE...",
	.summary = "Print a policy that allows what recorded runs did, and little else",
	.details =
		"Record the runs in observe mode. What was left out, and any verdict that the policy\n"
		"would still give on them, is said on stderr. It needs no root.",
	.options =
		(const struct pk_option[]){
			{"policy", 0, "POLICY",
			 "start from this one (default: the first recording's)"},
			{"exec", 0, NULL, "learn exec.allow too: no other program may run"},
			{"baseline", 0, NULL,
			 "print a baseline instead: what is usual in these runs"},
			{},
		},
	.min_operands = 1,
	.max_operands = -1,
	.main = learn_main,
};
