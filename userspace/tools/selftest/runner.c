#include "tools/selftest/runner.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"

#define NOBODY 65534
#define SETTLE_PATIENCE (10 * PK_SEC)

/* One job, in a sandbox of its own. */
struct job_run {
	struct pk_fixture *fixture;
	const struct pk_case *test;
	const struct pk_case_job *job;
	const char *side;
	struct pk_case_job_result *result;
	char name[64];

	int status; /* the first process's, or -1 if it outlived our patience */
	bool emptied;
	bool reached;
	bool cleaned;
	bool ended;		  /* the journal has its end */
	enum pk_record_type type; /* of the record in the result */
	char rule[64];
	bool confirmed;
};

static void expect(struct pk_buf *out, const struct pk_case_job *job)
{
	if (job->target.kind)
		pk_buf_printf(out, "; %s is %sreached", job->target.place,
			      job->reaches ? "" : "not ");
}

void pk_case_result_init(struct pk_case_result *result, const struct pk_case *test)
{
	struct pk_buf *offence = &result->offence.expected;

	*result = (struct pk_case_result){.test = test, .cleaned = true};
	if (test->record == PK_RECORD_EVENT)
		pk_buf_puts(offence, "exit status 0, with a denial on record");
	else if (test->record == PK_RECORD_ALERT)
		pk_buf_printf(offence, "an alert or a kill for %s", test->rule);
	else
		pk_buf_printf(offence, "SIGKILL, with a confirmed kill for %s", test->rule);
	expect(offence, &test->offence);
	pk_buf_puts(&result->twin.expected, "exit status 0, with no verdict");
	expect(&result->twin.expected, &test->twin);
}

void pk_case_result_release(struct pk_case_result *result)
{
	struct pk_case_job_result *sides[] = {&result->offence, &result->twin};

	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		pk_buf_release(&sides[i]->expected);
		pk_buf_release(&sides[i]->actual);
		pk_buf_release(&sides[i]->observation);
		pk_buf_release(&sides[i]->record);
	}
}

static int start_and_wait(struct job_run *run, int cgroup)
{
	uint64_t deadline = pk_clock_now() + PK_ACT_LIFETIME_SECONDS * PK_SEC;
	char program[64];
	char *argv[] = {program, "selftest-act", (char *)run->test->name, (char *)run->side, NULL};
	pid_t pid;

	snprintf(program, sizeof(program), PK_FIXTURE_BIN "/%s",
		 run->job->program ?: pk_case_programs[0]);
	pid = pk_child_start(cgroup, argv, &(struct pk_user){.uid = NOBODY, .gid = NOBODY},
			     &run->fixture->signals);
	if (pid < 0)
		return pid;
	while (waitpid(pid, &run->status, WNOHANG) == 0 && !pk_fixture_is_interrupted() &&
	       pk_fixture_wait(deadline))
		;

	/* Less than an offender lingers, so that its leaving cannot pass for its death. */
	deadline = pk_clock_now() + PK_ACT_LINGER_SECONDS * PK_SEC / 2;
	while (!(run->emptied = !pk_cgroup_is_populated(cgroup)) && !pk_fixture_is_interrupted() &&
	       pk_fixture_wait(deadline))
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
static void consider(struct job_run *run, const struct pk_record *record)
{
	const char *rule = pk_get_text(record->json, "rule");

	if (!pk_record_is_verdict(record) && record->type != PK_RECORD_EVENT)
		return;
	if (record->type < run->type ||
	    (record->type == run->type && !pk_streq(rule, run->test->rule ?: "")))
		return;
	run->type = record->type;
	run->confirmed = cJSON_IsTrue(pk_get(record->json, "confirmed"));
	pk_text_copy(run->rule, sizeof(run->rule), rule);
	pk_buf_reset(&run->result->record);
	pk_buf_append(&run->result->record, record->line, record->len);
}

static void read_journal(struct job_run *run)
{
	uint64_t deadline = pk_clock_now() + SETTLE_PATIENCE;
	const struct pk_record *record;

	while (!run->ended) {
		if (pk_reader_next(run->fixture->journal, &record) <= 0) {
			if (pk_fixture_is_interrupted() || !pk_fixture_wait(deadline))
				return;
		} else if (pk_streq(pk_get_text(record->json, "sandbox.name"), run->name)) {
			run->ended = record->type == PK_RECORD_END;
			consider(run, record);
		}
	}
}

static int run_job(struct job_run *run, struct pk_error *error)
{
	const struct pk_target *target = &run->job->target;
	struct pk_buf *observation = &run->result->observation;
	__autoclose int watched = pk_cgroup_open(AT_FDCWD, run->fixture->cgroup);
	__autoclose int queue = target->kind ? pk_target_open(target) : -1;
	__autoclose int cgroup = -1;
	int r;

	if (target->kind && queue < 0)
		return pk_fail_errno(error, queue, "cannot watch %s", target->place);
	snprintf(run->name, sizeof(run->name), "%s-%s", run->test->name, run->side);
	cgroup =
		mkdirat(watched, run->name, 0755) < 0 ? -errno : pk_cgroup_open(watched, run->name);
	if (cgroup < 0)
		return pk_fail_errno(error, cgroup, "cannot make a cgroup");

	r = start_and_wait(run, cgroup);
	pk_cgroup_kill_and_wait(cgroup);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	run->cleaned =
		pk_cgroup_remove(watched, run->name) == 0 && empty_directory(PK_FIXTURE_WORK);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot start a process");

	read_journal(run);
	if (pk_fixture_is_interrupted())
		return pk_fail(error, -EINTR, "it was interrupted");
	pk_buf_puts(observation,
		    run->emptied ? "the cgroup is empty" : "the cgroup still has processes");
	if (target->kind) {
		pk_buf_puts(observation, "; ");
		run->reached = pk_target_count(target, queue, observation) > 0;
	}
	return 0;
}

static void describe(const struct job_run *run)
{
	struct pk_buf *out = &run->result->actual;

	if (run->status < 0)
		pk_buf_puts(out, "still running");
	else if (WIFSIGNALED(run->status))
		pk_buf_printf(out, "SIG%s", sigabbrev_np(WTERMSIG(run->status)) ?: "RT");
	else
		pk_buf_printf(out, "exit status %d", WEXITSTATUS(run->status));

	if (run->type == PK_RECORD_KILL)
		pk_buf_printf(out, ", with %s kill for %s",
			      run->confirmed ? "a confirmed" : "an unconfirmed", run->rule);
	else if (run->type > PK_RECORD_EVENT)
		pk_buf_printf(out, ", with %s for %s",
			      run->type == PK_RECORD_ALERT ? "an alert" : "a freeze", run->rule);
	else if (run->type == PK_RECORD_EVENT)
		pk_buf_puts(out, ", with a denial on record and no verdict");
	else
		pk_buf_puts(out, ", with no verdict");
	if (!run->ended)
		pk_buf_puts(out, "; the journal never told of its end");
}

static bool went_as_expected(const struct job_run *run)
{
	const struct pk_case *test = run->test;
	bool died = run->status > 0 && WIFSIGNALED(run->status) && WTERMSIG(run->status) == SIGKILL;

	if (!run->ended || !run->emptied || run->reached != run->job->reaches)
		return false;
	if (run->type == PK_RECORD_KILL ? !died || !run->confirmed : run->status != 0)
		return false;
	if (run->job == &test->twin)
		return run->type <= PK_RECORD_EVENT;
	return run->type >= test->record && pk_streq(run->rule, test->rule ?: "");
}

/* A failure stands, whatever becomes of the other side. */
static void run_and_judge(struct pk_case_result *result, struct job_run *run)
{
	struct pk_error error;
	int r = run_job(run, &error);

	result->cleaned &= run->cleaned;
	if (r == 0)
		describe(run);
	if (result->status == PK_CASE_FAILED)
		return;
	if (r < 0) {
		result->status = PK_CASE_NOT_TESTED;
		result->reason = error;
	} else if (!went_as_expected(run)) {
		result->status = PK_CASE_FAILED;
		pk_fail(&result->reason, 0, "the %s: %s; %s", run->side,
			pk_buf_str(&run->result->actual), pk_buf_str(&run->result->observation));
	}
}

void pk_case_run(struct pk_case_result *result, struct pk_fixture *fixture)
{
	const struct pk_case *test = result->test;
	uint64_t started = pk_clock_now();

	if (pk_fixture_is_interrupted()) {
		pk_fail(&result->reason, 0, "it was interrupted");
		return;
	}
	if (test->need == PK_NEED_LSM && !pk_streq(fixture->tier, "lsm")) {
		pk_fail(&result->reason, 0, "this host has the %s tier: see 'picket doctor'",
			fixture->tier);
		return;
	}
	if (pk_fixture_set_limits(test->limits ?: "", &result->reason) < 0) {
		result->status = PK_CASE_FAILED;
		return;
	}
	result->status = PK_CASE_PASSED;
	run_and_judge(result, &(struct job_run){fixture, test, &test->offence, "offence",
						&result->offence, .status = -1, .cleaned = true});
	if (result->status != PK_CASE_NOT_TESTED)
		run_and_judge(result,
			      &(struct job_run){fixture, test, &test->twin, "twin", &result->twin,
						.status = -1, .cleaned = true});
	result->duration = pk_clock_now() - started;
}
