#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "journal/record.h"
#include "tools/replay/replay.h"

#define CALL_SCOPE " (the call)"

/* What one policy made of one recording. */
struct outcome {
	struct pk_buf verdicts; /* a line for each different "ACTION RULE", with any CALL_SCOPE */
	uint64_t count;
	uint64_t call_kills;
	bool killed; /* or would have been */
};

struct printer {
	bool json;
	bool quiet;
	bool fixed_phase;
	const char *phase;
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
	bool kills = verdict->would == PK_ACTION_KILL;
	__autobuf struct pk_buf line = {};
	size_t len;

	outcome->count++;
	/* In observe mode, what follows the first kill would never have happened. */
	if (PK_TAKE(outcome->killed, outcome->killed || (kills && !verdict->call_only)))
		return;
	outcome->call_kills += verdict->call_only;
	pk_buf_printf(&line, "%s ", pk_action_names[verdict->would]);
	pk_text_display(&line, verdict->rule);
	pk_buf_puts(&line, verdict->call_only ? CALL_SCOPE : "");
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
	pk_json_string(&members, "policy", replay->in_force->name);
	if (replay->in_force->phase)
		pk_json_string(&members, "phase", replay->in_force->phase);
	pk_json_object_end(&members);
	pk_engine_write_verdict(replay->engine, verdict, run->clock_offset, &members);
	pk_record_write(&line, seq, replay->time + run->clock_offset,
			pk_action_names[verdict->action], pk_buf_str(&members));
	fputs(pk_buf_str(&line), stdout);
}

static void describe_place(const char *phase, const char *call, struct pk_buf *out)
{
	if (!phase && !call)
		return;
	pk_buf_printf(out, "[%s%s%s", phase ? "phase " : "", phase ?: "",
		      phase && call ? ", " : "");
	pk_buf_puts(out, call ? "call " : "");
	pk_text_display(out, call ?: "");
	pk_buf_puts(out, "] ");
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
	describe_place(replay->in_force->phase, verdict->event ? verdict->event->call : NULL,
		       &text);
	pk_text_display(&text, verdict->rule);
	pk_buf_puts(&text, ": ");
	pk_text_display(&text, verdict->reason);
	printf("%9.3f s  %s%s%s  %s\n", (double)(replay->time - MIN(start, replay->time)) / PK_SEC,
	       verdict->would != verdict->action ? "would " : "", pk_action_names[verdict->would],
	       verdict->call_only ? " call" : "", pk_buf_str(&text));
}

static void print_summary(const char *path, const struct pk_recording_facts *facts,
			  const struct outcome *outcome)
{
	__autobuf struct pk_buf line = {};

	pk_text_display(&line, path);
	pk_buf_printf(&line, ": %" PRIu64 " events%s, %" PRIu64 " verdict%s, ", facts->events,
		      facts->so_far ? " so far" : "", outcome->count,
		      outcome->count == 1 ? "" : "s");
	if (outcome->call_kills)
		pk_buf_printf(&line, "%" PRIu64 " of them %s, ", outcome->call_kills,
			      outcome->call_kills == 1 ? "a call's kill" : "kills of calls");
	pk_buf_puts(&line, outcome->killed ? "a kill" : "no kill");
	printf("%s%s\n", pk_buf_str(&line), outcome->call_kills ? " of the sandbox" : "");
}

static bool replay_one(const char *path, struct pk_policy *policy, struct printer *printer)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	struct pk_replay replay = {.policy = policy,
				   .fixed_phase = printer->fixed_phase,
				   .phase = printer->phase,
				   .on_verdict = on_verdict,
				   .context = printer,
				   .label = path};
	__autobuf struct pk_buf lacks = {};
	struct pk_error error;

	if (pk_recording_open(path, &recording, &error) < 0) {
		pk_cli_failed(&error);
		return false;
	}
	replay.recording = recording;
	if (pk_replay_run(&replay, &lacks, &error) < 0) {
		fflush(stdout);
		pk_log("%s: %s", path, error.text);
		return false;
	}
	if (!printer->json && !printer->quiet)
		print_summary(path, pk_recording_facts(recording), printer->outcome);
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
		const char *scope =
			memmem(at + action + 1, len - action - 1, CALL_SCOPE, strlen(CALL_SCOPE));

		if (has_line(&theirs->verdicts, at, len))
			continue;
		count++;
		if (!key) {
			pk_buf_printf(out, "  %c %.*s\n", sign, (int)len, at);
			continue;
		}
		pk_json_object(out, NULL);
		pk_json_stringn(out, "action", at, action);
		pk_json_stringn(out, "rule", at + action + 1,
				(scope ? (size_t)(scope - at) : len) - action - 1);
		if (scope)
			pk_json_string(out, "scope", "call");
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

static int compare(const struct pk_args *args, struct printer printer, struct pk_policy *first,
		   struct pk_policy *second)
{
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
	struct printer printer = {.json = pk_args_has(args, "json"),
				  .quiet = pk_args_has(args, "compare"),
				  .phase = pk_args_value(args, "phase", NULL)};
	struct pk_error error;
	bool all_read = true;

	if (printer.phase && pk_args_has(args, "no-phase"))
		return pk_cli_misuse(args, "give --phase or --no-phase, not both");
	printer.fixed_phase = printer.phase || pk_args_has(args, "no-phase");
	if (load(args, "policy", &policy, &error) < 0 || load(args, "compare", &other, &error) < 0)
		return pk_cli_failed(&error);
	if (other)
		return compare(args, printer, policy, other);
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
			{"phase", 0, "PHASE",
			 "judge the whole run in this phase (default: as recorded)"},
			{"no-phase", 0, NULL, "judge the whole run by the policy alone"},
			{"json", 0, NULL, "print verdicts as journal records"},
			{},
		},
	.min_operands = 1,
	.max_operands = -1,
	.main = replay_main,
};
