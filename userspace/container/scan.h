/* Finds the containers whose start was not held: those that ran first, or under another runtime. */
#pragma once

#include "container/settings.h"

/* For a process of its own, whose standard input is the gate's. It looks once a second. */
_Noreturn void pk_scan_for_ever(const char *state_dir,
				const struct pk_container_settings *settings);
