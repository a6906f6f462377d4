/* Userspace cannot see the identity by which the hooks know a file, so it asks here. */
#include "bpf/lib/inode.h"

/* Run with a descriptor and an index. A program returns 32 bits, so this is one word of it. */
SEC("raw_tp")
int ask_identity(struct bpf_raw_tracepoint_args *call)
{
	struct file *file = current_file((__u32)call->args[0]);
	union {
		struct pk_file_id id;
		int words[4];
	} identity;

	identify_inode(BPF_CORE_READ(file, f_inode), &identity.id);
	return identity.words[WITHIN(call->args[1], 4)];
}
