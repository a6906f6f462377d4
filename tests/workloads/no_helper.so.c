/* Preloaded into picket, this makes the kernel seem to lack bpf_loop(). */
#include <bpf/libbpf.h>

int libbpf_probe_bpf_helper(enum bpf_prog_type type, enum bpf_func_id helper, const void *options)
{
	(void)type;
	(void)options;
	return helper != BPF_FUNC_loop;
}
