/* What `picket run` says on stderr. It is held back, since a full pipe would block the monitor. */
#pragma once

#include "base/buf.h"
#include "model/verdict.h"

struct pk_messages {
	bool quiet; /* leave out alerts and denials */
	struct pk_buf held;
};

void pk_messages_add_verdict(struct pk_messages *messages, const struct pk_verdict *verdict);
void pk_messages_add_warning(struct pk_messages *messages, const char *text);
/* Prints what is held; and around it, the denials and the remedy of `report`, unless that is NULL.
 */
void pk_messages_print(struct pk_messages *messages, const char *report, bool observed);
