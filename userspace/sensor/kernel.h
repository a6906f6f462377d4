/* What the running kernel would do with a hook, asked before one is loaded. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

struct btf;

bool pk_kernel_forbids(enum bpf_prog_type type, enum bpf_attach_type place);

/* Such a kernel loads LSM programs, and then cannot attach them. */
bool pk_kernel_lacks_trampolines(const struct btf *kernel);

/* The name of a BPF helper that the hooks need and the kernel lacks, or NULL. */
const char *pk_kernel_missing_helper(void);

/* True if in doubt, as is the next. A function that is inlined can be hooked, but in vain. */
bool pk_kernel_may_inline_across_files(void);

/* The setting can change. `setting` starts as -1, and becomes a descriptor for the next time. */
bool pk_kernel_preempts(int *setting);

/* Whether the BPF program of this id is loaded. True if in doubt. */
bool pk_kernel_has_program(__u32 id);

const char *pk_libbpf_version(void);
