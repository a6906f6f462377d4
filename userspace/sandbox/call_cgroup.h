/* The cgroup of a launched call, within its sandbox's, by its number. */
#pragma once

#define PK_CALL_CGROUP_PREFIX "picket-call-"
#define PK_CALL_CGROUP PK_CALL_CGROUP_PREFIX "%u"
