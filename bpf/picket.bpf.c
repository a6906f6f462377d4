/*
 * The kernel side of picket, as one object. Each header below holds one concern with its maps and
 * programs; userspace/sensor/hooks.c says where each program is attached.
 */
#include "bpf/lib/cgroup.h"
#include "bpf/lib/connect.h"
#include "bpf/lib/disk.h"
#include "bpf/lib/exec.h"
#include "bpf/lib/lsm.h"
#include "bpf/lib/narrow.h"
#include "bpf/lib/outcome.h"
#include "bpf/lib/process.h"
#include "bpf/lib/reclaim.h"
#include "bpf/lib/syscall.h"
#include "bpf/lib/traffic.h"

/* The kernel offers its tracing helpers only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
