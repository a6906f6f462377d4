#include "sandbox/inspect.h"

#include <string.h>

#include "base/fs.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "sandbox/events.h"
#include "sandbox/inside.h"
#include "sandbox/links.h"
#include "sandbox/records.h"
#include "sandbox/save.h"
#include "sensor/decode.h"
#include "sensor/paths.h"

#define DEADLINE (3 * PK_SEC)
/* So many processes are read by one job, and filed in one turn of the loop. */
#define BATCH 16
/* Later than this after it came in, a process may have arranged its own user namespace. */
#define PROMPT PK_SEC

enum reason {
	LIST,	 /* it stands for all that are in the cgroup */
	FOUND,	 /* by that listing */
	ENTERED, /* from outside */
	EXECED,
};

struct request {
	enum reason reason;
	uint32_t pid;
	bool at_its_word;
	bool is_early;	/* the sandbox may yet be given another resolv.conf */
	uint64_t image; /* as it entered; or when it was listed */
};

struct inspection {
	struct pk_sandbox_job base;
	struct pk_binding binding;
	struct pk_sensor *sensor;
	uint32_t slot;
	bool plain;
	uint64_t since;		 /* the wall time of its first process */
	struct pk_learnt learnt; /* a copy, which the job adds to */
	struct pk_resolv resolv;
	bool has_resolv;
	bool has_files;
	uint64_t marks;
	struct pk_linking linking;
	struct pk_binding resolved; /* if the names lead elsewhere in its view */
	struct pk_mismatches mismatches;
	struct pk_buf pids;
	int result;

	size_t count;
	struct subject {
		struct request request;
		bool filed;
		struct pk_wire_process known; /* if so */
		bool is_held; /* a runtime's, which stands still before the workload */
		bool for_member, for_resolvers;
		struct pk_member member;
	} subjects[];
};

static void start_next(struct pk_sandbox *sandbox);

void pk_inspect_use_resolvers(struct pk_sandbox *sandbox)
{
	const struct pk_resolv *own = sandbox->now.learnt.resolv;

	if (sandbox->binding.policy->network.resolver_count)
		PK_STORE(sandbox->slot->resolvers.count, 0);
	else if (own)
		pk_encode_resolvers(own->servers, own->server_count, &sandbox->slot->resolvers);
}

static void note_failure(struct inspection *job, int r)
{
	if (r < 0 && !pk_proc_is_gone(r))
		job->result = r;
}

/*
 * We cannot read the file before the workload runs, but can refuse one that has changed since.
 * A launcher may enter the cgroup first and set up its mounts after, so the host's file is not the
 * last word; but only one with the host's privileges can.
 */
static void read_resolvers(struct inspection *job, const struct request *request)
{
	bool found = request->reason == FOUND;
	bool hosts = pk_resolv_is_own(request->pid);
	struct pk_resolv resolv;
	int r;

	if (hosts && job->has_resolv)
		return;
	r = pk_resolv_read_of(request->pid, job->since - (found ? 0 : PK_TIMESTAMP_LAG), &resolv);
	if (!pk_inside_is_believed(request->pid, request->reason == EXECED ? 0 : job->learnt.users))
		return;
	job->learnt.resolv_settled = (r == 0 || r == -ESTALE) && (!hosts || found);
	if (r == 0)
		job->learnt.resolv = memcpy(&job->resolv, &resolv, sizeof(resolv));
	else if (r != -ESTALE)
		note_failure(job, r);
	job->has_resolv |= r == 0;
}

/* Its mounts and its namespaces go only after its root does. */
static bool has_root(uint32_t pid)
{
	__autoclose int root = pk_proc_open(pid, "root", O_PATH | O_DIRECTORY);

	return root >= 0;
}

static bool sees_our_files(int root)
{
	return pk_fs_is_at(root, AT_FDCWD, "/") &&
	       pk_fs_same_file(pk_fs_find_file(root, "/etc/hosts"), "/etc/hosts");
}

/* As with resolvers, our own view is not the last word, and only its launcher can give another. */
static void read_links(struct inspection *job, const struct subject *subject)
{
	uint32_t pid = subject->request.pid;
	bool again = job->learnt.view == PK_VIEW_OURS;
	__autoclose int root = pk_inside_open_root(pid, again ? 0 : job->learnt.users, job->plain);
	bool ours = root >= 0 && sees_our_files(root);

	if (root < 0 || (ours && (again || subject->is_held)))
		return;
	if (subject->is_held || subject->request.at_its_word)
		job->linking.believed_until = subject->is_held ? UINT64_MAX : job->since;
	job->linking.known_is_final &= !again;
	note_failure(job, pk_linking_resolve(&job->linking, root));
	job->learnt.view = ours ? PK_VIEW_OURS : PK_VIEW_ITS_OWN;
}

/* The root of a container that is held is final already, but its privileges are not. */
static void read_view(struct inspection *job, uint32_t pid, bool is_held)
{
	__autoclose int root = pk_inside_open_root(pid, job->learnt.users, job->plain);
	const struct pk_policy *policy = job->linking.policy;
	__autobuf struct pk_buf files = {};
	int r = 0;

	if (root < 0 && root != -EPERM)
		return note_failure(job, root);
	if (!is_held)
		pk_inside_check(&policy->expect, pid, true, &job->mismatches);
	if (root < 0 || (is_held && pk_fs_is_at(root, AT_FDCWD, "/")))
		return;
	if (policy->files.forbids)
		r = pk_paths_identify(job->sensor, &policy->files, root, &job->learnt.files,
				      &files);
	/* One that has ended meanwhile has shown only a part, and a later one serves. */
	if (!has_root(pid))
		return;
	job->learnt.inspected = !is_held;
	if (!policy->files.forbids)
		return;
	job->result = r ?: job->result;
	files = PK_TAKE(job->learnt.files, files);
	job->has_files = true;
}

static void read_subjects(struct pk_job *base)
{
	struct inspection *job = (struct inspection *)base;

	for (struct subject *subject = job->subjects; subject < job->subjects + job->count;
	     subject++) {
		const struct request *request = &subject->request;
		/* Until it runs the workload, it has the root and the privileges of its runtime. */
		bool shows_view = subject->is_held || !(subject->filed && subject->known.preparing);
		int r = 0;

		if (request->at_its_word && !job->learnt.users)
			job->learnt.users = pk_proc_users(request->pid);
		if (subject->for_resolvers && !job->learnt.resolv_settled)
			read_resolvers(job, request);
		if (shows_view && (job->learnt.view == PK_VIEW_UNSEEN ||
				   (job->learnt.view == PK_VIEW_OURS && request->is_early)))
			read_links(job, subject);
		if (shows_view && !job->learnt.inspected && request->reason != ENTERED)
			read_view(job, request->pid, subject->is_held);
		if (subject->for_member)
			r = pk_inside_member(request->pid, &subject->member);
		subject->for_member &= r == 0;
		note_failure(job, r);
	}
}

static void inspect(struct pk_job *base)
{
	struct inspection *job = (struct inspection *)base;

	if (job->subjects[0].request.reason == LIST) {
		job->result = pk_cgroup_processes(job->base.sandbox->cgroup, &job->pids);
		return;
	}
	note_failure(job,
		     pk_workers_call_apart(read_subjects, base, pk_paths_identify_fd(job->sensor)));
	/* Behind a read that hung, a pid may have passed to a process of the host's. */
	for (struct subject *subject = job->subjects; subject < job->subjects + job->count;
	     subject++)
		if (subject->for_member && !subject->filed &&
		    pk_clock_now() - subject->request.image > DEADLINE)
			subject->for_member =
				pk_cgroup_holds(job->base.sandbox->cgroup, subject->request.pid);
	if (job->linking.policy != job->binding.policy)
		note_failure(job, pk_linking_install(&job->linking, job->base.sandbox->env,
						     &job->resolved));
	else if (job->has_files)
		note_failure(job, pk_paths_mark(job->sensor, job->slot, &job->binding.policy->files,
						&job->learnt.files, &job->marks));
}

static void introduce(struct pk_sandbox *sandbox, uint32_t pid,
		      const struct pk_wire_process *process, const char *exe,
		      const struct pk_member *member)
{
	struct pk_event event = {.kind = PK_EVENT_EXEC,
				 .flags = PK_F_ADOPTED,
				 .time = pk_clock_now(),
				 .count = 1,
				 .pid = pid,
				 .ppid = process->ppid,
				 .uid = process->uid,
				 .tools = process->tools,
				 .image = process->image,
				 .program = process->program,
				 .exec.exe = exe};

	if (member) {
		event.exec.argv = member->argv;
		event.exec.argv_len = member->argv_len;
	}
	pk_incarnation_feed(sandbox, &event);
}

static void take_member(struct pk_sandbox *sandbox, struct subject *subject)
{
	struct pk_wire_process *read = &subject->member.process;
	struct pk_sensor *sensor = sandbox->env->sensor;
	uint32_t pid = subject->request.pid;
	struct pk_wire_process process;

	if (!subject->filed && subject->request.reason == FOUND &&
	    pk_slots_add_process(sensor, sandbox->slot, pid, read) == 0)
		pk_slots_forget_if_exited(sensor, pid);
	/* If it has made an exec meanwhile, that event says more. */
	if (subject->member.exe[0] && pk_slots_find_process(sensor, pid, &process) == 0 &&
	    process.life == sandbox->now.number &&
	    process.image == (subject->filed ? subject->known.image : read->image))
		introduce(sandbox, pid, &process, subject->member.exe, &subject->member);
}

static void take_resolvers(struct pk_sandbox *sandbox, struct pk_resolv *resolv)
{
	const struct pk_resolvers *in_force = &sandbox->slot->resolvers;
	struct pk_learnt *learnt = &sandbox->now.learnt;

	/* The kernel still has those of a state that was lost, so only the search list is new. */
	if (sandbox->now.state_lost && in_force->count) {
		resolv->server_count = in_force->count;
		for (size_t i = 0; i < in_force->count; i++)
			resolv->servers[i] = pk_decode_peer(&in_force->peers[i]);
	}
	learnt->resolv = learnt->resolv ?: malloc(sizeof(*resolv));
	if (learnt->resolv)
		*learnt->resolv = *resolv;
	pk_inspect_use_resolvers(sandbox);
}

static void tell_mismatches(struct pk_sandbox *sandbox, const struct pk_mismatches *mismatches)
{
	for (const struct pk_mismatch *item = mismatches->items;
	     item < mismatches->items + mismatches->count; item++)
		pk_incarnation_feed(sandbox,
				    &(struct pk_event){.kind = PK_EVENT_MISMATCH,
						       .time = pk_clock_now(),
						       .count = 1,
						       .mismatch = {item->expected, item->found}});
}

static void enqueue(struct pk_sandbox *sandbox, struct request request)
{
	pk_buf_append(&sandbox->to_inspect, &request, sizeof(request));
	if (sandbox->to_inspect.failed) {
		pk_buf_reset(&sandbox->to_inspect);
		pk_records_trouble(sandbox, PK_TROUBLE_INSPECTION, -ENOMEM);
	}
}

static void take_results(struct pk_sandbox *sandbox, struct inspection *job)
{
	struct pk_learnt *learnt = &sandbox->now.learnt;
	bool is_news = job->has_files || job->learnt.resolv_settled != learnt->resolv_settled ||
		       (job->linking.is_done && job->linking.policy->links.json);

	pk_records_trouble(sandbox, PK_TROUBLE_INSPECTION, job->result);
	for (size_t i = 0; i < pk_pids_count(&job->pids); i++)
		enqueue(sandbox,
			(struct request){.reason = FOUND,
					 .pid = pk_pids_at(&job->pids, i),
					 .image = job->base.job.submitted,
					 .at_its_word = job->subjects[0].request.at_its_word});

	learnt->users = learnt->users ?: job->learnt.users;
	learnt->resolv_settled = job->learnt.resolv_settled;
	if (job->learnt.resolv)
		take_resolvers(sandbox, job->learnt.resolv);
	if (job->has_files)
		job->learnt.files = PK_TAKE(learnt->files, job->learnt.files);
	/* Marks go with their policy, and a change of policy inspects again. */
	if (job->resolved.tables && !sandbox->rebinding &&
	    job->binding.tables == sandbox->binding.tables) {
		learnt->view = job->learnt.view;
		sandbox->on_resolved(sandbox, &job->resolved);
	} else if (!sandbox->rebinding && job->binding.tables == sandbox->binding.tables) {
		learnt->view = job->learnt.view;
		if (job->marks)
			PK_STORE(sandbox->slot->marks, job->marks);
		if (job->learnt.inspected && !PK_TAKE(learnt->inspected, true))
			tell_mismatches(sandbox, &job->mismatches);
	}
	for (struct subject *subject = job->subjects; subject < job->subjects + job->count;
	     subject++) {
		if (subject->for_member)
			take_member(sandbox, subject);
		if (subject->request.reason == FOUND &&
		    subject->request.pid == sandbox->now.runtime)
			pk_slots_mark_runtime(sandbox->env->sensor,
					      PK_TAKE(sandbox->now.runtime, 0));
	}
	pk_save_within(sandbox, is_news ? PK_SAVE_SOON : PK_SAVE_ROUTINE);
}

static void on_inspected(struct pk_job *base)
{
	struct inspection *job = (struct inspection *)base;
	struct pk_sandbox *sandbox = job->base.sandbox;

	sandbox->inspection = NULL;
	if (pk_sandbox_job_matters(&job->base))
		take_results(sandbox, job);
	start_next(sandbox);
	pk_buf_release(&job->pids);
	pk_buf_release(&job->learnt.files);
	pk_linking_release(&job->linking);
	pk_binding_release(&job->resolved);
	pk_binding_release(&job->binding);
	pk_sandbox_job_free(&job->base);
}

/* Nobody waits for a late job, so the runtime goes on to run the workload. */
static void on_late(struct pk_job *job)
{
	struct pk_sandbox *sandbox = ((struct inspection *)job)->base.sandbox;

	sandbox->now.runtime = 0;
	pk_records_trouble(sandbox, PK_TROUBLE_INSPECTION, -ETIMEDOUT);
}

static void plan_subject(const struct pk_sandbox *sandbox, struct subject *subject)
{
	const struct request *request = &subject->request;
	const struct pk_incarnation *now = &sandbox->now;

	subject->filed =
		pk_slots_find_process(sandbox->env->sensor, request->pid, &subject->known) == 0 &&
		subject->known.life == now->number;
	if (request->reason == FOUND) {
		subject->is_held =
			sandbox->slot->kind == PK_SLOT_CONTAINER && request->pid == now->runtime;
		subject->for_member = !subject->filed || !now->knows_processes;
		subject->for_resolvers = request->at_its_word || now->state_lost;
	} else if (request->reason == ENTERED) {
		subject->for_member = subject->filed && subject->known.image == request->image;
		/* A runtime's process may still have the host's files. */
		subject->for_resolvers = request->is_early && sandbox->slot->kind == PK_SLOT_PLAIN;
	} else {
		subject->for_resolvers = request->is_early;
	}
}

static void start_next(struct pk_sandbox *sandbox)
{
	static const struct pk_job_type type = {inspect, on_inspected, on_late, DEADLINE, false};
	const struct request *queue = (const struct request *)sandbox->to_inspect.data;
	size_t left = sandbox->to_inspect.len / sizeof(*queue);
	const struct pk_learnt *learnt = &sandbox->now.learnt;
	struct inspection *job;
	size_t count = 1;

	if (sandbox->released || !PK_STAGE_IS_WATCHED(sandbox->now.stage))
		left = 0;
	if (!left)
		pk_buf_release(&sandbox->to_inspect);
	if (!left || sandbox->inspection)
		return;
	while (count < MIN(left, BATCH) && queue[0].reason != LIST && queue[count].reason != LIST)
		count++;
	job = calloc(1, sizeof(*job) + count * sizeof(job->subjects[0]));
	if (!job) {
		pk_buf_release(&sandbox->to_inspect);
		pk_records_trouble(sandbox, PK_TROUBLE_INSPECTION, -ENOMEM);
		return;
	}

	pk_binding_set(&job->binding, &sandbox->binding);
	job->sensor = sandbox->env->sensor;
	job->slot = sandbox->slot->index;
	job->plain = sandbox->slot->kind == PK_SLOT_PLAIN;
	job->since = (PK_LOAD(pk_slot_whole(sandbox->slot)->since) ?: pk_clock_now()) +
		     pk_clock_offset();
	job->has_resolv = learnt->resolv;
	job->learnt.resolv_settled = learnt->resolv_settled;
	job->learnt.users = learnt->users;
	job->learnt.view =
		pk_resolve_is_wanted(job->binding.policy) ? learnt->view : PK_VIEW_ITS_OWN;
	pk_linking_begin(&job->linking, sandbox, job->binding.policy);
	job->learnt.inspected = learnt->inspected || !pk_inside_is_wanted(job->binding.policy);
	if (!job->learnt.inspected && learnt->files.len)
		pk_buf_append(&job->learnt.files, learnt->files.data, learnt->files.len);
	for (; job->count < count; job->count++) {
		job->subjects[job->count].request = queue[job->count];
		if (queue[0].reason != LIST)
			plan_subject(sandbox, &job->subjects[job->count]);
	}
	memmove(sandbox->to_inspect.data, queue + count, (left - count) * sizeof(*queue));
	pk_buf_truncate(&sandbox->to_inspect, (left - count) * sizeof(*queue));
	sandbox->inspection = pk_sandbox_submit(sandbox, &job->base, &type);
}

void pk_inspect_members(struct pk_sandbox *sandbox, bool at_its_word, uint32_t runtime)
{
	if (!sandbox->has_room || sandbox->cgroup < 0 || !pk_cgroup_is_populated(sandbox->cgroup))
		return;
	if (runtime && !(sandbox->inspection && sandbox->inspection->is_late))
		sandbox->now.runtime = runtime;
	enqueue(sandbox, (struct request){.reason = LIST, .at_its_word = at_its_word});
	start_next(sandbox);
}

void pk_inspect_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record, size_t size)
{
	struct pk_learnt *learnt = &sandbox->now.learnt;
	struct request request = {.reason = ENTERED,
				  .pid = record->fact.pid,
				  .is_early =
					  !learnt->resolv_settled && learnt->execs < PK_EARLY_EXECS,
				  .image = record->image};
	struct pk_wire_process process;

	if (record->fact.kind == PK_EVENT_EXEC) {
		request.reason = EXECED;
		learnt->execs += request.is_early;
		if (!request.is_early &&
		    ((learnt->view != PK_VIEW_UNSEEN &&
		      (learnt->inspected || !pk_inside_is_wanted(sandbox->binding.policy))) ||
		     sandbox->to_inspect.len >= BATCH * sizeof(request)))
			return;
	} else {
		if (!learnt->users && !learnt->resolv && sandbox->slot->kind == PK_SLOT_PLAIN &&
		    pk_clock_now() - record->time < PROMPT)
			learnt->users = record->fact.entered.users;
		/* Its children need a parent before the worker can say more of it. */
		process = (struct pk_wire_process){.image = record->image,
						   .ppid = record->ppid,
						   .uid = record->uid,
						   .tools = record->tools};
		memcpy(process.program, record->program, sizeof(process.program) - 1);
		introduce(sandbox, request.pid, &process, pk_decode_path(record, size), NULL);
	}
	enqueue(sandbox, request);
	start_next(sandbox);
}

/* The policy's own marks were made from this very root, and the same resolv.conf has been read. */
void pk_inspect_ourselves(struct pk_sandbox *sandbox, bool as_root)
{
	struct pk_mismatches mismatches;

	sandbox->now.learnt.inspected = sandbox->now.learnt.resolv_settled = true;
	sandbox->now.learnt.view = PK_VIEW_ITS_OWN;
	pk_inside_check(&sandbox->binding.policy->expect, (uint32_t)getpid(), as_root, &mismatches);
	tell_mismatches(sandbox, &mismatches);
}
