/* Preloaded into picket, this fails a call for as long as $FAIL_DIR has a file of its name. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fanotify.h>
#include <unistd.h>

static int fails(const char *call, int error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAIL_DIR") ?: "", call);
	if (access(path, F_OK) < 0)
		return 0;
	errno = error;
	return -1;
}

#define FAIL_OR_CALL(call, error, ...) \
	(fails(#call, error) ?: ((__typeof__(call) *)dlsym(RTLD_NEXT, #call))(__VA_ARGS__))

pid_t fork(void)
{
	return FAIL_OR_CALL(fork, EAGAIN);
}

int fanotify_init(unsigned int flags, unsigned int event_f_flags)
{
	return FAIL_OR_CALL(fanotify_init, EMFILE, flags, event_f_flags);
}

int fanotify_mark(int fanotify_fd, unsigned int flags, uint64_t mask, int dfd, const char *pathname)
{
	return FAIL_OR_CALL(fanotify_mark, ENOSPC, fanotify_fd, flags, mask, dfd, pathname);
}
