/* Looks at a sandbox through its first process: at its files, and at what its policy expects. */
#pragma once

#include "monitor/sandbox.h"

/* Does so once in each life and under each policy. If the process is gone, a later one serves. */
void pk_inspect_process(struct pk_sandbox *sandbox, uint32_t pid);
/* For a sandbox that will have our own namespaces, before it has a process. */
void pk_inspect_ourselves(struct pk_sandbox *sandbox, bool as_root);
/* Call when the sandbox has been given another policy. */
void pk_inspect_again(struct pk_sandbox *sandbox);
