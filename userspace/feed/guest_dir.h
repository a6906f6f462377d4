/* The directory that layout.h describes, and the mounts that show it to a sandbox. */
#pragma once

#include "base/error.h"

#define PK_HELPER_GUEST "picket-guest"

/* Copies the static program there from `path`, unless it is there already. */
int pk_guest_dir_install(int guest, const char *path, struct pk_error *error);

/*
 * Moves this process, which must have no other thread, to a new mount namespace with an empty and
 * read-only PK_GUEST_PATH. Returns a descriptor through which that can be written.
 */
int pk_guest_dir_make_private(struct pk_error *error);

/*
 * The rest are for a process apart, as they can hang and the last leaves our mount namespace. The
 * first returns -ENOENT unless the process has a namespace of its own, with `guest` at
 * PK_GUEST_PATH.
 */
struct pk_guest_view {
	int mounts; /* its namespace */
	int dir;    /* PK_GUEST_PATH there */
};

int pk_guest_view_open(uint32_t pid, const char *guest, struct pk_guest_view *view);
void pk_guest_view_close(struct pk_guest_view *view);
/* Mounts the directory `feed` in its place there. -EBUSY: another feed has the place. */
int pk_guest_view_mount(const struct pk_guest_view *view, const char *guest, int feed);
