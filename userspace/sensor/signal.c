#include "sensor/signal.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "sensor/internal.h"
#include "sensor/slots.h"

/* With a `call` of 0, those that have migrated. */
struct chosen {
	uint64_t life;
	uint32_t call;
};

static bool is_chosen(const struct pk_wire_process *process, struct chosen chosen)
{
	return process->life == chosen.life &&
	       (chosen.call ? process->call == chosen.call : process->migrated);
}

/* Its entry is deleted before its pid can pass on, so a second look proves the pidfd right. */
static bool kill_process(struct pk_sensor *sensor, struct chosen chosen, uint32_t pid)
{
	__autoclose int fd = pidfd_open((pid_t)pid, 0);
	struct pk_wire_process process;

	return fd >= 0 && pk_slots_find_process(sensor, pid, &process) == 0 &&
	       is_chosen(&process, chosen) && pidfd_send_signal(fd, SIGKILL, NULL, 0) == 0;
}

struct sweep {
	struct pk_sensor *sensor;
	struct chosen chosen;
	size_t killed;
};

static void kill_if_chosen(void *context, uint32_t pid, const struct pk_wire_process *process)
{
	struct sweep *sweep = context;

	sweep->killed += is_chosen(process, sweep->chosen) &&
			 kill_process(sweep->sensor, sweep->chosen, pid);
}

static size_t kill_chosen(struct pk_sensor *sensor, struct chosen chosen)
{
	struct sweep sweep = {sensor, chosen, 0};

	pk_slots_for_each_process(sensor, chosen.life, kill_if_chosen, &sweep);
	return sweep.killed;
}

size_t pk_signal_migrated(struct pk_sensor *sensor, const struct pk_slot *slot)
{
	return PK_LOAD(slot->migrations) ? kill_chosen(sensor, (struct chosen){slot->life, 0}) : 0;
}

size_t pk_signal_call(struct pk_sensor *sensor, uint64_t life, uint32_t number)
{
	return kill_chosen(sensor, (struct chosen){life, number});
}
