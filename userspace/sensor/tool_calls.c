#include "sensor/tool_calls.h"

#include "sensor/internal.h"

uint32_t pk_sensor_number_call(struct pk_slot *slot)
{
	return PK_ADD(slot->calls, 1);
}

int pk_sensor_begin_call(struct pk_sensor *sensor, const struct pk_slot *slot, uint32_t pid,
			 uint32_t number, uint32_t tools)
{
	return pk_sensor_ask(sensor->bpf->progs.ask_call_begin, (int)slot->index, pid,
			     (uint64_t)tools << 32 | number);
}

int pk_sensor_find_call(struct pk_sensor *sensor, uint64_t life, uint32_t number,
			struct pk_wire_tool_call *call)
{
	return bpf_map_lookup_elem(sensor->maps.tool_calls,
				   &(struct pk_tool_call_key){.life = life, .number = number},
				   call);
}

int pk_sensor_contain_call(struct pk_sensor *sensor, uint64_t life, uint32_t number)
{
	return pk_sensor_ask(sensor->bpf->progs.ask_call_kill, 0, life, number);
}
