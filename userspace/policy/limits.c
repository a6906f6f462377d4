#include "model/field.h"
#include "policy/sections.h"

void pk_limits_lift(struct pk_limits *limits)
{
	for (size_t i = 0; i < PK_RESOURCES; i++)
		limits->of[i] = PK_UNLIMITED;
}

int pk_read_limits(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static pk_read_fn *const readers[] = {
		[PK_TYPE_COUNT] = pk_read_count,
		[PK_TYPE_SIZE] = pk_read_size,
		[PK_TYPE_DURATION] = pk_read_duration,
	};
	struct pk_key keys[PK_RESOURCES + 2] = {[PK_RESOURCES] = {"egress_to"}}; /* see budgets.c */

	for (size_t i = 0; i < PK_RESOURCES; i++)
		keys[i] = (struct pk_key){pk_resources[i].name, readers[pk_resources[i].type],
					  offsetof(struct pk_limits, of) + i * sizeof(uint64_t)};
	return pk_read_object(reader, node, keys, target);
}
