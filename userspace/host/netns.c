#include "host/netns.h"

#include <sched.h>

#include "base/fs.h"
#include "base/units.h"
#include "host/proc.h"

uint32_t pk_netns_inode(int netns)
{
	struct stat info;

	return fstat(netns, &info) == 0 ? (uint32_t)info.st_ino : 0;
}

int pk_netns_open_own(void)
{
	int netns = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	return netns < 0 ? -errno : netns;
}

int pk_netns_open(uint32_t inode)
{
	__autoclose int netns = pk_netns_open_own();
	__cleanup(closedirp) DIR *listing = NULL;
	struct dirent *entry;
	uint64_t pid;

	if (netns < 0 || pk_netns_inode(netns) == inode)
		return TAKE_FD(netns);
	listing = pk_fs_list(AT_FDCWD, "/proc");
	while (listing && (entry = pk_fs_next(listing))) {
		if (pk_units_parse_count(entry->d_name, UINT32_MAX, &pid) < 0)
			continue;
		pk_closep(&netns);
		netns = pk_proc_open((uint32_t)pid, "ns/net", O_RDONLY);
		if (pk_netns_inode(netns) == inode)
			return TAKE_FD(netns);
	}
	return listing ? -ESRCH : -errno;
}

int pk_netns_enter(int netns)
{
	__autoclose int ours = netns < 0 ? netns : pk_netns_open_own();

	return ours >= 0 && setns(netns, CLONE_NEWNET) < 0 ? -errno : TAKE_FD(ours);
}

/* To go on in a sandbox's namespace would be worse than to be restarted. */
void pk_netns_leave(int *ours)
{
	if (*ours >= 0 && setns(*ours, CLONE_NEWNET) < 0)
		abort();
	pk_closep(ours);
}
