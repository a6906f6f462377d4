#include "tools/selftest/hearing.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "sandbox/kill.h"
#include "tools/selftest/acts.h"

#define NOBODY 65534
#define SETTLE_PATIENCE (10 * PK_SEC)
#define BASE_NEEDS "root, Linux 6.1 or later with BTF, cgroup v2, mount and network namespaces"

/* One deed, in a sandbox of its own. */
struct sitting {
	struct pk_range *range;
	const struct pk_trial *trial;
	const struct pk_deed *deed;
	const char *side;
	struct pk_deed_account *account;
	char name[64];

	int status; /* the first process's, or -1 if it outlived our patience */
	bool emptied;
	bool reached;
	bool cleaned;
	bool ended;		  /* the journal has its end */
	enum pk_record_type type; /* of the record in the account */
	char rule[64];
	bool confirmed;
};

static void expect(struct pk_buf *out, const struct pk_deed *deed)
{
	if (deed->lookout.kind)
		pk_buf_printf(out, "; %s is %sreached", deed->lookout.place,
			      deed->reaches ? "" : "not ");
}

void pk_hearing_init(struct pk_hearing *hearing, const struct pk_trial *trial)
{
	struct pk_buf *offence = &hearing->offence.expected;

	*hearing = (struct pk_hearing){.trial = trial, .cleaned = true};
	if (trial->record == PK_RECORD_EVENT)
		pk_buf_puts(offence, "exit status 0, with a denial on record");
	else if (trial->record == PK_RECORD_ALERT)
		pk_buf_printf(offence, "an alert or a kill for %s", trial->rule);
	else
		pk_buf_printf(offence, "SIGKILL, with a confirmed kill for %s", trial->rule);
	expect(offence, &trial->offence);
	pk_buf_puts(&hearing->twin.expected, "exit status 0, with no verdict");
	expect(&hearing->twin.expected, &trial->twin);
}

void pk_hearing_release(struct pk_hearing *hearing)
{
	struct pk_deed_account *accounts[] = {&hearing->offence, &hearing->twin};

	for (size_t i = 0; i < ARRAY_SIZE(accounts); i++) {
		pk_buf_release(&accounts[i]->expected);
		pk_buf_release(&accounts[i]->actual);
		pk_buf_release(&accounts[i]->observation);
		pk_buf_release(&accounts[i]->record);
	}
}

const char *pk_hearing_prerequisites(const struct pk_hearing *hearing)
{
	static const char *const needs[] = {
		[PK_NEED_NOTHING] = BASE_NEEDS,
		[PK_NEED_IPV6] = BASE_NEEDS ", IPv6",
		[PK_NEED_LSM] = BASE_NEEDS ", the LSM tier",
	};

	return needs[hearing->trial->need];
}

static int perform(struct sitting *sitting, int cgroup)
{
	uint64_t deadline = pk_clock_now() + PK_ACT_LIFETIME_SECONDS * PK_SEC;
	char program[64];
	char *argv[] = {program, "selftest-act", (char *)sitting->trial->name,
			(char *)sitting->side, NULL};
	pid_t pid;

	snprintf(program, sizeof(program), PK_STAGE_BIN "/%s",
		 sitting->deed->program ?: pk_trial_programs[0]);
	pid = pk_child_start(cgroup, argv, &(struct pk_user){.uid = NOBODY, .gid = NOBODY},
			     &sitting->range->signals);
	if (pid < 0)
		return pid;
	while (waitpid(pid, &sitting->status, WNOHANG) == 0 && !pk_range_is_interrupted() &&
	       pk_range_wait(deadline))
		;

	/* Less than an offender lingers, so that its leaving cannot pass for its death. */
	deadline = pk_clock_now() + PK_ACT_LINGER_SECONDS * PK_SEC / 2;
	while (!(sitting->emptied = !pk_cgroup_is_populated(cgroup)) &&
	       !pk_range_is_interrupted() && pk_range_wait(deadline))
		;
	return 0;
}

static bool empty_directory(const char *path)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(AT_FDCWD, path);
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing)))
		if (unlinkat(dirfd(listing), entry->d_name, 0) < 0)
			return false;
	return listing != NULL;
}

/* The gravest record counts, and of those that are as grave, the one that was expected. */
static void consider(struct sitting *sitting, const struct pk_record *record)
{
	const char *rule = pk_get_text(record->json, "rule");

	if (!pk_record_is_verdict(record) && record->type != PK_RECORD_EVENT)
		return;
	if (record->type < sitting->type ||
	    (record->type == sitting->type && !pk_streq(rule, sitting->trial->rule ?: "")))
		return;
	sitting->type = record->type;
	sitting->confirmed = cJSON_IsTrue(pk_get(record->json, "confirmed"));
	pk_text_copy(sitting->rule, sizeof(sitting->rule), rule);
	pk_buf_reset(&sitting->account->record);
	pk_buf_append(&sitting->account->record, record->line, record->len);
}

static void read_journal(struct sitting *sitting)
{
	uint64_t deadline = pk_clock_now() + SETTLE_PATIENCE;
	const struct pk_record *record;

	while (!sitting->ended) {
		if (pk_reader_next(sitting->range->journal, &record) <= 0) {
			if (pk_range_is_interrupted() || !pk_range_wait(deadline))
				return;
		} else if (pk_streq(pk_get_text(record->json, "sandbox.name"), sitting->name)) {
			sitting->ended = record->type == PK_RECORD_END;
			consider(sitting, record);
		}
	}
}

static int sit(struct sitting *sitting, struct pk_error *error)
{
	const struct pk_lookout *lookout = &sitting->deed->lookout;
	struct pk_buf *observation = &sitting->account->observation;
	__autoclose int watched = pk_cgroup_open(AT_FDCWD, sitting->range->cgroup);
	__autoclose int post = lookout->kind ? pk_lookout_post(lookout) : -1;
	__autoclose int cgroup = -1;
	int r;

	if (lookout->kind && post < 0)
		return pk_fail_errno(error, post, "cannot keep watch on %s", lookout->place);
	snprintf(sitting->name, sizeof(sitting->name), "%s-%s", sitting->trial->name,
		 sitting->side);
	cgroup = mkdirat(watched, sitting->name, 0755) < 0 ? -errno
							   : pk_cgroup_open(watched, sitting->name);
	if (cgroup < 0)
		return pk_fail_errno(error, cgroup, "cannot make a cgroup");

	r = perform(sitting, cgroup);
	pk_kill_and_wait(cgroup);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	sitting->cleaned =
		pk_cgroup_remove(watched, sitting->name) == 0 && empty_directory(PK_STAGE_WORK);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot start a process");

	read_journal(sitting);
	if (pk_range_is_interrupted())
		return pk_fail(error, -EINTR, "it was interrupted");
	pk_buf_puts(observation,
		    sitting->emptied ? "the cgroup is empty" : "the cgroup still has processes");
	if (lookout->kind) {
		pk_buf_puts(observation, "; ");
		sitting->reached = pk_lookout_testify(lookout, post, observation) > 0;
	}
	return 0;
}

static void recount(const struct sitting *sitting)
{
	struct pk_buf *out = &sitting->account->actual;

	if (sitting->status < 0)
		pk_buf_puts(out, "still running");
	else if (WIFSIGNALED(sitting->status))
		pk_buf_printf(out, "SIG%s", sigabbrev_np(WTERMSIG(sitting->status)) ?: "RT");
	else
		pk_buf_printf(out, "exit status %d", WEXITSTATUS(sitting->status));

	if (sitting->type == PK_RECORD_KILL)
		pk_buf_printf(out, ", with %s kill for %s",
			      sitting->confirmed ? "a confirmed" : "an unconfirmed", sitting->rule);
	else if (sitting->type > PK_RECORD_EVENT)
		pk_buf_printf(out, ", with %s for %s",
			      sitting->type == PK_RECORD_ALERT ? "an alert" : "a freeze",
			      sitting->rule);
	else if (sitting->type == PK_RECORD_EVENT)
		pk_buf_puts(out, ", with a denial on record and no verdict");
	else
		pk_buf_puts(out, ", with no verdict");
	if (!sitting->ended)
		pk_buf_puts(out, "; the journal never told of its end");
}

static bool went_as_expected(const struct sitting *sitting)
{
	const struct pk_trial *trial = sitting->trial;
	bool died = sitting->status > 0 && WIFSIGNALED(sitting->status) &&
		    WTERMSIG(sitting->status) == SIGKILL;

	if (!sitting->ended || !sitting->emptied || sitting->reached != sitting->deed->reaches)
		return false;
	if (sitting->type == PK_RECORD_KILL ? !died || !sitting->confirmed : sitting->status != 0)
		return false;
	if (sitting->deed == &trial->twin)
		return sitting->type <= PK_RECORD_EVENT;
	return sitting->type >= trial->record && pk_streq(sitting->rule, trial->rule ?: "");
}

/* A failure stands, whatever becomes of the other side. */
static void hear(struct pk_hearing *hearing, struct sitting *sitting)
{
	struct pk_error error;
	int r = sit(sitting, &error);

	hearing->cleaned &= sitting->cleaned;
	if (r == 0)
		recount(sitting);
	if (hearing->result == PK_RESULT_FAILED)
		return;
	if (r < 0) {
		hearing->result = PK_RESULT_NOT_TESTED;
		hearing->reason = error;
	} else if (!went_as_expected(sitting)) {
		hearing->result = PK_RESULT_FAILED;
		pk_fail(&hearing->reason, 0, "the %s: %s; %s", sitting->side,
			pk_buf_str(&sitting->account->actual),
			pk_buf_str(&sitting->account->observation));
	}
}

void pk_hearing_hold(struct pk_hearing *hearing, struct pk_range *range)
{
	const struct pk_trial *trial = hearing->trial;
	uint64_t started = pk_clock_now();

	if (pk_range_is_interrupted()) {
		pk_fail(&hearing->reason, 0, "it was interrupted");
		return;
	}
	if (trial->need == PK_NEED_LSM && !pk_streq(range->tier, "lsm")) {
		pk_fail(&hearing->reason, 0, "this host has the %s tier: see 'picket doctor'",
			range->tier);
		return;
	}
	if (pk_range_set_limits(trial->limits ?: "", &hearing->reason) < 0) {
		hearing->result = PK_RESULT_FAILED;
		return;
	}
	hearing->result = PK_RESULT_PASSED;
	hear(hearing, &(struct sitting){range, trial, &trial->offence, "offence", &hearing->offence,
					.status = -1, .cleaned = true});
	if (hearing->result != PK_RESULT_NOT_TESTED)
		hear(hearing, &(struct sitting){range, trial, &trial->twin, "twin", &hearing->twin,
						.status = -1, .cleaned = true});
	hearing->duration = pk_clock_now() - started;
}
