/*
 * Learns what the hooks cannot tell: who a process is that was not born in the sandbox, and the
 * sandbox's resolvers and files. A worker does the reading, one job at a time for each sandbox.
 */
#pragma once

#include "sandbox/state.h"

/*
 * Looks at each process that is in it now. With `at_its_word`, as when it is older than the watch,
 * their view of the files is taken to be the one that they were given. `runtime` is a process that
 * stands still and is yet to run the workload, or 0.
 */
void pk_inspect_members(struct pk_sandbox *sandbox, bool at_its_word, uint32_t runtime);
/* For the record of a process that was put in from outside, or of an exec. */
void pk_inspect_record(struct pk_sandbox *sandbox, const struct pk_wire_record *record,
		       size_t size);
/* For a sandbox that will have our own namespaces, before it has a process. */
void pk_inspect_ourselves(struct pk_sandbox *sandbox, bool as_root);

/* Gives the gate the sandbox's own resolvers, unless its policy names some. */
void pk_inspect_use_resolvers(struct pk_sandbox *sandbox);
