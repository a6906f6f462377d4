#include "monitor/inspect.h"

#include <linux/capability.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "host/proc.h"
#include "sensor/paths.h"

/* A longer table has a route out within this much. */
#define ROUTES_TEXT_MAX 4096
#define HOST_PID 1

/* Any one of these gives the host away. A container has none unless it is made privileged. */
#define PRIVILEGES (1ULL << CAP_SYS_ADMIN | 1ULL << CAP_SYS_MODULE | 1ULL << CAP_SYS_RAWIO)

static __printf(3, 4) void tell(struct pk_sandbox *sandbox, const char *expected,
				const char *format, ...)
{
	struct pk_event event = {.kind = PK_EVENT_MISMATCH, .time = pk_clock_now(), .count = 1};
	char found[128];
	va_list args;

	va_start(args, format);
	vsnprintf(found, sizeof(found), format, args);
	va_end(args);
	event.mismatch.expected = expected;
	event.mismatch.found = found;
	pk_sandbox_feed(sandbox, &event);
}

/* Both read one line of a table of routes, and say whether it leads off this network stack. */
static bool leads_out_v4(const char *line, char interface[16])
{
	return sscanf(line, "%15s", interface) == 1 && !pk_streq(interface, "Iface") &&
	       !pk_streq(interface, "*");
}

static bool leads_out_v6(const char *line, char interface[16])
{
	return sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %*s %15s", interface) == 1 &&
	       !pk_text_after(line, "fe80") && !pk_text_after(line, "ff");
}

static bool has_route(uint32_t pid, const char *table, bool (*leads_out)(const char *, char *),
		      char interface[16])
{
	char text[ROUTES_TEXT_MAX];
	char *rest = text;

	if (pk_proc_read_small(pid, table, text, sizeof(text)) < 0)
		return false;
	for (char *line; (line = strsep(&rest, "\n")) && rest;)
		if (leads_out(line, interface) && !pk_streq(interface, "lo"))
			return true;
	return false;
}

static bool shares_namespace(uint32_t pid, const char *name)
{
	char file[16], own[64], hosts[64];

	snprintf(file, sizeof(file), "ns/%s", name);
	/* A security module may keep us from init. Our own namespaces are then the best guess. */
	if (pk_proc_read_link(HOST_PID, file, hosts, sizeof(hosts)) < 0)
		pk_proc_read_link((uint32_t)getpid(), file, hosts, sizeof(hosts));
	return pk_proc_read_link(pid, file, own, sizeof(own)) >= 0 && pk_streq(own, hosts);
}

static bool is_privileged(uint32_t pid)
{
	const char *permitted = NULL;
	char status[4096];

	if (pk_proc_read_small(pid, "status", status, sizeof(status)) > 0)
		permitted = pk_proc_field(status, "CapPrm:");
	return permitted && strtoull(permitted, NULL, 16) & PRIVILEGES &&
	       shares_namespace(pid, "user");
}

static void check_expectations(struct pk_sandbox *sandbox, uint32_t pid, bool keeps_privilege)
{
	const struct pk_expectations *expect = &sandbox->binding->policy->expect;
	char interface[16];

	if (expect->no_route && (has_route(pid, "net/route", leads_out_v4, interface) ||
				 has_route(pid, "net/ipv6_route", leads_out_v6, interface)))
		tell(sandbox, "no_route", "has a route out, through %s", interface);
	if (expect->unprivileged && keeps_privilege && is_privileged(pid))
		tell(sandbox, "unprivileged", "has capabilities that give it the host");
	for (size_t i = 0; i < PK_NAMESPACES; i++)
		if (expect->namespaces >> i & 1 && shares_namespace(pid, pk_namespace_names[i]))
			tell(sandbox, "namespaces", "shares the host's %s namespace",
			     pk_namespace_names[i]);
}

static bool is_wanted(const struct pk_policy *policy)
{
	return policy->files.forbids || policy->expect.no_route || policy->expect.unprivileged ||
	       policy->expect.namespaces;
}

/* Until it runs the workload, it has the root and the privileges of whoever sets the sandbox up. */
static bool is_preparing(const struct pk_sandbox *sandbox, uint32_t pid)
{
	struct pk_wire_process process;

	return pk_slots_find_process(sandbox->monitor->sensor, pid, &process) == 0 &&
	       process.preparing;
}

void pk_inspect_process(struct pk_sandbox *sandbox, uint32_t pid)
{
	const struct pk_policy *policy = sandbox->binding->policy;
	__autoclose int root = -1;

	if (sandbox->life.inspected || !sandbox->life.engine || !is_wanted(policy) ||
	    is_preparing(sandbox, pid))
		return;
	root = pk_proc_open(pid, "root", O_PATH | O_DIRECTORY);
	if (root < 0)
		return;
	if (policy->files.forbids)
		pk_paths_mark(sandbox->monitor->sensor, sandbox->slot, &policy->files, root);
	sandbox->life.inspected = true;
	check_expectations(sandbox, pid, true);

	/* One that has ended meanwhile has shown nothing. */
	pk_closep(&root);
	root = pk_proc_open(pid, "root", O_PATH | O_DIRECTORY);
	sandbox->life.inspected = root >= 0;
}

/* The policy's own marks were made from this very root. */
void pk_inspect_ourselves(struct pk_sandbox *sandbox, bool as_root)
{
	sandbox->life.inspected = true;
	check_expectations(sandbox, (uint32_t)getpid(), as_root);
}

void pk_inspect_again(struct pk_sandbox *sandbox)
{
	__autobuf struct pk_buf pids = {};

	PK_STORE(sandbox->slot->marks, 0);
	sandbox->life.inspected = false;
	if (is_wanted(sandbox->binding->policy))
		pk_cgroup_processes(sandbox->cgroup, &pids);
	for (size_t i = 0; i < pk_pids_count(&pids); i++)
		pk_inspect_process(sandbox, pk_pids_at(&pids, i));
}
