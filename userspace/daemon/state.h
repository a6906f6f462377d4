/* The directory that holds all that an instance owns. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct pk_state_dir {
	int dir;
	int lock;
	struct pk_buf journal; /* paths */
	struct pk_buf pins;
};

#define PK_STATE_DIR_CLOSED           \
	{                             \
		.dir = -1, .lock = -1 \
	}

/* Makes it if need be, and checks that only root can write to it. Returns a descriptor. */
int pk_state_dir_make(const char *path, struct pk_error *error);
/* That, and locks it. -EBUSY if it is. */
int pk_state_dir_open(const char *path, struct pk_state_dir *state, struct pk_error *error);
/* After -EBUSY: waits for the lock, for as long as it takes. */
int pk_state_dir_await(struct pk_state_dir *state, struct pk_error *error);
/*
 * Makes `pins` a link to this directory of a bpffs, which outlives our mount namespace. With NULL,
 * an earlier link stays. Either way the directory is made, as a reboot takes it away.
 */
int pk_state_dir_place_pins(struct pk_state_dir *state, const char *pin_dir,
			    struct pk_error *error);
void pk_state_dir_close(struct pk_state_dir *state);
