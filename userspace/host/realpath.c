#include "host/realpath.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/text.h"

#define LINKS_MAX 40 /* as the kernel has it */

bool pk_changed_after(const struct stat *info, uint64_t time)
{
	return (uint64_t)info->st_ctim.tv_sec * PK_SEC + (uint64_t)info->st_ctim.tv_nsec > time;
}

int pk_real_path_open(int root, const char *path, int flags)
{
	struct open_how how = {.flags = (uint32_t)(flags | O_CLOEXEC),
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
	int fd = (int)syscall(SYS_openat2, root, *path ? path : "/", &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

/* Puts the link's target in front of what is left of the path. */
static int follow(int link, const char *rest, char left[PATH_MAX])
{
	char target[PATH_MAX], joined[PATH_MAX];
	ssize_t len = readlinkat(link, "", target, sizeof(target) - 1);
	struct statfs fs;

	if (len < 0 || fstatfs(link, &fs) < 0)
		return -errno;
	if (fs.f_type == PROC_SUPER_MAGIC)
		return -ESTALE;
	if (snprintf(joined, sizeof(joined), "%.*s%s", (int)len, target, rest) >= PATH_MAX)
		return -ENAMETOOLONG;
	pk_text_copy(left, PATH_MAX, joined);
	return 0;
}

int pk_real_path(int root, const char *path, uint64_t believed_until, struct pk_real_path *real)
{
	unsigned int links = 0;
	char left[PATH_MAX];
	size_t used = 0;

	*real = (struct pk_real_path){.exists = true, .info.st_mode = S_IFDIR};
	if (!pk_text_copy(left, sizeof(left), path))
		return -ENAMETOOLONG;
	for (const char *at = left; *(at += strspn(at, "/"));) {
		size_t len = strcspn(at, "/"), before = used;
		__autoclose int fd = -1;
		int r;

		if (len <= 2 && strncmp(at, "..", len) == 0) {
			used = len == 2 && used ? (size_t)(strrchr(real->text, '/') - real->text)
						: used;
		} else if (used + len + 1 < PATH_MAX) {
			used += (size_t)sprintf(real->text + used, "/%.*s", (int)len, at);
		} else {
			return -ENAMETOOLONG;
		}
		real->text[used] = '\0';
		at += len;

		fd = pk_real_path_open(root, real->text, O_PATH | O_NOFOLLOW);
		if (fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -EACCES)
			return fd;
		real->exists = fd >= 0 && fstat(fd, &real->info) == 0;
		if (!real->exists || !S_ISLNK(real->info.st_mode))
			continue;
		if (pk_changed_after(&real->info, believed_until))
			return -ESTALE;
		r = ++links > LINKS_MAX ? -ELOOP : follow(fd, at, left);
		if (r < 0)
			return r;
		at = left;
		used = *left == '/' ? 0 : before;
		real->text[used] = '\0';
		real->info.st_mode = S_IFDIR;
	}
	return 0;
}
