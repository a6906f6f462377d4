/* Keeps the daemon going while its sandboxes take all they can, with no more power than it needs.
 */
#pragma once

/* How each step went: 0, or a negative errno. */
struct pk_hardening {
	int oom;
	int priority;
	int capabilities;
};

/* Call before any thread starts, as capabilities belong to each. Then stderr never blocks. */
void pk_harden_daemon(struct pk_hardening *result);
/* Call once the start can no longer fail. Tells of what was refused. */
void pk_harden_go_live(const struct pk_hardening *result);
