/* `limits.egress_to`, of the sandbox and of its tools. */
#include "base/hash.h"
#include "base/text.h"
#include "policy/sections.h"

/* However an entry is spelled. */
static uint64_t id_of(const struct pk_dest *dest, const char *tool)
{
	uint64_t key[2] = {(uint64_t)dest->first_port << 16 | dest->last_port, dest->wildcard};

	key[0] = pk_hash_keyed(key, tool, strlen(tool));
	if (dest->name)
		return pk_hash_keyed(key, dest->name, strlen(dest->name)) | 1;
	key[1] = dest->cidr.bits + 2U;
	return pk_hash_keyed(key, &dest->cidr.addr, sizeof(dest->cidr.addr)) | 1;
}

static int read_budget(struct pk_doc_reader *reader, const struct pk_node *member, uint32_t tools,
		       const char *tool)
{
	struct pk_policy *policy = reader->policy;
	struct pk_node key = {
		.type = PK_NODE_STRING, .text = member->key, .place = member->key_place};
	struct pk_budget budget = {.tools = tools, .node = member};
	const struct pk_budget *same;
	int r;

	if (policy->budget_count == PK_BUDGETS_MAX)
		return pk_read_fail(
			reader, &key,
			"a policy may have at most %d entries of \"egress_to\", with its tools'",
			PK_BUDGETS_MAX);
	budget.dests = (struct pk_dests){PK_ARENA_NEW(reader->arena, struct pk_dest, 1), 1};
	if (!budget.dests.items)
		return pk_read_no_memory(reader);
	r = pk_read_dest(reader, &key, budget.dests.items)
		    ?: pk_read_size(reader, member, &budget.limit);
	if (r < 0)
		return r;
	budget.id = id_of(budget.dests.items, tool);
	same = pk_policy_find_budget(policy, budget.id);
	if (same)
		return pk_read_fail(reader, &key,
				    "\"%.300s\" is the same destination as \"%.300s\": keep one",
				    member->key, same->dests.items->text);
	policy->budgets[policy->budget_count++] = budget;
	return 0;
}

static int read_scope(struct pk_doc_reader *reader, const struct pk_node *scope, uint32_t tools,
		      const char *tool)
{
	const struct pk_node *node = pk_node_get(pk_node_get(scope, "limits"), "egress_to");
	int r;

	if (!node || node->type == PK_NODE_NULL)
		return 0;
	r = pk_read_expect(reader, node, PK_NODE_OBJECT);
	pk_node_for_each(member, node)
		if (r == 0 && member->type != PK_NODE_NULL)
			r = read_budget(reader, member, tools, tool);
	return r;
}

/* Even a name that "*" covers is no address, so the two kinds never take each other's place. */
static uint32_t narrower_than(const struct pk_policy *policy, const struct pk_budget *wide)
{
	uint32_t narrower = 0;

	for (size_t i = 0; i < policy->budget_count; i++) {
		const struct pk_budget *other = &policy->budgets[i];

		if (other->tools == wide->tools &&
		    pk_dest_contains(wide->dests.items, other->dests.items) &&
		    !pk_dest_contains(other->dests.items, wide->dests.items))
			narrower |= 1U << i;
	}
	return narrower;
}

int pk_budgets_read(struct pk_doc_reader *reader, const struct pk_node *document)
{
	const struct pk_node *tools = pk_node_get(document, "tools");
	struct pk_policy *policy = reader->policy;
	int r = read_scope(reader, document, 0, "");

	for (size_t i = 0; r == 0 && i < policy->tool_count; i++)
		r = read_scope(reader, pk_node_get(tools, policy->tools[i].name), 1U << i,
			       policy->tools[i].name);
	for (size_t i = 0; i < policy->budget_count; i++)
		policy->budgets[i].narrower = narrower_than(policy, &policy->budgets[i]);
	return r;
}

const struct pk_budget *pk_policy_find_budget(const struct pk_policy *policy, uint64_t id)
{
	for (size_t i = 0; i < policy->budget_count; i++)
		if (policy->budgets[i].id == id)
			return &policy->budgets[i];
	return NULL;
}

const struct pk_budget *pk_policy_budget_named(const struct pk_policy *policy, uint32_t tools,
					       const char *text)
{
	for (size_t i = 0; i < policy->budget_count; i++)
		if (policy->budgets[i].tools == tools &&
		    pk_streq(policy->budgets[i].dests.items->text, text))
			return &policy->budgets[i];
	return NULL;
}
