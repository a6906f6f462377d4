#include "scratch.h"

#include <ftw.h>
#include <stdio.h>

#include "base/macro.h"

static int remove_one(const char *path, const struct stat *info __maybe_unused,
		      int type __maybe_unused, struct FTW *place __maybe_unused)
{
	return remove(path);
}

int scratch_remove(const char *path)
{
	return nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}
