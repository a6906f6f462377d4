/* Any bytes as a request, to a daemon with no sandboxes. The reply is always one line of JSON. */
#include "fuzz.h"

#include "base/text.h"
#include "daemon/requested.h"
#include "daemon/requests.h"
#include "monitor/state.h"

/* The linker puts these in the place of the calls that need a kernel: see tests/suites.mk. */
void __wrap_pk_monitor_catch_up(struct pk_monitor *monitor __maybe_unused)
{
}

void __wrap_pk_slots_track_origins(struct pk_sensor *sensor __maybe_unused)
{
}

int __wrap_pk_slots_find_origin(struct pk_sensor *sensor __maybe_unused,
				const struct pk_endpoint *source __maybe_unused,
				struct pk_origin *origin __maybe_unused)
{
	return -ENOENT;
}

/* Nothing loads the hooks, so they are not built. */
const char pk_object_start[1], pk_object_end[1];

/* The other commands would open files, or need a journal. */
static int answer(void *daemon, const char *command, const cJSON *request, struct pk_buf *result,
		  struct pk_error *error)
{
	static const char *const real[] = {"ps", "proxy", "refused", "kill", "freeze", "thaw"};

	for (size_t i = 0; i < ARRAY_SIZE(real); i++)
		if (pk_streq(command, real[i]))
			return pk_requests_answer(daemon, command, request, result, error);
	return pk_fail(error, -EOPNOTSUPP, "no command '%s'", command);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct pk_monitor monitor;
	static struct pk_requested_set none;
	struct pk_daemon daemon = {.monitor = &monitor, .env = &monitor.env, .requested = &none};
	__cleanup(cJSON_Deletep) cJSON *json = NULL;
	__autobuf struct pk_buf reply = {};

	pk_control_answer(&(struct pk_control_handler){.answer = answer, .context = &daemon},
			  (const char *)data, size, &reply);
	require_inert(&reply);
	REQUIRE(strchr(reply.data, '\n') == reply.data + reply.len - 1, reply.data);
	json = cJSON_ParseWithOpts(reply.data, NULL, true);
	REQUIRE(cJSON_GetArraySize(json) == (pk_get(json, "result") ? 1 : 2), reply.data);
	REQUIRE(pk_get(json, "result") || *pk_get_text(json, "error"), reply.data);
	return 0;
}
