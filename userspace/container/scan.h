/*
 * Finds the containers whose start was not held: those that ran first, or under another runtime.
 * It also follows what an engine can change in one that runs.
 */
#pragma once

#include <signal.h>

#include "container/examine.h"

/* Has it look now. Until it is ready for this signal, the signal is ignored. */
#define PK_SCAN_WAKE SIGURG

/* For a process of its own, whose standard input is the gate's. It looks at least once a second. */
_Noreturn void pk_scan_for_ever(const struct pk_adopter *adopter,
				const struct pk_container_settings *settings);
