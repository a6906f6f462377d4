#include "sensor/prove.h"

#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "sensor/internal.h"
#include "sensor/triggers.h"

#define PROBE_SECONDS 30

/* Exits with nothing to say: what it did is in `happened`, which our memories share. */
static _Noreturn void probe(int cgroup, enum pk_proof_depth depth, uint64_t *happened)
{
	/* If we are killed meanwhile, it must not hold our lock or our caller's pipes. */
	dup2(cgroup, STDIN_FILENO);
	close_range(STDOUT_FILENO, ~0U, 0);
	alarm(PROBE_SECONDS);
	for (const struct pk_trigger *trigger = pk_triggers; trigger->what; trigger++)
		if (trigger->depth <= depth && (!trigger->act || trigger->act(STDIN_FILENO)))
			*happened |= UINT64_C(1) << (trigger - pk_triggers);
	_exit(0);
}

/* Returns a bit for each trigger that happened. */
static uint64_t run_probe(int cgroup, enum pk_proof_depth depth)
{
	/* With no exit signal, how our caller treats SIGCHLD does not matter. */
	struct clone_args args = {.flags = CLONE_INTO_CGROUP, .cgroup = (__u64)cgroup};
	uint64_t *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t happened;
	pid_t pid;

	if (shared == MAP_FAILED)
		return 0;
	pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
	if (pid == 0)
		probe(cgroup, depth, shared);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, __WALL));
	happened = *shared;
	munmap(shared, sizeof(*shared));
	return happened;
}

static uint64_t provoke(struct pk_sensor *sensor, enum pk_proof_depth depth)
{
	__autobuf struct pk_buf path = {};
	__autoclose int cgroup = -1;
	uint64_t happened = 0;
	struct pk_error error;
	char own[PATH_MAX];

	if (pk_cgroup_own(own) < 0)
		return 0;
	pk_buf_printf(&path, "%s/picket-probe-%d", own, getpid());
	mkdir(pk_buf_str(&path), 0700);
	cgroup = pk_cgroup_open(AT_FDCWD, pk_buf_str(&path));
	if (cgroup >= 0 && pk_sensor_gate(sensor, cgroup, &error) == 0) {
		/* A failure shows as a hook that did not run. */
		pk_hooks_attach_ancestor(sensor, cgroup);
		happened = run_probe(cgroup, depth);
		pk_hooks_leave_ancestor(sensor, pk_cgroup_id(cgroup));
		pk_sensor_ungate(sensor, pk_cgroup_id(cgroup), false);
	}
	pk_cgroup_remove(AT_FDCWD, pk_buf_str(&path));
	return happened;
}

static struct pk_proof judge(const struct pk_sensor *sensor, const struct bpf_program *program,
			     uint64_t happened)
{
	struct pk_proof proof = {.hook = bpf_program__name(program), .result = PK_PROOF_UNTRIED};
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);

	for (const struct pk_trigger *trigger = pk_triggers; trigger->what; trigger++) {
		for (const pk_program_ref *hook = trigger->hooks; *hook; hook++) {
			if (pk_program(sensor, *hook) != program)
				continue;
			proof.cause = trigger->what;
			if (happened >> (trigger - pk_triggers) & 1)
				proof.result = PK_PROOF_SILENT;
		}
	}
	if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0 && info.run_cnt)
		proof.result = PK_PROOF_FIRED;
	return proof;
}

int pk_prove(struct pk_sensor *sensor, enum pk_proof_depth depth, struct pk_buf *proofs)
{
	/* The kernel counts the runs of every program for as long as this is open. */
	__autoclose int counting = bpf_enable_stats(BPF_STATS_RUN_TIME);
	uint64_t happened = counting < 0 ? 0 : provoke(sensor, depth);
	struct bpf_program *program;

	if (!happened)
		pk_log("warning: the hooks are not proved: cannot start a probe in a cgroup below our own");
	bpf_object__for_each_program(program, sensor->bpf->obj) {
		struct pk_proof proof;

		if (!bpf_program__autoload(program) ||
		    pk_text_after(bpf_program__name(program), "ask_"))
			continue;
		proof = judge(sensor, program, happened);
		pk_buf_append(proofs, &proof, sizeof(proof));
	}
	return proofs->failed ? -ENOMEM : 0;
}

int pk_prove_or_fail(struct pk_sensor *sensor, enum pk_proof_depth depth, struct pk_error *error)
{
	__autobuf struct pk_buf list = {};
	const struct pk_proof *proofs;

	if (pk_prove(sensor, depth, &list) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	proofs = (const struct pk_proof *)list.data;
	for (size_t i = 0; i < list.len / sizeof(*proofs); i++)
		if (proofs[i].result == PK_PROOF_SILENT)
			return pk_fail(
				error, -EOPNOTSUPP,
				"the hook %s is attached but did not run for %s, and there is no tier without it: "
				"see 'picket doctor'",
				proofs[i].hook, proofs[i].cause);
	return 0;
}
