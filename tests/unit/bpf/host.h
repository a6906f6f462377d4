/* Stand-ins for what the kernel gives the hooks' readers. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "bpf/wire.h"

#define __global static __attribute__((unused))
#define WITHIN(index, power_of_two) ((index) & ((power_of_two)-1))
#define AT_MOST(value, bound)                        \
	({                                           \
		__u64 value_ = (value);              \
		value_ < (bound) ? value_ : (bound); \
	})
#define bpf_loop(count, callback, context, flags)                                    \
	for (__u32 step_ = 0; step_ < (count) && !callback(step_, context); step_++) \
	(void)(flags)
