/* Landlock's rules for a call, made in its sandbox's view but outside its cgroup. */
#pragma once

#include "launch/command.h"
#include "run/refusal.h"

/* `name` and `text` are those of the policy in force. */
int pk_refuse_prepare(const struct pk_command_plan *plan, const char *name, const char *text,
		      struct pk_refusal *refusal, struct pk_error *error);
