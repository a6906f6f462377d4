/* What one daemon leaves on disk for the next: the directory of saved sandboxes. */
#pragma once

#include "monitor/state.h"

int pk_takeover_open(struct pk_monitor *monitor, struct pk_error *error);
/* Says in the journal what the time without a daemon has cost. */
void pk_takeover_report(struct pk_monitor *monitor);
/* Ends the saved sandboxes that nothing has taken up. */
void pk_takeover_end_others(struct pk_monitor *monitor, const struct pk_binding *binding);
/* Saves every sandbox, and if that worked, tells the next daemon so. It turns the loop. */
void pk_takeover_hand_over(struct pk_monitor *monitor);
