/* By raw system calls: those of libc change every thread of the process. */
#include "base/credentials.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define NO_ID ((uid_t)-1) /* is refused, which leaves the present one as the answer */

struct pk_own_credentials {
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
	int death_signal;
	bool dumpable;
	uid_t uid;
	gid_t gid;
	size_t group_count;
	gid_t groups[];
};

static int call_on_capabilities(long call, struct __user_cap_data_struct *capabilities)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};

	return syscall(call, &header, capabilities) < 0 ? -errno : 0;
}

static int set_ids(uid_t uid, gid_t gid, size_t group_count, const gid_t *groups)
{
	if (syscall(SYS_setgroups, group_count, groups) < 0)
		return -errno;
	setfsgid(gid);
	setfsuid(uid);
	return (gid_t)setfsgid(NO_ID) == gid && (uid_t)setfsuid(NO_ID) == uid ? 0 : -EPERM;
}

static int remember(struct pk_own_credentials **result)
{
	int count = getgroups(0, NULL);
	__autofree struct pk_own_credentials *own =
		calloc(1, sizeof(*own) + (size_t)MAX(count, 0) * sizeof(gid_t));
	int r;

	if (!own)
		return -ENOMEM;
	count = getgroups(count, own->groups);
	if (count < 0 || prctl(PR_GET_PDEATHSIG, &own->death_signal) < 0)
		return -errno;
	own->group_count = (size_t)count;
	own->dumpable = prctl(PR_GET_DUMPABLE) == 1;
	own->uid = (uid_t)setfsuid(NO_ID);
	own->gid = (gid_t)setfsgid(NO_ID);
	r = call_on_capabilities(SYS_capget, own->capabilities);
	if (r == 0)
		*result = TAKE_PTR(own);
	return r;
}

int pk_credentials_assume(const struct pk_credentials *user, struct pk_own_credentials **own)
{
	__cleanup(pk_credentials_restorep) struct pk_own_credentials *saved = NULL;
	struct __user_cap_data_struct fewer[_LINUX_CAPABILITY_U32S_3];
	int r;

	if (!user)
		return 0;
	r = remember(&saved);
	if (r < 0 || !saved)
		return r;

	/* A new file uid drops only some. Others open /proc, and other users' FUSE mounts. */
	for (size_t i = 0; i < ARRAY_SIZE(fewer); i++) {
		fewer[i] = saved->capabilities[i];
		fewer[i].effective &= i == CAP_TO_INDEX(CAP_BPF) ? CAP_TO_MASK(CAP_BPF) : 0;
	}
	r = set_ids(user->uid, user->gid, user->group_count, user->groups);
	r = r ?: call_on_capabilities(SYS_capset, fewer);
	/* The kernel clears this at each change. */
	prctl(PR_SET_PDEATHSIG, saved->death_signal);
	if (r == 0)
		*own = TAKE_PTR(saved);
	return r;
}

void pk_credentials_restore(struct pk_own_credentials *own)
{
	int saved = errno;

	if (!own)
		return;
	/* These can fail only where the change did. A file uid of 0 raises capabilities by itself.
	 */
	call_on_capabilities(SYS_capset, own->capabilities);
	set_ids(own->uid, own->gid, own->group_count, own->groups);
	call_on_capabilities(SYS_capset, own->capabilities);
	prctl(PR_SET_PDEATHSIG, own->death_signal);
	if (own->dumpable)
		prctl(PR_SET_DUMPABLE, 1);
	free(own);
	errno = saved;
}
