/* Preloaded into picket, this makes the verifier seem to reject the program named in REJECT_HOOK.
 */
#include <bpf/bpf.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Any hook has more instructions than this, which is enough to return. */
#define TRIVIAL 2

int bpf_prog_load(enum bpf_prog_type type, const char *name, const char *license,
		  const struct bpf_insn *code, size_t length,
		  const struct bpf_prog_load_opts *options)
{
	typeof(bpf_prog_load) *real = dlsym(RTLD_NEXT, "bpf_prog_load");

	if (name && length > TRIVIAL && !strcmp(name, getenv("REJECT_HOOK") ?: ""))
		return -(errno = EACCES);
	return real(type, name, license, code, length, options);
}
