#include "sandbox/resolvers.h"

#include <string.h>

#include "sandbox/inspect.h"
#include "sandbox/save.h"

int pk_sandbox_add_resolver(struct pk_sandbox *sandbox, const struct pk_addr *addr)
{
	struct pk_learnt *learnt = &sandbox->now.learnt;
	struct pk_resolv resolv = learnt->resolv ? *learnt->resolv : sandbox->env->resolv;

	if (!sandbox->has_room || !PK_STAGE_IS_WATCHED(sandbox->now.stage))
		return 0;
	for (size_t i = 0; i < resolv.server_count; i++)
		if (memcmp(&resolv.servers[i].addr, addr, sizeof(*addr)) == 0)
			return 0;
	resolv.server_count = MIN(resolv.server_count + 1, PK_RESOLVERS_MAX);
	resolv.servers[resolv.server_count - 1] =
		(struct pk_endpoint){.addr = *addr, .port = PK_DNS_PORT};

	learnt->resolv = learnt->resolv ?: malloc(sizeof(resolv));
	if (!learnt->resolv)
		return -ENOMEM;
	*learnt->resolv = resolv;
	learnt->resolv_settled = true;
	pk_inspect_use_resolvers(sandbox);
	pk_save_within(sandbox, PK_SAVE_SOON);
	return 0;
}
