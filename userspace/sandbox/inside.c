#include "sandbox/inside.h"

#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "host/proc.h"

/* A longer table has a route out within this much. */
#define ROUTES_TEXT_MAX 4096
#define HOST_PID 1

/* Any one of these gives the host away. A container has none unless it is made privileged. */
#define PRIVILEGES (1ULL << CAP_SYS_ADMIN | 1ULL << CAP_SYS_MODULE | 1ULL << CAP_SYS_RAWIO)

static __printf(3, 4) void tell(struct pk_mismatches *mismatches, const char *expected,
				const char *format, ...)
{
	struct pk_mismatch *mismatch = &mismatches->items[mismatches->count++];
	va_list args;

	mismatch->expected = expected;
	va_start(args, format);
	vsnprintf(mismatch->found, sizeof(mismatch->found), format, args);
	va_end(args);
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

void pk_inside_check(const struct pk_expectations *expect, uint32_t pid, bool keeps_privilege,
		     struct pk_mismatches *mismatches)
{
	char interface[16];

	mismatches->count = 0;
	if (expect->no_route && (has_route(pid, "net/route", leads_out_v4, interface) ||
				 has_route(pid, "net/ipv6_route", leads_out_v6, interface)))
		tell(mismatches, "no_route", "has a route out, through %s", interface);
	if (expect->unprivileged && keeps_privilege && is_privileged(pid))
		tell(mismatches, "unprivileged", "has capabilities that give it the host");
	for (size_t i = 0; i < PK_NAMESPACES; i++)
		if (expect->namespaces >> i & 1 && shares_namespace(pid, pk_namespace_names[i]))
			tell(mismatches, "namespaces", "shares the host's %s namespace",
			     pk_namespace_names[i]);
}

bool pk_inside_is_wanted(const struct pk_policy *policy)
{
	return policy->files.forbids || policy->expect.no_route || policy->expect.unprivileged ||
	       policy->expect.namespaces;
}

bool pk_inside_is_believed(uint32_t pid, uint32_t given_users)
{
	uint32_t users = pk_proc_users(pid);

	return users && (users == given_users || users == pk_proc_users((uint32_t)getpid()));
}

int pk_inside_open_root(uint32_t pid, uint32_t given_users, bool began_with_ours)
{
	__autoclose int root = pk_proc_open(pid, "root", O_PATH | O_DIRECTORY);

	if (root < 0 || pk_inside_is_believed(pid, given_users))
		return TAKE_FD(root);
	return began_with_ours ? pk_proc_open((uint32_t)getpid(), "root", O_PATH | O_DIRECTORY)
			       : -EPERM;
}

static void read_exe(uint32_t pid, char exe[PK_PATH_MAX])
{
	const char *suffix = " (deleted)";
	size_t len;

	pk_proc_read_link(pid, "exe", exe, PK_PATH_MAX);
	len = strlen(exe);
	if (len > strlen(suffix) && pk_streq(exe + len - strlen(suffix), suffix))
		exe[len - strlen(suffix)] = '\0';
}

int pk_inside_member(uint32_t pid, struct pk_member *member)
{
	struct pk_wire_process *process = &member->process;
	uint64_t uid = UINT32_MAX;
	struct pk_proc proc;
	char status[1024];
	int r = pk_proc_read(pid, &proc);

	if (r < 0 || pk_proc_is_dead(&proc))
		return r < 0 && !pk_proc_is_gone(r) ? r : -ESRCH;
	if (pk_proc_read_small(pid, "status", status, sizeof(status)) > 0)
		pk_proc_number(status, "Uid:", &uid);
	read_exe(pid, member->exe);
	r = pk_proc_read_small(pid, "cmdline", member->argv, sizeof(member->argv));
	member->argv_len = r <= 0 ? 0 : (uint32_t)r + (member->argv[r - 1] != '\0');

	*process = (struct pk_wire_process){.image = pk_clock_now(),
					    .uid = (uint32_t)uid,
					    .ppid = proc.ppid,
					    .threads = (int32_t)(proc.threads - proc.zombie)};
	pk_text_copy(process->program, sizeof(process->program), pk_text_basename(member->exe));
	return 0;
}
