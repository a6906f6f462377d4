/* Userspace cannot see the identity by which the hooks know a file, so it marks one through here.
 */
#include "bpf/lib/marks.h"

/* Run by userspace, with a descriptor, a set, a struct pk_path_rule and a slot's index. */
SEC("raw_tp")
int ask_mark(struct bpf_raw_tracepoint_args *call)
{
	struct file *file = current_file((__u32)call->args[0]);
	struct pk_mark mark = {.slot = (__u32)call->args[3]};
	struct pk_mark_key key = {.set = call->args[1]};
	__u64 rule = call->args[2];

	identify_inode(BPF_CORE_READ(file, f_inode), &key.file);
	if (key.set == PK_MARKS_ROOT) {
		shared.root = key.file;
		return 0;
	}
	__builtin_memcpy(&mark.rule, &rule, sizeof(rule));
	return (int)bpf_map_update_elem(&file_marks, &key, &mark, BPF_ANY);
}
