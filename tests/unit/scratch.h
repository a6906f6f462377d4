#pragma once

/* Removes a directory and all that is in it, and follows no link. */
int scratch_remove(const char *path);
