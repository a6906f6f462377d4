#include "engine/remedy.h"

#include "model/describe.h"
#include "policy/scope.h"

/* The first tool that the process is in and that does not allow the act. */
static const char *refusing_tool(const struct pk_policy *policy, const struct pk_view *view)
{
	for (size_t i = 0; i < policy->tool_count; i++)
		if ((view->event->tools >> i & 1) &&
		    !pk_scope_allows(&policy->tools[i], view->event, view->name))
			return policy->tools[i].name;
	return "TOOL";
}

static void remedy_exec(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out)
{
	uint32_t flags = view->event->flags;

	pk_describe(flags & PK_F_SHEBANG ? "add \"{script}\" to " : "add \"{program}\" to ", view,
		    0, out);
	if (flags & PK_F_TOOL_SCOPE)
		pk_buf_printf(out, "tools.%s.exec", refusing_tool(policy, view));
	if (flags & PK_F_EXEC_SCOPE)
		pk_buf_puts(out, flags & PK_F_TOOL_SCOPE ? " and exec.allow" : "exec.allow");
}

static void remedy_network(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out)
{
	const struct pk_event *event = view->event;
	bool lookup = event->kind == PK_EVENT_LOOKUP;

	if (event->flags & PK_F_METADATA) {
		pk_buf_puts(out, "no policy can allow a cloud metadata address");
		return;
	}
	pk_buf_puts(out, event->flags & PK_F_LISTED ? "remove what covers \"" : "add \"");
	if (lookup)
		pk_describe("{name}", view, 0, out);
	else
		pk_describe_dest(&event->net.dest, view->name, true, out);

	if (event->flags & PK_F_LISTED)
		pk_buf_puts(out, "\" from network.deny");
	else if (event->flags & PK_F_TOOL_SCOPE)
		pk_buf_printf(out, "\" to tools.%s.network", refusing_tool(policy, view));
	else if (event->flags & PK_F_PROXY)
		pk_buf_puts(out, "\" to the proxy's own allowlist");
	else
		pk_buf_puts(out, "\" to network.allow");
}

bool pk_describe_remedy(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out)
{
	const struct pk_event *event = view->event;
	bool denied = event->flags & (PK_F_DENIED | PK_F_TOOL_SCOPE);

	if (event->kind == PK_EVENT_LIMIT)
		pk_describe(event->tools ? "raise tools.{tool}.limits.{resource} above {used}"
					 : "raise limits.{resource} above {used}",
			    view, 0, out);
	else if (event->kind == PK_EVENT_EXEC &&
		 (event->flags & (PK_F_TOOL_SCOPE | PK_F_EXEC_SCOPE)))
		remedy_exec(policy, view, out);
	else if (denied && (event->kind == PK_EVENT_CONNECT || event->kind == PK_EVENT_LOOKUP))
		remedy_network(policy, view, out);
	else if (denied && event->kind == PK_EVENT_FILE)
		pk_describe(event->flags & PK_F_WRITE ? "add \"{path}\" to files.write.allow"
						      : "add \"{path}\" to files.read.allow",
			    view, 0, out);
	else if (denied && event->kind == PK_EVENT_SOCKET && (event->flags & PK_F_PACKET))
		pk_buf_puts(out, "set network.packet_sockets to true");
	else
		return false;
	return true;
}
