/* Holds a program at sys_exit that returns at once: the floor for any monitor that hooks there. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "workload.h"

int main(void)
{
	const struct bpf_insn code[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 0},
		{.code = BPF_JMP | BPF_EXIT},
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP);
	int program;

	options.attach_btf_id = must(libbpf_find_vmlinux_btf_id("sys_exit", BPF_TRACE_RAW_TP));
	program = must(
		bpf_prog_load(BPF_PROG_TYPE_TRACING, "empty", "GPL", code, COUNT(code), &options));
	must(bpf_raw_tracepoint_open(NULL, program));
	dprintf(1, "attached\n");
	sleep(LIFETIME);
	return 0;
}
