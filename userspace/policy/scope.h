/* What the lists of programs say of an exec. The kernel's hooks decide the same way. */
#pragma once

#include "model/event.h"
#include "policy/policy.h"

/* Whether the exec's program, command, path or script is one of the tool's entries. */
bool pk_scope_enters(const struct pk_tool *tool, const struct pk_event *exec);
/* Whether its program, command or path is listed, or the script that the kernel ran. */
bool pk_scope_lists(const struct pk_program_keys *keys, const struct pk_event *exec);
/* For an exec, a connection or a lookup. `name` is the one behind a connection, or NULL. */
bool pk_scope_allows(const struct pk_tool *tool, const struct pk_event *event, const char *name);
