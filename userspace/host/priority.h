#pragma once

/* For a thread that watches: it runs soon after it wakes, on however busy a host. */
int pk_priority_raise(void);
/* For a helper: it gives up the claims on memory and on the CPU that it had from the daemon. */
void pk_priority_step_down(void);
