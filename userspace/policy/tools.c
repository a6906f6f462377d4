/* The sections that list programs: `exec` and `tools`. */
#include "base/text.h"
#include "policy/sections.h"

#define PROGRAMS_MAX 1024

int pk_read_program(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const char *star;
	int r = pk_read_string(reader, node, target);

	if (r < 0)
		return r;
	star = strchr(node->text, '*');
	if (!*node->text || (star && star[1]) || strchr(node->text, '?'))
		return pk_read_mismatch(reader, node, "a program, with at most a final \"*\"");
	if (*node->text == ' ' || node->text[strlen(node->text) - 1] == ' ')
		return pk_read_mismatch(reader, node, "a program with no space around it");
	if (*node->text != '/' && strchr(node->text, '/'))
		return pk_read_mismatch(reader, node, "a program's name or its absolute path");
	if (*node->text != '/' && strlen(node->text) >= PK_PROGRAM_MAX)
		return pk_read_fail(
			reader, node,
			"a program's name has at most %d bytes; end a longer one with \"*\"",
			PK_PROGRAM_MAX - 1);
	return 0;
}

static int read_programs(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *programs = target;

	if (node->count > PROGRAMS_MAX)
		return pk_read_fail(reader, node, "%zu programs are more than the limit of %d",
				    node->count, PROGRAMS_MAX);
	return pk_read_list(reader, node, pk_read_program, sizeof(*programs->items),
			    &programs->items, &programs->count);
}

static void add_key(struct pk_buf *keys, const char *text, uint32_t uses)
{
	pk_buf_append(keys, &(struct pk_listed_key){text, uses}, sizeof(struct pk_listed_key));
}

/* A wildcard also covers what lies in the directories below it, whatever the name. */
static void add_script_name(struct pk_buf *keys, const char *path)
{
	add_key(keys, strchr(path, '*') ? "*" : pk_text_basename(path), PK_KEY_MAY_BE_SCRIPT);
}

/*
 * A name that the system has means the system's file, and no new one of that name. A path that was
 * a link means what it led to, and not what the sandbox may put in its place. A binary's path
 * allows no script.
 */
static void add_keys(struct pk_policy *policy, struct pk_buf *keys, const char *entry,
		     const struct pk_link *link)
{
	bool script = pk_links_find(&policy->links, PK_LINK_SCRIPT, entry);
	bool wild = strchr(entry, '*');
	bool may_be_script = *entry == '/' && (script || wild || !link);
	uint32_t uses;

	if (*entry == '/')
		uses = link && link->targets.count && !wild ? 0 : PK_KEY_FILE;
	else if (link)
		uses = PK_KEY_OLD_FILE | (script ? PK_KEY_SCRIPT : 0);
	else
		uses = PK_KEY_FILE | PK_KEY_SCRIPT;
	if (may_be_script)
		add_script_name(keys, entry);
	add_key(keys, entry, uses | PK_KEY_ENTERS);
	policy->names_scripts |= may_be_script || script;

	for (size_t i = 0; link && i < link->targets.count; i++) {
		const char *target = link->targets.items[i];

		add_key(keys, target,
			(*target == '/' ? PK_KEY_FILE : PK_KEY_OLD_FILE) | PK_KEY_ENTERS);
		if (script && *target == '/')
			add_script_name(keys, target);
	}
}

static int compile_programs(struct pk_doc_reader *reader, const struct pk_strings *programs,
			    struct pk_program_keys *keys)
{
	__autobuf struct pk_buf all = {};

	for (size_t i = 0; i < programs->count; i++) {
		const struct pk_link *link;
		int r = pk_read_ask_link(reader, PK_LINK_PROGRAM, programs->items[i], false, &link);

		if (r < 0)
			return r;
		add_keys(reader->policy, &all, programs->items[i], link);
	}
	*keys = (struct pk_program_keys){pk_read_keep(reader, &all),
					 all.len / sizeof(*keys->items)};
	return keys->items ? 0 : pk_read_no_memory(reader);
}

int pk_read_exec(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"allow", read_programs, offsetof(struct pk_policy, exec)},
		{},
	};
	struct pk_policy *policy = target;
	int r = pk_read_object(reader, node, keys, policy);

	policy->binds_exec = policy->exec.items;
	return r ?: compile_programs(reader, &policy->exec, &policy->exec_keys);
}

/* A tool may run itself again. */
static int allow_entries(struct pk_doc_reader *reader, struct pk_tool *tool)
{
	size_t count = tool->exec.count + tool->entry.count;
	const char **items = PK_ARENA_NEW(reader->arena, const char *, count);

	if (!items)
		return pk_read_no_memory(reader);
	memcpy(items, tool->exec.items, tool->exec.count * sizeof(*items));
	memcpy(items + tool->exec.count, tool->entry.items, tool->entry.count * sizeof(*items));
	tool->exec = (struct pk_strings){items, count};
	return 0;
}

static int read_tool(struct pk_doc_reader *reader, const struct pk_node *node, struct pk_tool *tool)
{
	static const struct pk_key keys[] = {
		{"description", pk_read_note, 0},
		{"entry", read_programs, offsetof(struct pk_tool, entry)},
		{"exec", read_programs, offsetof(struct pk_tool, exec)},
		{"network", pk_read_allowed, offsetof(struct pk_tool, network)},
		{"limits", pk_read_limits, offsetof(struct pk_tool, limits)},
		{},
	};
	int r;

	tool->name = node->key;
	pk_limits_lift(&tool->limits);
	r = pk_read_check_name(reader, &node->key_place, node->key);
	r = r ?: pk_read_object(reader, node, keys, tool);
	if (r < 0)
		return r;
	if (!tool->entry.count)
		return pk_read_fail(reader, node,
				    "tool \"%s\" needs an \"entry\": the programs that start it",
				    tool->name);
	tool->binds_exec = tool->exec.items;
	tool->binds_network = tool->network.items;
	r = tool->binds_exec ? allow_entries(reader, tool) : 0;
	r = r ?: compile_programs(reader, &tool->entry, &tool->entry_keys);
	return r ?: compile_programs(reader, &tool->exec, &tool->exec_keys);
}

int pk_read_tools(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_policy *policy = target;
	int r = pk_read_expect(reader, node, PK_NODE_OBJECT);

	pk_node_for_each(member, node) {
		if (r < 0 || member->type == PK_NODE_NULL)
			continue;
		if (policy->tool_count == PK_TOOLS_MAX)
			return pk_read_fail(reader, member, "a policy may have at most %d tools",
					    PK_TOOLS_MAX);
		r = read_tool(reader, member, &policy->tools[policy->tool_count++]);
	}
	return r;
}

int pk_policy_find_tool(const struct pk_policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->tool_count; i++)
		if (pk_streq(policy->tools[i].name, name))
			return (int)i;
	return -1;
}
