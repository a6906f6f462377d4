#include "sensor/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <sys/mount.h>
#include <sys/utsname.h>

#include "base/fs.h"

#define ENOTSUPP 524 /* the kernel's own, which libc lacks */

/*
 * Asks with a program that names no hook, which costs next to nothing: a kernel that would take
 * such programs finds this one invalid, and one that forbids them says so first.
 */
bool pk_kernel_forbids(enum bpf_prog_type type, enum bpf_attach_type place)
{
	const struct bpf_insn program[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
					   {.code = BPF_JMP | BPF_EXIT}};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = place);
	__autoclose int fd =
		bpf_prog_load(type, "picket_probe", "GPL", program, ARRAY_SIZE(program), &options);

	return fd == -EPERM;
}

/* An attachment is slow, so it is tried only where ftrace seems to lack the means. */
bool pk_kernel_lacks_trampolines(const struct btf *kernel)
{
	const struct bpf_insn program[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
					   {.code = BPF_JMP | BPF_EXIT}};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_MAC);
	__autoclose int fd = -1;
	__autoclose int link = -1;

	if (btf__find_by_name_kind(kernel, "register_ftrace_direct", BTF_KIND_FUNC) > 0)
		return false;
	options.attach_btf_id =
		(__u32)btf__find_by_name_kind(kernel, "bpf_lsm_task_kill", BTF_KIND_FUNC);
	fd = bpf_prog_load(BPF_PROG_TYPE_LSM, "picket_probe", "GPL", program, ARRAY_SIZE(program),
			   &options);
	link = fd < 0 ? fd : bpf_raw_tracepoint_open(NULL, fd);
	return link == -ENOTSUPP;
}

/* The newest that every tier needs. A kernel that does not say is found out when the hooks load. */
const char *pk_kernel_missing_helper(void)
{
	static const struct {
		enum bpf_func_id id;
		const char *name;
	} helpers[] = {{BPF_FUNC_loop, "bpf_loop"},
		       {BPF_FUNC_strncmp, "bpf_strncmp"},
		       {BPF_FUNC_find_vma, "bpf_find_vma"},
		       {BPF_FUNC_task_pt_regs, "bpf_task_pt_regs"}};

	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, helpers[i].id, NULL) == 0)
			return helpers[i].name;
	return NULL;
}

/* Linux does link-time optimization with Clang alone. */
bool pk_kernel_may_inline_across_files(void)
{
	char version[512];

	return pk_fs_read_small(AT_FDCWD, "/proc/version", version, sizeof(version)) < 0 ||
	       strstr(version, "clang");
}

/* Through a mount that is in no namespace, since the host need not have one. */
static int open_in_debugfs(const char *path)
{
	__autoclose int context = fsopen("debugfs", FSOPEN_CLOEXEC);
	__autoclose int root = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
				       ? fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY)
				       : -1;

	return openat(root, path, O_RDONLY | O_CLOEXEC);
}

bool pk_kernel_preempts(int *setting)
{
	struct utsname kernel;
	char modes[64] = "";

	if (uname(&kernel) < 0)
		return true;
	if (!strstr(kernel.version, "PREEMPT_DYNAMIC"))
		return strstr(kernel.version, "PREEMPT");
	if (*setting < 0)
		*setting = open_in_debugfs("sched/preempt");
	return pread(*setting, modes, sizeof(modes) - 1, 0) < 0 ||
	       !(strstr(modes, "(none)") || strstr(modes, "(voluntary)"));
}

bool pk_kernel_has_program(__u32 id)
{
	__autoclose int fd = bpf_prog_get_fd_by_id(id);

	return fd != -ENOENT;
}

const char *pk_libbpf_version(void)
{
	return libbpf_version_string() + strlen("v");
}
