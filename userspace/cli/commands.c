#include "cli/cli.h"

/* In the order of `picket --help`. Most are defined in the file of their name. */
/* clang-format off */
#define COMMANDS(X) \
	X(run) \
	X(daemon) \
	X(create) \
	X(exec) \
	X(set) \
	X(rm) \
	X(ps) \
	X(why) \
	X(hook) \
	X(top) \
	X(events) \
	X(check) \
	X(test) \
	X(replay) \
	X(learn) \
	X(explain) \
	X(export) \
	X(report) \
	X(kill) \
	X(freeze) \
	X(thaw) \
	X(reload) \
	X(scout) \
	X(manual) \
	X(detach) \
	X(refused) \
	X(doctor) \
	X(selftest) \
	X(selftest_act)
/* clang-format on */

#define DECLARE(name) extern const struct pk_command pk_command_##name;
#define LIST(name) &pk_command_##name,

COMMANDS(DECLARE)

const struct pk_command *const pk_commands[] = {COMMANDS(LIST) NULL};
