/* The data that all the programs share. */
#include "bpf/lib/stream_table.h"

struct pk_shared shared;
const volatile struct pk_settings settings;

/*
 * The linker of bpftool 7.1 fails if two objects list one kfunc. So only this one says __ksym,
 * which the compiler records only for a function that is called.
 */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

__global bool list_kfuncs(void)
{
	return bpf_rdonly_cast(NULL, 0);
}

/* The layout is read from BTF, which has only the types that some declaration names. */
struct wire_types {
	struct pk_exec_record exec;
	struct pk_act_record act;
	struct pk_dns_record dns;
#include "wire_enums.h"
};

__global bool list_types(struct wire_types *types)
{
	return types;
}

/* The kernel offers its tracing helpers only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
