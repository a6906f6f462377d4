/* What a sandbox knows of Landlock, which whoever starts a command applies. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

struct pk_sandbox;
struct pk_tool_call;

/* Equal for policies that ask the same of Landlock, and 0 for one that asks nothing. */
uint64_t pk_landlock_digest(const struct pk_policy *policy);

/* For a sandbox with one command and no calls: the members of its report's `landlock`. */
int pk_sandbox_note_landlock(struct pk_sandbox *sandbox, const char *members);
/* Marks the calls that run under other rules than its policy now asks for. */
void pk_sandbox_mark_outdated(struct pk_sandbox *sandbox);
size_t pk_sandbox_count_outdated(const struct pk_sandbox *sandbox);
/* Appends `landlock` to a call's report; with no call, to the sandbox's. It may have none. */
void pk_sandbox_write_landlock(const struct pk_sandbox *sandbox, const struct pk_tool_call *call,
			       struct pk_buf *out);
