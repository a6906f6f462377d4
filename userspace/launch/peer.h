/* Who is at the other end of a connection to the API. */
#pragma once

#include "base/error.h"
#include "run/user.h"

/* For the helpers of a session. It is next to `nobody`, and no distribution hands it out. */
#define PK_NO_RIGHTS ((struct pk_user){.uid = 65533, .gid = 65533})

struct pk_peer_process {
	struct pk_user user;
	pid_t pid;
};

/* As they were at its connect(). */
int pk_peer_identify(int connection, struct pk_peer_process *peer);
void pk_peer_release(struct pk_peer_process *peer);
bool pk_peer_is_in_group(const struct pk_peer_process *peer, gid_t group);

/* Its directory in /proc; or at worst, if the pid has passed on, that of another of its user's. */
int pk_peer_open(const struct pk_peer_process *peer, struct pk_error *error);
