#include "host/filesystems.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/files.h"

/* They keep their own caches, or learn a file's size from a server. */
#define UNCOUNTED "zfs|bcachefs|fuse|fuseblk|virtiofs|9p|nfs|nfs4|cifs|smb3|ceph|lustre"

static void warn(const char *directory, const char *type)
{
	__autobuf struct pk_buf shown = {};

	pk_text_display(&shown, directory);
	pk_log("warning: limits.disk cannot be counted truly on %s, which is %s",
	       pk_buf_str(&shown), type);
}

void pk_filesystems_warn(const char *path)
{
	char holder[PATH_MAX] = "", holder_type[16] = "";
	FILE *table = setmntent("/proc/self/mounts", "re");
	unsigned int told = 0;
	struct mntent *mount;

	while (table && (mount = getmntent(table))) {
		const char *directory = pk_streq(mount->mnt_dir, "/") ? "" : mount->mnt_dir;
		int kind;

		*strchrnul(mount->mnt_type, '.') = '\0';
		kind = hasmntopt(mount, "rw") ? pk_choice_index(UNCOUNTED, mount->mnt_type) : -1;
		/* A later mount covers an earlier one. */
		if (path && pk_path_covers(directory, path)) {
			pk_text_copy(holder, sizeof(holder), mount->mnt_dir);
			pk_text_copy(holder_type, sizeof(holder_type),
				     kind < 0 ? "" : mount->mnt_type);
		} else if (!path && kind >= 0 && !(told >> kind & 1)) {
			told |= 1U << kind;
			warn(mount->mnt_dir, mount->mnt_type);
		}
	}
	if (*holder_type)
		warn(holder, holder_type);
	if (table)
		endmntent(table);
}
