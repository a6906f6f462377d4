#include "daemon/proxy.h"

#include <ctype.h>
#include <netinet/in.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/events.h"
#include "sandbox/sandbox.h"

int pk_proxy_expect(struct pk_daemon *daemon, const cJSON *request __maybe_unused,
		    struct pk_buf *result __maybe_unused, struct pk_error *error __maybe_unused)
{
	pk_slots_track_origins(daemon->env->sensor);
	return 0;
}

/* Log formats give numbers bare or quoted, and "-" for none. */
static int read_port(const cJSON *request, uint16_t *port)
{
	const cJSON *value = pk_get(request, "port");
	const char *text = pk_get_text(request, "port");
	uint64_t number = pk_get_count(request, "port");

	if (value && !cJSON_IsNumber(value) && !cJSON_IsNull(value) && !pk_streq(text, "-") &&
	    pk_units_parse_count(text, UINT16_MAX, &number) < 0)
		return -EINVAL;
	*port = (uint16_t)number;
	return number > UINT16_MAX ? -EINVAL : 0;
}

static int read_dest(const cJSON *request, char name[PK_NAME_MAX], struct pk_event *event,
		     struct pk_error *error)
{
	const char *host = pk_get_text(request, "host");
	size_t len;

	if (!*host)
		return pk_fail(error, -EINVAL, "a refusal needs a \"host\"");
	if (pk_endpoint_parse(host, 0, &event->net.dest) < 0) {
		event->flags |= pk_text_copy(name, PK_NAME_MAX, host) ? 0 : PK_F_TRUNCATED;
		for (len = 0; name[len]; len++)
			name[len] = (char)tolower((unsigned char)name[len]);
		if (len > 1 && name[len - 1] == '.')
			name[len - 1] = '\0';
		event->net.name = name;
	}
	if (read_port(request, &event->net.dest.port) < 0)
		return pk_fail(error, -EINVAL, "\"port\" must be a number from 0 to 65535");
	return 0;
}

struct search {
	const char *name;
	struct pk_sandbox *found;
};

static void consider(void *context, struct pk_sandbox *sandbox)
{
	struct pk_sandbox_info info = pk_sandbox_info(sandbox);
	struct search *search = context;

	if (!search->found && !info.removed && pk_streq(info.name, search->name))
		search->found = sandbox;
}

/* Leaves *sandbox NULL for a client that is none of ours: a proxy may serve others too. */
static int find_client(struct pk_monitor *monitor, const cJSON *request,
		       struct pk_sandbox **sandbox, uint32_t *pid, struct pk_error *error)
{
	const char *client = pk_get_text(request, "client");
	const char *name = pk_get_text(request, "sandbox");
	struct pk_endpoint source;
	struct pk_origin origin;
	char address[PK_ADDR_TEXT];
	uint64_t port;
	char *colon;

	if (*name) {
		struct search search = {.name = name};

		pk_monitor_for_each(monitor, consider, &search);
		*sandbox = search.found;
		return *sandbox ? 0
				: pk_fail(error, -ENOENT, "there is no sandbox named '%s'", name);
	}

	/* There is always a port, so an IPv6 address is unambiguous even without its brackets. */
	pk_text_copy(address, sizeof(address), client);
	colon = strrchr(address, ':');
	if (colon)
		*colon = '\0';
	if (!colon || pk_units_parse_count(colon + 1, UINT16_MAX, &port) < 0 ||
	    pk_endpoint_parse(address, (uint16_t)port, &source) < 0)
		return pk_fail(error, -EINVAL,
			       "a refusal needs a \"sandbox\", or a \"client\" as ADDRESS:PORT");

	if (pk_slots_find_origin(pk_monitor_env(monitor)->sensor, &source, &origin) < 0)
		return 0;
	*sandbox = pk_monitor_find_slot(monitor, origin.slot);
	if (*sandbox && pk_sandbox_info(*sandbox).incarnation != origin.life)
		*sandbox = NULL;
	*pid = origin.pid;
	return 0;
}

int pk_proxy_refused(struct pk_daemon *daemon, const cJSON *request, struct pk_buf *result,
		     struct pk_error *error)
{
	struct pk_event event = {.kind = PK_EVENT_CONNECT,
				 .flags = PK_F_DENIED | PK_F_PREVENTED | PK_F_PROXY,
				 .count = 1,
				 .uid = UINT32_MAX,
				 .net.protocol = IPPROTO_TCP};
	struct pk_monitor *monitor = daemon->monitor;
	struct pk_sandbox *sandbox = NULL;
	char name[PK_NAME_MAX];
	int r;

	/* A daemon that started afresh has not heard that a proxy reports. */
	pk_slots_track_origins(daemon->env->sensor);
	pk_monitor_catch_up(monitor);
	r = read_dest(request, name, &event, error)
		    ?: find_client(monitor, request, &sandbox, &event.pid, error);
	if (r < 0)
		return r;
	pk_json_bool(result, NULL, sandbox && pk_sandbox_take_denial(sandbox, &event));
	return 0;
}
