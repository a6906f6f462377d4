#include "policy/scope.h"

static bool names_binary(const char *text, const struct pk_event *exec)
{
	return pk_program_matches(text, exec->program) ||
	       pk_program_matches(text, exec->exec.command) ||
	       pk_program_matches(text, exec->exec.exe);
}

bool pk_scope_enters(const struct pk_tool *tool, const struct pk_event *exec)
{
	for (size_t i = 0; i < tool->entry_keys.count; i++) {
		const struct pk_listed_key *key = &tool->entry_keys.items[i];

		if (key->uses & PK_KEY_ENTERS && (names_binary(key->text, exec) ||
						  pk_program_matches(key->text, exec->exec.script)))
			return true;
	}
	return false;
}

bool pk_scope_lists(const struct pk_program_keys *keys, const struct pk_event *exec)
{
	bool old = !(exec->flags & PK_F_FRESH);
	uint32_t as_file = PK_KEY_FILE | (old ? PK_KEY_OLD_FILE : 0);
	uint32_t as_script = 0;

	if (exec->flags & PK_F_SHEBANG)
		as_script =
			PK_KEY_SCRIPT |
			(old && pk_program_runs_scripts(exec->program) ? PK_KEY_MAY_BE_SCRIPT : 0);
	for (const struct pk_listed_key *key = keys->items; key < keys->items + keys->count; key++)
		if ((key->uses & as_file && names_binary(key->text, exec)) ||
		    (key->uses & as_script && pk_program_matches(key->text, exec->exec.script)))
			return true;
	return false;
}

bool pk_scope_allows(const struct pk_tool *tool, const struct pk_event *event, const char *name)
{
	if (event->kind == PK_EVENT_EXEC)
		return !tool->binds_exec || pk_scope_lists(&tool->exec_keys, event);
	if (!tool->binds_network)
		return true;
	if (event->kind == PK_EVENT_LOOKUP)
		return pk_dests_cover_name(&tool->network, name);
	if (event->net.hello)
		return pk_dests_cover_hello(&tool->network, &event->net.dest, name);
	return pk_dests_cover(&tool->network, &event->net.dest, name);
}
