#include "engine/remedy.h"

#include "base/text.h"
#include "engine/mistakes.h"
#include "model/describe.h"
#include "policy/doc.h"
#include "policy/scope.h"

#define FIRST_EPHEMERAL_PORT 32768

/* Steps, each of which changes one list. */
struct advice {
	const struct pk_policy *policy;
	struct pk_buf *out;
	size_t start;
};

static struct pk_buf *next_step(struct advice *advice)
{
	if (advice->out->len > advice->start)
		pk_buf_puts(advice->out, ", and ");
	return advice->out;
}

static void step(struct advice *advice, bool add, const char *value, const char *section,
		 const char *name, const char *list)
{
	pk_buf_puts(next_step(advice), add ? "add \"" : "remove \"");
	pk_text_display(advice->out, value);
	pk_buf_printf(advice->out, "\" %s %s.%s%s%s", add ? "to" : "from", section, name ?: "",
		      name ? "." : "", list);
}

static void add_to_tools(struct advice *advice, const struct pk_view *view, const char *value,
			 const char *list)
{
	const struct pk_policy *policy = advice->policy;

	for (size_t i = 0; view->event->flags & PK_F_TOOL_SCOPE && i < policy->tool_count; i++)
		if (view->event->tools >> i & 1 &&
		    !pk_scope_allows(&policy->tools[i], view->event, view->name))
			step(advice, true, value, "tools", policy->tools[i].name, list);
}

/* An entry with such a name means the system's file alone. We know only of those that are listed.
 */
static bool names_system_program(const struct pk_policy *policy, const char *name)
{
	return pk_links_find(&policy->links, PK_LINK_PROGRAM, name);
}

static void name_program(const struct pk_policy *policy, const struct pk_event *exec,
			 struct pk_buf *out)
{
	const char *exe = exec->exec.exe ?: "", *program = exec->program ?: "";
	const char *script = exec->flags & PK_F_SHEBANG ? exec->exec.script : NULL;
	size_t stable = pk_path_stable_part(exe);
	char slashed[PK_PROGRAM_MAX + 1] = "/";

	pk_text_copy(slashed + 1, PK_PROGRAM_MAX, program);
	if (!(exec->flags & PK_F_FRESH) || exec->flags & (PK_F_MEMFD | PK_F_TRUNCATED))
		pk_buf_puts(out,
			    script && !names_system_program(policy, script) ? script : program);
	else if (!exe[stable])
		pk_buf_puts(out, exe);
	else if (!pk_path_stable_part(slashed))
		pk_buf_printf(out, "%.*s*", (int)(pk_text_basename(exe) - exe), exe);
	else if (names_system_program(policy, program))
		pk_buf_printf(out, "%.*s/*", (int)stable, exe);
	else
		pk_buf_puts(out, program);
}

static void advise_exec(struct advice *advice, const struct pk_view *view)
{
	__autobuf struct pk_buf program = {};

	name_program(advice->policy, view->event, &program);
	add_to_tools(advice, view, pk_buf_str(&program), "exec");
	/* For a script that was not the listed one, although its name was. */
	for (size_t i = 0; advice->out->len == advice->start &&
			   view->event->flags & PK_F_TOOL_SCOPE && i < advice->policy->tool_count;
	     i++)
		if (view->event->tools >> i & 1 && advice->policy->tools[i].binds_exec)
			step(advice, true, pk_buf_str(&program), "tools",
			     advice->policy->tools[i].name, "exec");
	if (view->event->flags & PK_F_EXEC_SCOPE)
		step(advice, true, pk_buf_str(&program), "exec", NULL, "allow");
}

static void remove_denials(struct advice *advice, const struct pk_view *view)
{
	const struct pk_dests *deny = &advice->policy->network.deny;
	const struct pk_event *event = view->event;
	const char *last = "";

	for (struct pk_dest *dest = deny->items; dest < deny->items + deny->count; dest++)
		if ((event->kind == PK_EVENT_LOOKUP
			     ? !pk_dest_has_ports(dest) &&
				       pk_dests_cover_name(&(struct pk_dests){dest, 1}, view->name)
			     : pk_dest_covers(dest, &event->net.dest, view->name)) &&
		    !pk_streq(PK_TAKE(last, dest->text), dest->text))
			step(advice, false, dest->text, "network", NULL, "deny");
	/* Another name of the same address is denied. */
	if (advice->out->len == advice->start)
		pk_buf_puts(advice->out,
			    "remove the names that lead to this address from network.deny");
}

/* No entry has a name that is missing, or that has a byte which the hooks show as '?'. */
static bool lacks_server_name(const struct pk_event *event)
{
	return event->net.hello &&
	       (event->net.hello != PK_HELLO_NAMED || strchr(event->net.name ?: "?", '?'));
}

static void advise_network(struct advice *advice, const struct pk_view *view)
{
	const struct pk_policy *policy = advice->policy;
	const struct pk_dests *allow = &policy->network.allow;
	const struct pk_event *event = view->event;
	const struct pk_endpoint *peer = &event->net.dest;
	bool lookup = event->kind == PK_EVENT_LOOKUP;
	bool allowed = lookup		  ? pk_dests_cover_name(allow, view->name)
		       : event->net.hello ? pk_dests_cover_hello(allow, peer, view->name)
					  : pk_dests_cover(allow, peer, view->name);
	bool explained = event->flags & (PK_F_LISTED | PK_F_TOOL_SCOPE | PK_F_PROXY);
	__autobuf struct pk_buf dest = {};

	/* If its name is allowed already, the answer has expired, or came by a denied alias. */
	if (lookup)
		pk_buf_puts(&dest, view->name ?: "");
	else
		pk_describe_dest(peer, allowed && !explained ? NULL : view->name, true, &dest);

	if (event->flags & PK_F_METADATA) {
		pk_buf_puts(advice->out, "no policy can allow a cloud metadata address");
	} else if (event->flags & PK_F_PROXY) {
		pk_buf_printf(advice->out, "add \"%s\" to the proxy's own allowlist",
			      pk_buf_str(&dest));
	} else if (lacks_server_name(event)) {
		pk_buf_printf(advice->out, "set network.server_names to \"%s\"",
			      event->net.hello == PK_HELLO_NAMELESS ? "check" : "off");
	} else if (!lookup && !explained && !event->net.hello &&
		   pk_dests_cover(allow, peer, NULL)) {
		pk_buf_puts(advice->out,
			    "no policy can allow a packet that may be sent on elsewhere, "
			    "or anything but a query to a DNS server");
	} else if (event->flags & PK_F_LOOPBACK && !explained && !lookup &&
		   policy->network.loopback == PK_LOOPBACK_NONE &&
		   peer->port >= FIRST_EPHEMERAL_PORT) {
		pk_buf_puts(advice->out, "set network.loopback to \"own\"");
	} else {
		if (event->flags & PK_F_LISTED)
			remove_denials(advice, view);
		add_to_tools(advice, view, pk_buf_str(&dest), "network");
		if (!(allowed || (event->flags & PK_F_LOOPBACK && !lookup &&
				  policy->network.loopback == PK_LOOPBACK_ANY)) ||
		    advice->out->len == advice->start)
			step(advice, true, pk_buf_str(&dest), "network", NULL, "allow");
	}
}

static bool has_allow_list(const struct pk_policy *policy, const char *list)
{
	return pk_node_get(pk_node_get(pk_node_get(policy->document, "files"), list), "allow");
}

/* Without a deny entry, an allow entry that was an exception to it would mean "only here". */
static void remove_entry(struct advice *advice, const struct pk_file_entry *entry, uint32_t access,
			 const char *list)
{
	const struct pk_files *files = &advice->policy->files;

	step(advice, false, entry->written ?: entry->path, "files", list, "deny");
	if (files->entries[entry->parent].forbids & access)
		step(advice, true, entry->written ?: entry->path, "files", list, "allow");
	else if (!(files->entries->forbids & access) && has_allow_list(advice->policy, list))
		step(advice, true, "/", "files", list, "allow");
}

static void advise_access(struct advice *advice, const struct pk_event *event, uint32_t access,
			  const char *list)
{
	const struct pk_files *files = &advice->policy->files;
	const char *path = event->act.path ?: "", *exception = event->act.exception ?: "";
	const struct pk_file_entry *own = pk_files_find(files, path);
	const struct pk_file_entry *denier = pk_files_denier(files, own, access);
	const struct pk_file_pattern *pattern = pk_files_pattern_against(files, path, access);

	if (pattern) {
		if (pk_path_can_be_listed(path))
			step(advice, true, path, "files", list, "allow");
		else
			step(advice, false, pattern->written, "files", list, "deny");
		return;
	}
	if (denier && strlen(exception) > strlen(denier->path) && !denier->is_prefix) {
		denier = NULL;
	} else if (!denier && event->act.entry) {
		/* It is known by its identity, under a path that no such entry covers. */
		denier = pk_files_denier(files, pk_files_find(files, event->act.entry), access);
	}
	if (denier)
		remove_entry(advice, denier, access, list);
	else if (*exception)
		step(advice, true, exception, "files", list, "allow");
}

static bool is_pattern_of(const struct pk_files *files, const char *entry, uint32_t access)
{
	for (size_t i = 0; entry && i < files->pattern_count; i++)
		if (files->patterns[i].denies & access &&
		    pk_streq(files->patterns[i].written, entry))
			return true;
	return false;
}

/* A directory cannot be moved while anything in it is denied. */
static void advise_move(struct advice *advice, const struct pk_event *event, uint32_t access,
			const char *list)
{
	const struct pk_files *files = &advice->policy->files;
	const char *path = event->act.path ?: "";

	for (const struct pk_file_entry *entry = pk_files_first_below(files, path, access);
	     entry && entry < files->entries + files->count && pk_path_covers(path, entry->path);
	     entry++)
		if (entry->denies & access &&
		    !(event->act.forbidden & access && pk_streq(entry->path, path)))
			remove_entry(advice, entry, access, list);
	if (event->act.forbidden & PK_ACCESS_MOVE && is_pattern_of(files, event->act.entry, access))
		step(advice, false, event->act.entry, "files", list, "deny");
}

static void advise_file(struct advice *advice, const struct pk_event *event)
{
	uint32_t forbidden = event->act.forbidden;

	if (is_pattern_of(&advice->policy->files, event->act.entry, PK_ACCESS_CANARY) &&
	    (event->flags & PK_F_CANARY || forbidden & PK_ACCESS_MOVE)) {
		step(advice, false, event->act.entry, "files", NULL, "canaries");
	} else if (event->flags & PK_F_CANARY && event->act.entry) {
		const struct pk_files *files = &advice->policy->files;
		const struct pk_file_entry *canary = pk_files_denier(
			files, pk_files_find(files, event->act.entry), PK_ACCESS_CANARY);

		if (canary)
			step(advice, false, canary->written ?: canary->path, "files", NULL,
			     "canaries");
	}
	if (!(event->flags & PK_F_DENIED))
		return;
	forbidden = forbidden ?: event->flags & PK_F_WRITE ? PK_ACCESS_WRITE : PK_ACCESS_READ;
	if (forbidden & PK_ACCESS_READ)
		advise_access(advice, event, PK_ACCESS_READ, "read");
	if (forbidden & PK_ACCESS_WRITE)
		advise_access(advice, event, PK_ACCESS_WRITE, "write");
	if (event->act.operation == PK_OP_RENAME) {
		advise_move(advice, event, PK_ACCESS_READ, "read");
		advise_move(advice, event, PK_ACCESS_WRITE, "write");
	}
	if (advice->out->len == advice->start)
		pk_buf_puts(advice->out, "no entry can allow a file whose path picket cannot see");
	else if (event->flags & PK_F_UNPERMITTED)
		pk_buf_puts(advice->out,
			    "; its own permissions, or a read-only mount, refuse it too");
}

bool pk_describe_remedy(const struct pk_policy *policy, struct pk_view *view, struct pk_buf *out)
{
	const struct pk_event *event = view->event;
	bool denied = event->flags & (PK_F_DENIED | PK_F_TOOL_SCOPE | PK_F_EXEC_SCOPE);
	struct advice advice = {policy, out, out->len};

	if (event->kind == PK_EVENT_LIMIT && event->limit.budget)
		pk_describe(
			event->tools
				? "raise \"{budget}\" in tools.{tool}.limits.egress_to above {used}"
				: "raise \"{budget}\" in limits.egress_to above {used}",
			view, 0, out);
	else if (event->kind == PK_EVENT_LIMIT)
		pk_describe(event->tools ? "raise tools.{tool}.limits.{resource} above {used}"
					 : "raise limits.{resource} above {used}",
			    view, 0, out);
	else if (event->kind == PK_EVENT_FILE)
		advise_file(&advice, event);
	else if (denied && event->kind == PK_EVENT_EXEC)
		advise_exec(&advice, view);
	else if (denied && (event->kind == PK_EVENT_CONNECT || event->kind == PK_EVENT_LOOKUP))
		advise_network(&advice, view);
	else if (denied && event->kind == PK_EVENT_SOCKET && (event->flags & PK_F_PACKET))
		pk_buf_puts(out, "set network.packet_sockets to true");
	return out->len > advice.start;
}

void pk_describe_verdict_remedy(const struct pk_policy *policy, const struct pk_rule *rule,
				enum pk_action action, struct pk_view *view, struct pk_buf *out)
{
	const uint32_t verdicts = PK_F_DENIED | PK_F_TOOL_SCOPE | PK_F_EXEC_SCOPE | PK_F_CANARY;

	if (!rule) {
		pk_buf_printf(out, "raise score.%s, or lower the score of the rules that raised it",
			      pk_action_names[action]);
		return;
	}
	/* Allowing the act helps only if the rule minds whether it is allowed. */
	if (!(rule->flags_tested & verdicts || view->event->kind == PK_EVENT_LIMIT) ||
	    !pk_describe_remedy(policy, view, out))
		pk_buf_printf(out, "add {\"id\": \"%s\", \"enabled\": false} to rules", rule->id);
}
