#pragma once

/* For a thread that watches: it runs soon after it wakes, on however busy a host. */
int pk_priority_raise(void);
