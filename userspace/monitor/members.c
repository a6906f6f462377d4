#include "monitor/members.h"

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "monitor/inspect.h"
#include "sensor/decode.h"

/* File times come from a clock that may be this far behind. */
#define TIMESTAMP_LAG (10 * PK_MSEC)

void pk_members_use_resolvers(struct pk_sandbox *sandbox)
{
	const struct pk_resolv *own = sandbox->life.resolv;

	if (sandbox->binding->policy->network.resolver_count)
		PK_STORE(sandbox->slot->resolvers.count, 0);
	else if (own)
		pk_encode_resolvers(own->servers, own->server_count, &sandbox->slot->resolvers);
}

/*
 * We cannot read the file before the workload runs, but can refuse one that has changed since.
 * A sandbox that is older than the watch has to be taken at its word.
 */
static void settle_resolvers(struct pk_sandbox *sandbox, uint32_t pid, bool older_than_watch)
{
	uint64_t since = PK_LOAD(pk_slot_whole(sandbox->slot)->since) + pk_clock_offset();
	__autofree struct pk_resolv *resolv = NULL;
	struct pk_life *life = &sandbox->life;
	bool hosts;
	int r;

	if (life->resolv_settled)
		return;
	hosts = pk_resolv_is_own(pid);
	if (hosts && life->resolv)
		return;
	resolv = malloc(sizeof(*resolv));
	r = resolv ? pk_resolv_read_of(pid, since - (older_than_watch ? 0 : TIMESTAMP_LAG), resolv)
		   : -ENOMEM;
	life->resolv_settled = (r == 0 || r == -ESTALE) && (!hosts || older_than_watch);
	if (r < 0)
		return;
	free(life->resolv);
	life->resolv = TAKE_PTR(resolv);
	pk_members_use_resolvers(sandbox);
}

/*
 * A launcher enters the cgroup first and sets up its mounts after. That is believed only of one
 * that had the host's privilege to: in a user namespace, any workload could pick its resolver.
 */
void pk_members_execed(struct pk_sandbox *sandbox, uint32_t pid)
{
	struct pk_life *life = &sandbox->life;

	if (life->resolv_settled)
		return;
	if (pk_proc_has_our_users(pid))
		settle_resolvers(sandbox, pid, false);
	life->resolv_settled |= ++life->execs >= PK_EARLY_EXECS;
}

static void read_exe(uint32_t pid, char exe[PK_PATH_MAX])
{
	const char *suffix = " (deleted)";
	size_t len;

	pk_proc_read_link(pid, "exe", exe, PK_PATH_MAX);
	len = strlen(exe);
	if (len > strlen(suffix) && pk_streq(exe + len - strlen(suffix), suffix))
		exe[len - strlen(suffix)] = '\0';
}

static void introduce(struct pk_sandbox *sandbox, uint32_t pid)
{
	struct pk_event event = {
		.kind = PK_EVENT_EXEC, .flags = PK_F_ADOPTED, .count = 1, .pid = pid};
	char exe[PK_PATH_MAX], argv[PK_ARGV_MAX];
	struct pk_wire_process process;
	int len;

	/* If it execs in between, its image changes, and the engine sets this aside. */
	if (pk_slots_find_process(sandbox->monitor->sensor, pid, &process) < 0 ||
	    process.life != sandbox->life.number)
		return;
	read_exe(pid, exe);
	len = pk_proc_read_small(pid, "cmdline", argv, sizeof(argv));
	if (!exe[0])
		return;

	event.time = pk_clock_now();
	event.ppid = process.ppid;
	event.uid = process.uid;
	event.tools = process.tools;
	event.image = process.image;
	event.program = process.program;
	event.exec.exe = exe;
	event.exec.argv = argv;
	event.exec.argv_len = len <= 0 ? 0 : (uint32_t)len + (argv[len - 1] != '\0');
	pk_sandbox_feed(sandbox, &event);
}

void pk_members_entered(struct pk_sandbox *sandbox, uint32_t pid)
{
	/* A runtime's process may still have the host's files. */
	if (sandbox->slot->kind == PK_SLOT_PLAIN)
		settle_resolvers(sandbox, pid, false);
	introduce(sandbox, pid);
}

static void file_process(struct pk_sandbox *sandbox, uint32_t pid)
{
	struct pk_sensor *sensor = sandbox->monitor->sensor;
	struct pk_wire_process process = {.image = pk_clock_now(), .uid = UINT32_MAX};
	char exe[PK_PATH_MAX], status[1024];
	struct pk_proc proc;
	uint64_t uid;

	if (pk_proc_read(pid, &proc) < 0 || pk_proc_is_dead(&proc))
		return;
	if (pk_proc_read_small(pid, "status", status, sizeof(status)) > 0 &&
	    pk_proc_number(status, "Uid:", &uid))
		process.uid = (uint32_t)uid;
	read_exe(pid, exe);
	pk_text_copy(process.program, sizeof(process.program), pk_text_basename(exe));
	process.ppid = proc.ppid;
	process.threads = (int32_t)(proc.threads - proc.zombie);

	/* If it exited just before it was filed, no hook will take it off. */
	if (pk_slots_add_process(sensor, sandbox->slot, pid, &process) == 0 &&
	    (pk_proc_read(pid, &proc) < 0 || pk_proc_is_dead(&proc)))
		pk_slots_remove_process(sensor, sandbox->slot, pid);
}

void pk_members_adopt(struct pk_sandbox *sandbox)
{
	__autobuf struct pk_buf pids = {};

	if (pk_sandbox_begin(sandbox) < 0)
		return;
	pk_cgroup_processes(sandbox->cgroup, &pids);
	for (size_t i = 0; i < pk_pids_count(&pids); i++) {
		file_process(sandbox, pk_pids_at(&pids, i));
		settle_resolvers(sandbox, pk_pids_at(&pids, i), true);
		introduce(sandbox, pk_pids_at(&pids, i));
		pk_inspect_process(sandbox, pk_pids_at(&pids, i));
	}
}
