#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "journal/record.h"
#include "tools/replay/replay.h"

/* What one policy made of one recording. */
struct outcome {
	struct pk_buf verdicts; /* a line for each different "ACTION RULE" */
	uint64_t count;
	bool killed; /* or would have been */
};

struct printer {
	bool json;
	bool quiet;
	uint64_t seq;
	struct outcome *outcome;
};

static void outcome_release(struct outcome *outcome)
{
	pk_buf_release(&outcome->verdicts);
}

static bool has_line(const struct pk_buf *lines, const char *line, size_t len)
{
	for (const char *at = pk_buf_str(lines); *at; at = strchr(at, '\n') + 1)
		if (strncmp(at, line, len) == 0 && at[len] == '\n')
			return true;
	return false;
}

static void note_verdict(struct outcome *outcome, const struct pk_verdict *verdict)
{
	__autobuf struct pk_buf line = {};
	size_t len;

	outcome->count++;
	/* In observe mode, what follows the first kill would never have happened. */
	if (PK_TAKE(outcome->killed, outcome->killed || verdict->would == PK_ACTION_KILL))
		return;
	pk_buf_printf(&line, "%s ", pk_action_names[verdict->would]);
	pk_text_display(&line, verdict->rule);
	len = line.len;
	pk_buf_putc(&line, '\n');
	if (!line.failed && !has_line(&outcome->verdicts, line.data, len))
		pk_buf_puts(&outcome->verdicts, line.data);
}

static void print_record(struct pk_replay *replay, const struct pk_verdict *verdict, uint64_t seq)
{
	const struct pk_recorded_run *run = pk_recording_run(replay->recording);
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf line = {};
	char id[40];

	snprintf(id, sizeof(id), "replay-%" PRIu64, seq);
	pk_json_string(&members, "id", id);
	pk_json_object(&members, "sandbox");
	pk_json_raw(&members, NULL, run->sandbox);
	pk_json_string(&members, "policy", (replay->policy ?: run->policy)->name);
	pk_json_object_end(&members);
	pk_engine_write_verdict(replay->engine, verdict, run->clock_offset, &members);
	pk_record_write(&line, seq, replay->time + run->clock_offset,
			pk_action_names[verdict->action], pk_buf_str(&members));
	fputs(pk_buf_str(&line), stdout);
}

static void on_verdict(struct pk_replay *replay, const struct pk_verdict *verdict)
{
	uint64_t start = pk_recording_run(replay->recording)->start;
	struct printer *printer = replay->context;
	__autobuf struct pk_buf text = {};

	note_verdict(printer->outcome, verdict);
	if (printer->quiet)
		return;
	if (printer->json) {
		print_record(replay, verdict, ++printer->seq);
		return;
	}
	pk_text_display(&text, verdict->rule);
	pk_buf_puts(&text, ": ");
	pk_text_display(&text, verdict->reason);
	printf("%9.3f s  %s%s  %s\n", (double)(replay->time - MIN(start, replay->time)) / PK_SEC,
	       verdict->would != verdict->action ? "would " : "", pk_action_names[verdict->would],
	       pk_buf_str(&text));
}

static bool replay_one(const char *path, struct pk_policy *policy, struct printer *printer)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	struct pk_replay replay = {
		.policy = policy, .on_verdict = on_verdict, .context = printer, .label = path};
	__autobuf struct pk_buf lacks = {};
	__autobuf struct pk_buf name = {};
	const struct outcome *outcome = printer->outcome;
	struct pk_error error;
	int r = pk_recording_open(path, &recording, &error);

	replay.recording = recording;
	if (!r && pk_replay_run(&replay, &lacks) < 0)
		r = pk_fail(&error, -ENOMEM, "out of memory");
	if (r < 0) {
		pk_cli_failed(&error);
		return false;
	}
	pk_text_display(&name, path);
	if (!printer->json && !printer->quiet)
		printf("%s: %" PRIu64 " events, %" PRIu64 " verdict%s, %s\n", pk_buf_str(&name),
		       pk_recording_facts(recording)->events, outcome->count,
		       outcome->count == 1 ? "" : "s", outcome->killed ? "a kill" : "no kill");
	pk_replay_tell(path, &lacks);
	return true;
}

/* The verdicts of `ours` that `theirs` lacks: as a JSON list, or as lines after `sign`. */
static size_t write_extra(const struct outcome *ours, const struct outcome *theirs, const char *key,
			  char sign, struct pk_buf *out)
{
	size_t count = 0;

	if (key)
		pk_json_array(out, key);
	for (const char *at = pk_buf_str(&ours->verdicts); *at; at = strchr(at, '\n') + 1) {
		size_t action = strcspn(at, " ");
		size_t len = strcspn(at, "\n");

		if (has_line(&theirs->verdicts, at, len))
			continue;
		count++;
		if (!key) {
			pk_buf_printf(out, "  %c %.*s\n", sign, (int)len, at);
			continue;
		}
		pk_json_object(out, NULL);
		pk_json_stringn(out, "action", at, action);
		pk_json_stringn(out, "rule", at + action + 1, len - action - 1);
		pk_json_object_end(out);
	}
	if (key)
		pk_json_array_end(out);
	return count;
}

static bool print_difference(const char *path, const struct outcome *before,
			     const struct outcome *after, bool json)
{
	__autobuf struct pk_buf out = {};
	size_t count;

	if (json) {
		pk_json_object(&out, NULL);
		pk_json_string(&out, "recording", path);
	} else {
		pk_text_display(&out, path);
		pk_buf_putc(&out, '\n');
	}
	count = write_extra(before, after, json ? "removed" : NULL, '-', &out);
	count += write_extra(after, before, json ? "added" : NULL, '+', &out);
	if (json)
		pk_buf_puts(&out, "}\n");
	if (json || count)
		fputs(pk_buf_str(&out), stdout);
	return count;
}

static int compare(const struct pk_args *args, struct pk_policy *first, struct pk_policy *second)
{
	struct printer printer = {.json = pk_args_has(args, "json"), .quiet = true};
	int compared = 0, differ = 0, doomed = 0, spared = 0;

	for (char **path = args->operands; *path; path++) {
		__cleanup(outcome_release) struct outcome before = {};
		__cleanup(outcome_release) struct outcome after = {};

		printer.outcome = &before;
		if (!replay_one(*path, first, &printer))
			continue;
		printer.outcome = &after;
		if (!replay_one(*path, second, &printer))
			continue;
		compared++;
		differ += print_difference(*path, &before, &after, printer.json);
		doomed += after.killed && !before.killed;
		spared += before.killed && !after.killed;
	}
	if (!printer.json)
		printf("%d of %d differ: %d newly killed, %d no longer killed\n", differ, compared,
		       doomed, spared);
	return compared == args->operand_count ? PK_EXIT_OK : PK_EXIT_FAILED;
}

static int load(const struct pk_args *args, const char *option, struct pk_policy **policy,
		struct pk_error *error)
{
	const char *source = pk_args_value(args, option, NULL);

	return source ? pk_policy_load(source, NULL, policy, error) : 0;
}

static int replay_main(const struct pk_args *args)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	__cleanup(pk_policy_unrefp) struct pk_policy *other = NULL;
	struct printer printer = {.json = pk_args_has(args, "json")};
	struct pk_error error;
	bool all_read = true;

	if (load(args, "policy", &policy, &error) < 0 || load(args, "compare", &other, &error) < 0)
		return pk_cli_failed(&error);
	if (other)
		return compare(args, policy, other);
	for (char **path = args->operands; *path; path++) {
		__cleanup(outcome_release) struct outcome outcome = {};

		printer.outcome = &outcome;
		all_read &= replay_one(*path, policy, &printer);
	}
	printer.outcome = NULL;
	return all_read ? PK_EXIT_OK : PK_EXIT_FAILED;
}

const struct pk_command pk_command_replay = {
	.name = "replay",
	.operands = "FILE...",
	.summary = "Judge recorded runs again, under their own policy or another",
	.details =
		"'picket run --record FILE' makes a recording. What it cannot tell about a policy\n"
		"is said on stderr. A verdict is no failure: the exit status is 0. It needs no root.",
	.options =
		(const struct pk_option[]){
			{"policy", 0, "POLICY",
			 "judge by this one (default: each recording's own)"},
			{"compare", 0, "POLICY",
			 "show only the verdicts that this one adds or removes"},
			{"json", 0, NULL, "print verdicts as journal records"},
			{},
		},
	.min_operands = 1,
	.max_operands = -1,
	.main = replay_main,
};
