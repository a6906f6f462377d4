/* The daemon starts this itself; see container/start_gate.h. */
#include "base/text.h"
#include "container/messages.h"
#include "container/start_gate.h"

int main(int argc, char **argv)
{
	struct pk_error error;
	int r = argc == 4 ? pk_start_gate_run(argv[1], pk_streq(argv[2], "open"), argv[3], &error)
			  : pk_fail(&error, -EINVAL,
				    "usage: " PK_START_GATE " STATE-DIR closed|open SETTINGS");

	if (r < 0)
		pk_log("%s", error.text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
