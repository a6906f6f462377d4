/* The options that `create`, `set` and `run --daemon` share, as members of a request to the API. */
#pragma once

#include "base/buf.h"
#include "cli/cli.h"

#define PK_OPTION_PHASE                                           \
	{                                                         \
		"phase", 0, "PHASE", "one of the policy's phases" \
	}
#define PK_OPTION_HIDE                                                           \
	{                                                                        \
		"hide", 0, "PATH", "keep this file or directory from your calls" \
	}
#define PK_OPTION_LABEL                                        \
	{                                                      \
		"label", 0, "KEY=VALUE", "goes in its records" \
	}

/* Reads a policy's files, and has them hidden. */
int pk_cli_write_terms(const struct pk_args *args, struct pk_buf *members, struct pk_error *error);
/* Refuses an option that is no duration. */
int pk_cli_check_duration(const struct pk_args *args, const char *name, struct pk_error *error);
