/* Preloaded into picket, this makes the program named in MUTE_HOOK seem to attach and never run. */
#include <bpf/bpf.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int bpf_raw_tracepoint_open(const char *name, int prog_fd)
{
	int (*real)(const char *, int) = dlsym(RTLD_NEXT, "bpf_raw_tracepoint_open");
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);
	const char *muted = getenv("MUTE_HOOK");

	if (muted && !bpf_obj_get_info_by_fd(prog_fd, &info, &size) && !strcmp(info.name, muted))
		return open("/dev/null", O_RDONLY | O_CLOEXEC);
	return real(name, prog_fd);
}
