/* Finds the connections that a process holds, for userspace to ask the gate about. */
#include "bpf/lib/common.h"

/* Run by userspace, over the files of one process. */
SEC("iter/task_file")
int ask_sockets(struct bpf_iter__task_file *item)
{
	struct task_struct *task = item->task;
	struct file *file = item->file;
	struct socket *socket = file ? bpf_sock_from_file(file) : NULL;
	struct pk_descriptor found = {.fd = item->fd};
	__u32 family, state;

	if (!task || !socket)
		return 0;
	family = socket->sk->__sk_common.skc_family;
	state = socket->sk->__sk_common.skc_state;
	found.thread = (__u32)task->pid;
	if ((family == AF_INET || family == AF_INET6) && state != BPF_TCP_CLOSE &&
	    state != BPF_TCP_LISTEN)
		bpf_seq_write(item->meta->seq, &found, sizeof(found));
	return 0;
}
