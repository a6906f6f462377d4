#include "launch/peer.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "host/proc.h"

int pk_peer_identify(int connection, struct pk_peer_process *peer)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred who;

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &who, &size) < 0)
		return -errno;
	size = 0;
	getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
	*peer = (struct pk_peer_process){{who.uid, who.gid, malloc(size + 1), size / sizeof(gid_t)},
					 who.pid};
	if (!peer->user.groups)
		return -ENOMEM;
	return getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, peer->user.groups, &size) < 0
		       ? -errno
		       : 0;
}

void pk_peer_release(struct pk_peer_process *peer)
{
	pk_user_release(&peer->user);
}

bool pk_peer_is_in_group(const struct pk_peer_process *peer, gid_t group)
{
	for (size_t i = 0; i < peer->user.group_count; i++)
		if (peer->user.groups[i] == group)
			return true;
	return peer->user.gid == group;
}

int pk_peer_open(const struct pk_peer_process *peer, struct pk_error *error)
{
	__autoclose int dir = pk_proc_open((uint32_t)peer->pid, "", O_RDONLY | O_DIRECTORY);
	uid_t uid = peer->user.uid;
	char status[2048], own[64];

	snprintf(own, sizeof(own), "\nUid:\t%u\t%u\t%u\t%u\n", uid, uid, uid, uid);
	if (dir < 0 || pk_fs_read_small(dir, "status", status, sizeof(status)) < 0 ||
	    (uid && !strstr(status, own)))
		return pk_fail(error, -EPERM,
			       "permission denied: the process that connected has gone, or is no "
			       "longer that user's");
	return TAKE_FD(dir);
}
