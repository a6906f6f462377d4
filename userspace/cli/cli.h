/* Commands and their options. One table feeds the parser, --help and completion. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "sensor/choice.h"

#define PK_STATE_DIR "/var/lib/picket"

enum {
	PK_EXIT_OK,
	PK_EXIT_FAILED,
	PK_EXIT_USAGE,
};

struct pk_option {
	const char *name;
	char letter;
	const char *value; /* what --help calls its value; NULL for a switch */
	const char *help;
};

#define PK_OPTION_STATE_DIR                                                                   \
	{                                                                                     \
		"state-dir", 0, "DIR", "the instance's directory (default: " PK_STATE_DIR ")" \
	}

#define PK_HELP_NAME \
	"NAME is a sandbox's name, id or cgroup, a container's id, or [NAMESPACE/]POD/CONTAINER."

#define PK_OPTIONS_HOOKS                                                                          \
	{"tier", 0, "TIER", "auto, or base to leave out the LSM tier (default: auto)"},           \
	{                                                                                         \
		"syscall-hooks", 0, "KIND", "auto, wide for all calls, or narrow (default: auto)" \
	}

struct pk_args;

struct pk_command {
	const char *name;
	const char *operands; /* as the usage line shows them */
	const char *summary;
	const char *details;
	const struct pk_option *options; /* ends with a zeroed row; --help is implied */
	int min_operands;
	int max_operands; /* -1 for any number */
	bool wraps;	  /* runs a command: options end at the first operand, misuse exits 125 */
	bool has_subject; /* with `wraps`: one operand comes first, with options around it */
	bool hidden;
	int (*main)(const struct pk_args *args); /* returns the exit status */
};

struct pk_args {
	const struct pk_command *command;
	char **argv;	 /* from the command's name on */
	char **operands; /* ends with NULL */
	int operand_count;
	struct pk_given {
		const struct pk_option *option;
		const char *value;
	} * given;
	size_t given_count;
};

/* Ends with NULL. */
extern const struct pk_command *const pk_commands[];

/* argv[0] is the command's name. Returns the exit status. */
int pk_cli_dispatch(const struct pk_command *command, int argc, char **argv);

bool pk_args_has(const struct pk_args *args, const char *name);
/* The last value given, or `fallback`. */
const char *pk_args_value(const struct pk_args *args, const char *name, const char *fallback);
/* Every value given, in an array to free that ends with NULL; NULL if memory ran out. */
const char **pk_args_values(const struct pk_args *args, const char *name, size_t *count);

const char *pk_args_state_dir(const struct pk_args *args);
int pk_args_hooks(const struct pk_args *args, struct pk_hook_choice *hooks, struct pk_error *error);

/* Both print the message and return the exit status that goes with it. */
int pk_cli_misuse(const struct pk_args *args, const char *format, ...) __printf(2, 3);
int pk_cli_failed(const struct pk_error *error);
