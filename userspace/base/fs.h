/* Files, whole or not at all. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/buf.h"

PK_DEFINE_CLEANUP(DIR *, closedir)

/* Both append to `out`, and return -EFBIG once there are more than `max` bytes to read. */
int pk_fs_read_fd(int fd, size_t max, struct pk_buf *out);
int pk_fs_read(int dir, const char *path, size_t max, struct pk_buf *out);

/* One read of a small kernel file, terminated. Returns the length. */
int pk_fs_read_small(int dir, const char *path, char *text, size_t size);

int pk_fs_write_all(int fd, const void *data, size_t len);
/* Gives `name` this content in one step, by way of the name `draft`. It is not synced. */
int pk_fs_replace(int dir, const char *name, const char *draft, const struct pk_buf *content);
/* Writes to a file that exists, such as a cgroup's. */
int pk_fs_write_text(int dir, const char *path, const char *text);

/* Whether the descriptor is of the file at `path`. The second closes it. */
bool pk_fs_is_at(int fd, int dir, const char *path);
bool pk_fs_same_file(int fd, const char *path);

/*
 * Finds a regular file under `root`, which no symlink can lead out of, and opens nothing: whoever
 * owns the tree may have put a device there. Returns an O_PATH descriptor, for pk_fs_reopen().
 */
int pk_fs_find_file(int root, const char *path);
int pk_fs_reopen(int file, int flags);

/* mkdir -p. Parents get 0755. */
int pk_fs_make_dirs(const char *path, mode_t mode);
/* Opens a directory for listing, from its start, without disturbing `dir`. NULL sets errno. */
DIR *pk_fs_list(int dir, const char *path);
/* The next entry other than "." and "..". */
struct dirent *pk_fs_next(DIR *listing);
