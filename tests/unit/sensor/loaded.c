#include "loaded.h"

#include "engine/rig.h"

int open_sensor(void **state)
{
	struct pk_sensor_config config = {
		.sandboxes = 2, .processes = 16, .fleet = true, .hooks.base_tier = true};
	struct pk_error error;

	if (geteuid() == 0 && pk_sensor_open(&config, (struct pk_sensor **)state, &error) < 0)
		fail_msg("%s", error.text);
	return 0;
}

int close_sensor(void **state)
{
	pk_sensor_close(*state);
	return 0;
}

struct pk_sensor *loaded_sensor(void **state)
{
	if (!*state) {
		print_message("only root can load the hooks\n");
		skip();
	}
	return *state;
}
