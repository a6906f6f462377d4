/* The daemon starts this itself; see container/start_gate.h. */
#include "api/control.h"
#include "base/text.h"
#include "container/messages.h"
#include "container/start_gate.h"

int main(int argc, char **argv)
{
	struct pk_error error = {"usage: " PK_START_GATE " STATE-DIR closed|open SETTINGS"};

	if (argc == 4 && pk_start_gate_run(&(struct pk_adopter){argv[1], pk_control_ask},
					   pk_streq(argv[2], "open"), argv[3], &error) == 0)
		return EXIT_SUCCESS;
	pk_log("%s", error.text);
	return EXIT_FAILURE;
}
