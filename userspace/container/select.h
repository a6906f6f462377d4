/* Which containers are taken: those with the label, and those that a selector matches. */
#pragma once

#include "container/identity.h"
#include "container/settings.h"

/*
 * If the container is selected, appends what the daemon needs to know of it, as a JSON object. Of a
 * partial identity, nothing means only that it cannot tell.
 */
void pk_select_container(const struct pk_identity *identity,
			 const struct pk_container_settings *settings, struct pk_buf *out);
/* Whether a container that joins a pod with a kernel of its own can change the pod's selection. */
bool pk_select_looks_at_members(const struct pk_container_settings *settings);
