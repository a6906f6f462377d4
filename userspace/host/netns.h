/* Network namespaces. Only the calling thread moves. */
#pragma once

#include "base/macro.h"

/* The inode that names the namespace with this descriptor, or 0. */
uint32_t pk_netns_inode(int netns);
int pk_netns_open_own(void);
/* Through any process that is in it. -ESRCH: none is. */
int pk_netns_open(uint32_t inode);

/* Returns the way back, or an error, for a variable that is __netns_visit. */
int pk_netns_enter(int netns);
void pk_netns_leave(int *ours);
#define __netns_visit __cleanup(pk_netns_leave)
