/* The children of watched directories: those that have a slot, and those that wait for one. */
#pragma once

#include "monitor/state.h"

/* The sandbox in a slot that the hooks gave to a new child, or NULL. */
struct pk_entry *pk_children_claim(struct pk_monitor *monitor, uint32_t index);
void pk_children_claim_all(struct pk_monitor *monitor);
/* Frees the slots of an earlier daemon's sandboxes that are not ours. */
void pk_children_free_others(struct pk_monitor *monitor);

/*
 * Both list the directories, give a slot to each child that has none, and register and report those
 * that there is no room for. The first is for before the loop runs. The second has a worker do the
 * listing, if monitor->listing.wanted and the last was not just now.
 */
void pk_children_list_now(struct pk_monitor *monitor);
void pk_children_list_if_due(struct pk_monitor *monitor);

/* Reports what the hooks have had to do for want of room. */
void pk_children_report(struct pk_monitor *monitor);
