#include "tools/learn/changes.h"

#include "base/json.h"
#include "base/text.h"

/* The members that turn the object `base`, which may be NULL, into `wanted`; but for the rules. */
static void write_changes(const struct pk_node *base, const struct pk_node *wanted, bool top,
			  struct pk_buf *out)
{
	pk_node_for_each(member, wanted) {
		const struct pk_node *old = pk_node_get(base, member->key);
		__autobuf struct pk_buf inner = {};

		if (pk_node_equal(old, member) ||
		    (top && !old && member->type == PK_NODE_OBJECT && !member->count))
			continue;
		if (top && pk_streq(member->key, "rules"))
			continue;
		if (old && old->type == PK_NODE_OBJECT && member->type == PK_NODE_OBJECT) {
			write_changes(old, member, false, &inner);
			if (!inner.len)
				continue;
			pk_json_object(out, member->key);
			pk_json_raw(out, NULL, inner.data);
			pk_json_object_end(out);
		} else {
			pk_node_write_member(member->key, member, out);
		}
	}
	for (const struct pk_node *old = base ? base->first : NULL; old; old = old->next)
		if (old->type != PK_NODE_NULL && !pk_node_get(wanted, old->key) &&
		    !pk_streq(old->key, "description"))
			pk_json_raw(out, old->key, "null");
}

static void write_rule_changes(const struct pk_node *base, const struct pk_node *rules,
			       struct pk_buf *out)
{
	pk_node_for_each(rule, rules) {
		const char *id = pk_node_get(rule, "id")->text;
		const struct pk_node *old = pk_node_find(base, id);

		if (pk_node_equal(old, rule))
			continue;
		pk_json_object(out, NULL);
		if (old)
			pk_json_string(out, "id", id);
		write_changes(old, rule, false, out);
		pk_json_object_end(out);
	}
	for (const struct pk_node *old = base ? base->first : NULL; old; old = old->next) {
		if (pk_node_find(rules, pk_node_get(old, "id")->text))
			continue;
		pk_json_object(out, NULL);
		pk_json_string(out, "id", pk_node_get(old, "id")->text);
		pk_json_bool(out, "enabled", false);
		pk_json_object_end(out);
	}
}

void pk_changes_write(const struct pk_node *base, const struct pk_node *wanted, struct pk_buf *out)
{
	__autobuf struct pk_buf rules = {};

	write_changes(base, wanted, true, out);
	write_rule_changes(pk_node_get(base, "rules"), pk_node_get(wanted, "rules"), &rules);
	out->failed |= rules.failed;
	if (!rules.len)
		return;
	pk_json_array(out, "rules");
	pk_json_raw(out, NULL, rules.data);
	pk_json_array_end(out);
}
