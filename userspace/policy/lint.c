#include "policy/lint.h"

#include <sys/stat.h>

#include "base/text.h"
#include "policy/lint_rule.h"
#include "policy/scope.h"

static bool acts_on(const struct pk_policy *policy, enum pk_resource resource, uint64_t limit,
		    const struct pk_budget *budget)
{
	struct pk_event event = {
		.kind = PK_EVENT_LIMIT,
		.tools = budget ? budget->tools : 0,
		.limit = {resource, limit + 1, limit, budget ? budget->dests.items->text : NULL}};
	char line[PK_LINE_MAX];
	struct pk_view view = {.tool_names = policy->tool_names, .event = &event, .line = line};

	for (size_t i = 0; i < policy->rules->count; i++)
		if ((policy->rules->items[i].kinds & PK_KIND(PK_EVENT_LIMIT)) &&
		    pk_test_matches(&policy->rules->items[i].where, &view))
			return true;
	return false;
}

static int lint_limits(struct pk_doc_reader *reader)
{
	const struct pk_policy *policy = reader->policy;
	int r = 0;

	for (enum pk_resource i = 0; !r && i < PK_RESOURCES; i++) {
		const struct pk_node *node =
			pk_node_get(pk_node_get(policy->document, "limits"), pk_resources[i].name);

		if (!pk_lint_is_shipped(node) && policy->limits.of[i] != PK_UNLIMITED &&
		    !acts_on(policy, i, policy->limits.of[i], NULL))
			r = pk_read_warn(reader, node, "no rule acts when limits.%s is passed",
					 pk_resources[i].name);
	}
	return r;
}

/* Of two entries that are alike, the earlier one covers the later. */
static const struct pk_dest *covering(const struct pk_dests *dests, const struct pk_dest *dest,
				      bool own_list)
{
	for (size_t i = 0; i < dests->count; i++) {
		const struct pk_dest *other = &dests->items[i];

		if (pk_dest_contains(other, dest) &&
		    (!own_list || other < dest || !pk_dest_contains(dest, other)))
			return other;
	}
	return NULL;
}

/* A name may resolve to any address, so only entries of one sort can be told apart. */
static bool may_overlap(const struct pk_policy *policy, const struct pk_dest *dest)
{
	for (size_t i = 0; i < policy->network.allow.count; i++) {
		struct pk_dest other = policy->network.allow.items[i];

		if (other.last_port < dest->first_port || other.first_port > dest->last_port)
			continue;
		other.first_port = dest->first_port;
		other.last_port = dest->last_port;
		if ((other.name && !dest->name) || pk_dest_contains(&other, dest) ||
		    pk_dest_contains(dest, &other))
			return true;
	}
	return !dest->name && pk_addr_is_loopback(&dest->cidr.addr);
}

static int lint_dest(struct pk_doc_reader *reader, const struct pk_node *node,
		     const struct pk_dests *list, const struct pk_dest *dest)
{
	const struct pk_policy *policy = reader->policy;
	const struct pk_dest *other;

	if (covering(&policy->network.metadata, dest, false))
		return pk_read_warn(reader, node,
				    "\"%s\" is a metadata address, which stays denied", dest->text);
	other = covering(&policy->network.deny, dest, false);
	if (other)
		return pk_read_warn(reader, node, "\"%s\" is shadowed by \"%s\" in network.deny",
				    dest->text, other->text);
	other = covering(list, dest, true);
	if (other)
		return pk_read_warn(reader, node,
				    "\"%s\" is shadowed by \"%s\", which allows it already",
				    dest->text, other->text);
	if (list != &policy->network.allow && !may_overlap(policy, dest))
		return pk_read_warn(
			reader, node,
			"\"%s\" is not in network.allow, and a tool can only narrow that",
			dest->text);
	return 0;
}

static int lint_dests(struct pk_doc_reader *reader, const struct pk_node *node,
		      const struct pk_dests *list)
{
	int r = 0;

	node = node && node->first ? node->first : node;
	for (size_t i = 0; !r && node && i < list->count; i++, node = node->next)
		r = lint_dest(reader, node, list, &list->items[i]);
	return r;
}

/* A phase may allow more, and a policy that allows nothing is meant for `--allow`. */
static int lint_budget(struct pk_doc_reader *reader, const struct pk_budget *budget)
{
	const struct pk_policy *policy = reader->policy;
	const struct pk_dest *dest = budget->dests.items;

	if (!acts_on(policy, PK_RES_EGRESS, budget->limit, budget))
		return pk_read_warn(reader, budget->node,
				    "no rule acts when the budget for \"%s\" is passed",
				    dest->text);
	if (policy->network.allow.count && !policy->phases.count && !may_overlap(policy, dest))
		return pk_read_warn(
			reader, budget->node,
			"nothing counts against \"%s\", as network.allow has no such %s",
			dest->text, dest->name ? "name" : "address");
	return 0;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Looks for the name, and then for each of its beginnings with a "*". */
static bool is_listed(const struct pk_strings *sorted, const char *name)
{
	char pattern[PK_PROGRAM_MAX + 1] = "";
	const char *key = pattern;

	pk_text_copy(pattern, PK_PROGRAM_MAX, name);
	for (size_t len = strlen(pattern) + 1;
	     !bsearch(&key, sorted->items, sorted->count, sizeof(key), by_text);) {
		if (!len--)
			return false;
		memcpy(pattern + len, "*", 2);
	}
	return true;
}

static bool leads_to_listed(const struct pk_policy *policy, const struct pk_strings *sorted,
			    const char *name)
{
	const struct pk_link *link = pk_links_find(&policy->links, PK_LINK_PROGRAM, name);

	/* The list may have another name for the same file. */
	for (size_t i = 0; link && i < link->targets.count; i++)
		if (pk_scope_lists(
			    &policy->exec_keys,
			    &(struct pk_event){.program = pk_text_basename(link->targets.items[i]),
					       .exec.exe = link->targets.items[i]}))
			return true;
	return is_listed(sorted, name);
}

static int lint_spelling(struct pk_doc_reader *reader, const struct pk_node *node,
			 const struct pk_strings *programs)
{
	struct stat info;
	int r = 0;

	for (size_t i = 0; !r && i < programs->count; i++) {
		const char *entry = programs->items[i];

		if (*entry == '/' && (!*pk_text_basename(entry) ||
				      (stat(entry, &info) == 0 && S_ISDIR(info.st_mode))))
			r = pk_read_warn(
				reader, node,
				"\"%s\" is a directory, and can never match; end it with \"/*\"",
				entry);
		else if (strchr(pk_text_basename(entry), ' '))
			r = pk_read_warn(
				reader, node,
				"\"%s\" can never match a command line: list the program alone",
				entry);
	}
	return r;
}

static const char *doubt_about_text(const char *text)
{
	if (strpbrk(text, "$?[{") || strstr(text, "/~"))
		return "is taken as it stands: it has no variable, and no wildcard but \"*\" and \"**\"";
	return NULL;
}

static const char *doubt_about_pattern(const struct pk_files *files,
				       const struct pk_file_pattern *pattern)
{
	for (size_t i = 0; i < files->pattern_count; i++)
		if (files->patterns[i].denies & pattern->allows &&
		    pk_streq(files->patterns[i].text, pattern->text))
			return "is both allowed and denied, and the allow entry can never match";
	return doubt_about_text(pattern->text);
}

static int lint_sets(struct pk_doc_reader *reader, const struct pk_node *watch)
{
	const struct pk_files *files = &reader->policy->files;
	int r = 0;

	for (size_t i = 0; !r && i < files->set_count; i++) {
		const struct pk_node *set = pk_node_get(watch, files->set_names[i]);

		if (pk_lint_is_shipped(set))
			continue;
		if (set->count && !(files->filled_sets >> i & 1))
			r = pk_read_warn(reader, set,
					 "set \"%s\" only leaves files out, and so is empty",
					 set->key);
		else if (set->count && !(files->wanted.any >> i & 1) && !files->wanted.modes)
			r = pk_read_warn(
				reader, set,
				"no rule could match an allowed act on set \"%s\", so it makes no event",
				set->key);
		pk_node_for_each(entry, set)
			if (!r && doubt_about_text(entry->text))
				r = pk_read_warn(reader, entry, "\"%s\" %s", entry->text,
						 doubt_about_text(entry->text));
	}
	return r;
}

static const char *doubt_about(const struct pk_file_entry *entry)
{
	static const char *const devices =
		"/dev/null|/dev/zero|/dev/full|/dev/random|/dev/urandom|/dev/tty";

	if (doubt_about_text(entry->path))
		return doubt_about_text(entry->path);
	if (entry->allows & entry->denies)
		return "is both allowed and denied, and the allow entry can never match";
	if (entry->denies && pk_choice_index(devices, entry->path) >= 0)
		return "can never match, as that device is always allowed";
	return NULL;
}

static int lint_files(struct pk_doc_reader *reader)
{
	const struct pk_node *node = pk_node_get(reader->policy->document, "files");
	const struct pk_files *files = &reader->policy->files;
	int r = 0;

	for (size_t i = 0; !r && i < files->count; i++)
		if (doubt_about(&files->entries[i]))
			r = pk_read_warn(reader, node, "\"%s\" %s",
					 i ? files->entries[i].path : "/",
					 doubt_about(&files->entries[i]));
	for (size_t i = 0; !r && i < files->pattern_count; i++) {
		const struct pk_file_pattern *pattern = &files->patterns[i];
		const char *doubt = doubt_about_pattern(files, pattern);

		if (doubt && (!i || pattern[-1].written != pattern->written))
			r = pk_read_warn(reader, node, "\"%s\" %s", pattern->written, doubt);
	}
	return r ?: lint_sets(reader, pk_node_get(node, "watch"));
}

static int lint_programs(struct pk_doc_reader *reader, const struct pk_node *node,
			 const struct pk_strings *programs)
{
	const struct pk_strings *allowed = &reader->policy->exec;
	__autofree const char **items = calloc(allowed->count + 1, sizeof(*items));
	struct pk_strings sorted = {items, allowed->count};
	int r = 0;

	if (!items)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < allowed->count; i++) {
		items[i] = allowed->items[i];
		/* A path may stand for any name. */
		if (*items[i] == '/')
			return 0;
	}
	qsort(items, sorted.count, sizeof(*items), by_text);
	for (size_t i = 0; !r && reader->policy->binds_exec && i < programs->count; i++)
		if (!strpbrk(programs->items[i], "*/") &&
		    !leads_to_listed(reader->policy, &sorted, programs->items[i]))
			r = pk_read_warn(
				reader, node,
				"\"%s\" is not in exec.allow, and a tool can only narrow that",
				programs->items[i]);
	return r;
}

int pk_policy_lint(struct pk_policy *policy)
{
	const struct pk_node *tools = pk_node_get(policy->document, "tools");
	struct pk_error error;
	struct pk_doc_reader reader = {.arena = &policy->arena, .error = &error, .policy = policy};
	int r;

	r = lint_dests(&reader, pk_node_get(pk_node_get(policy->document, "network"), "allow"),
		       &policy->network.allow);
	r = r ?: lint_limits(&reader);
	for (size_t i = 0; i < policy->budget_count; i++)
		r = r ?: lint_budget(&reader, &policy->budgets[i]);
	r = r ?: lint_files(&reader);
	r = r ?: lint_spelling(&reader, pk_node_get(policy->document, "exec"), &policy->exec);
	for (size_t i = 0; i < policy->tool_count; i++) {
		const struct pk_tool *tool = &policy->tools[i];
		const struct pk_node *node = pk_node_get(tools, tool->name);

		r = r ?: lint_dests(&reader, pk_node_get(node, "network"), &tool->network);
		r = r
			    ?: lint_spelling(&reader, node,
					     tool->binds_exec ? &tool->exec : &tool->entry);
		r = r ?: lint_programs(&reader, pk_node_get(node, "entry"), &tool->entry);
		if (!r && tool->limits.of[PK_RES_FAILED_FORKS] != PK_UNLIMITED)
			r = pk_read_warn(&reader, node,
					 "failed_forks is counted only for the whole sandbox");
		if (!r && tool->binds_exec)
			r = lint_programs(
				&reader, pk_node_get(node, "exec"),
				&(struct pk_strings){tool->exec.items,
						     tool->exec.count - tool->entry.count});
	}
	for (size_t i = 0; i < policy->rules->count; i++)
		r = r ?: pk_lint_rule(&reader, &policy->rules->items[i]);
	return r;
}

int pk_policy_list_unprevented(struct pk_policy *policy)
{
	const uint32_t seen_after = PK_KIND(PK_EVENT_SYSCALL) | PK_KIND(PK_EVENT_FILE);
	const struct pk_node *files = pk_node_get(policy->document, "files");
	const struct pk_node *tools = pk_node_get(policy->document, "tools");
	const struct pk_node *exec =
		policy->binds_exec ? pk_node_get(policy->document, "exec") : NULL;
	struct pk_error error;
	struct pk_doc_reader reader = {.arena = &policy->arena, .error = &error, .policy = policy};
	int r = 0;

	for (size_t i = 0; !exec && i < policy->tool_count; i++)
		if (policy->tools[i].binds_exec)
			exec = pk_node_get(pk_node_get(tools, policy->tools[i].name), "exec");
	if (!pk_lint_is_shipped(exec))
		r = pk_read_warn(
			&reader, exec,
			"the base tier only sees a forbidden exec, and kills as it returns; "
			"refusing it takes the LSM tier");
	if (!r && !pk_lint_is_shipped(files) && policy->files.forbids && !policy->files.refuse)
		r = pk_read_warn(
			&reader, files,
			"the base tier only sees a file being opened or changed, once that "
			"has happened; refusing it takes the LSM tier");
	for (size_t i = 0; !r && i < policy->rules->count; i++) {
		const struct pk_rule *rule = &policy->rules->items[i];

		if ((rule->kinds & seen_after) && rule->action == PK_ACTION_KILL &&
		    !pk_lint_is_shipped(rule->node))
			r = pk_read_warn(&reader, rule->node,
					 "the base tier only sees what rule \"%s\" kills for, once "
					 "the call has returned",
					 rule->id);
	}
	return r;
}
