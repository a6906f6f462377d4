/* Filesystems on which the hooks cannot tell how much room a file takes. */
#pragma once

/* Logs a warning for each kind that is mounted for writing; with `path`, only if that is on one. */
void pk_filesystems_warn(const char *path);
