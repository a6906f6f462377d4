#include "sensor/migrated.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "sensor/internal.h"
#include "sensor/slots.h"

static bool has_migrated(const struct pk_wire_process *process, const struct pk_slot *slot)
{
	return process->migrated && process->life == slot->life;
}

/* Its entry is deleted before its pid can pass on, so a second look proves the pidfd right. */
static bool kill_process(struct pk_sensor *sensor, const struct pk_slot *slot, uint32_t pid)
{
	__autoclose int fd = pidfd_open((pid_t)pid, 0);
	struct pk_wire_process process;

	return fd >= 0 && pk_slots_find_process(sensor, pid, &process) == 0 &&
	       has_migrated(&process, slot) && pidfd_send_signal(fd, SIGKILL, NULL, 0) == 0;
}

size_t pk_migrated_kill(struct pk_sensor *sensor, const struct pk_slot *slot)
{
	struct pk_wire_process processes[128];
	uint32_t pids[ARRAY_SIZE(processes)];
	uint32_t cursor = 0;
	size_t killed = 0;
	int r = 0;

	while (r == 0 && PK_LOAD(slot->migrations)) {
		uint32_t count = ARRAY_SIZE(pids);

		r = bpf_map_lookup_batch(sensor->maps.processes, &cursor, &cursor, pids, processes,
					 &count, NULL);
		for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++)
			killed += has_migrated(&processes[i], slot) &&
				  kill_process(sensor, slot, pids[i]);
	}
	return killed;
}
