#include "policy/scope.h"

#include "base/text.h"

bool pk_programs_have(const struct pk_strings *programs, const char *name)
{
	for (size_t i = 0; name && i < programs->count; i++) {
		const char *pattern = programs->items[i];
		size_t len = strcspn(pattern, "*");

		if (strncmp(pattern, name, len) == 0 && (pattern[len] || !name[len]))
			return true;
	}
	return false;
}

static bool have_binary(const struct pk_strings *programs, const struct pk_event *exec)
{
	return pk_programs_have(programs, exec->program) ||
	       pk_programs_have(programs, exec->exec.command) ||
	       pk_programs_have(programs, exec->exec.exe);
}

bool pk_scope_enters(const struct pk_tool *tool, const struct pk_event *exec)
{
	return have_binary(&tool->entry, exec) || pk_programs_have(&tool->entry, exec->exec.script);
}

bool pk_scope_lists(const struct pk_strings *programs, const struct pk_event *exec)
{
	return have_binary(programs, exec) ||
	       ((exec->flags & PK_F_SHEBANG) && pk_programs_have(programs, exec->exec.script));
}

bool pk_scope_allows(const struct pk_tool *tool, const struct pk_event *event, const char *name)
{
	if (event->kind == PK_EVENT_EXEC)
		return !tool->binds_exec || pk_scope_lists(&tool->exec, event);
	if (!tool->binds_network)
		return true;
	if (event->kind == PK_EVENT_LOOKUP)
		return pk_dests_cover_name(&tool->network, name);
	return pk_dests_cover(&tool->network, &event->net.dest, name);
}
