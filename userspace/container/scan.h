/* Finds the containers whose start was not held: those that ran first, or under another runtime. */
#pragma once

#include "container/examine.h"

/* For a process of its own, whose standard input is the gate's. It looks once a second. */
_Noreturn void pk_scan_for_ever(const struct pk_adopter *adopter,
				const struct pk_container_settings *settings);
