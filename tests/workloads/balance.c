/*
 * Usage: balance CGROUP SERVICE BACKEND
 * Balances at the socket, as Cilium and Calico do: below that cgroup, what is meant for one IPv4
 * address goes to another, and a program is told that the replies came from the first.
 */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <stddef.h>

#include "workload.h"

static void rewrite(int cgroup, enum bpf_attach_type hook, const char *from, const char *to)
{
	const short address = offsetof(struct bpf_sock_addr, user_ip4);
	const struct bpf_insn code[] = {
		{BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, address, 0},
		{BPF_JMP32 | BPF_JNE | BPF_K, BPF_REG_2, 0, 2, (int)inet_addr(from)},
		{BPF_ALU | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, (int)inet_addr(to)},
		{BPF_STX | BPF_MEM | BPF_W, BPF_REG_1, BPF_REG_2, address, 0},
		{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1},
		{.code = BPF_JMP | BPF_EXIT},
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = hook);
	int program = must(bpf_prog_load(BPF_PROG_TYPE_CGROUP_SOCK_ADDR, "balance", "GPL", code,
					 COUNT(code), &options));

	must(bpf_link_create(program, cgroup, hook, NULL));
}

int main(int argc, char **argv)
{
	int cgroup;

	if (argc != 4)
		errx(2, "usage: balance CGROUP SERVICE BACKEND");
	cgroup = must(open(argv[1], O_RDONLY | O_DIRECTORY));
	rewrite(cgroup, BPF_CGROUP_INET4_CONNECT, argv[2], argv[3]);
	rewrite(cgroup, BPF_CGROUP_UDP4_SENDMSG, argv[2], argv[3]);
	rewrite(cgroup, BPF_CGROUP_UDP4_RECVMSG, argv[3], argv[2]);
	dprintf(1, "attached\n");
	sleep(LIFETIME);
	return 0;
}
