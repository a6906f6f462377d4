#include "container/tree.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/cgroup.h"

#define ID_DIGITS 64
#define CGROUPS_MAX 32768
#define SCOPE ".scope"

/* ID, docker-ID.scope, libpod-ID, kata_ID and a.slice:cri-containerd:ID, but not conmon's own. */
static bool is_named_after(const char *name, const char *wanted, char id[NAME_MAX + 1])
{
	size_t id_len = wanted ? strlen(wanted) : ID_DIGITS;
	size_t len = strlen(name);
	size_t start;

	if (len > strlen(SCOPE) && pk_streq(name + len - strlen(SCOPE), SCOPE))
		len -= strlen(SCOPE);
	if (len < id_len)
		return false;
	start = len - id_len;
	if ((start && !strchr("-_:", name[start - 1])) || memmem(name, start, "conmon", 6))
		return false;
	snprintf(id, NAME_MAX + 1, "%.*s", (int)id_len, name + start);
	return wanted ? pk_streq(id, wanted) : strspn(id, "0123456789abcdef") == ID_DIGITS;
}

static bool is_wanted(const char *name, const char *wanted, char id[NAME_MAX + 1])
{
	if (!wanted || *wanted)
		return is_named_after(name, wanted, id);
	return is_named_after(name, NULL, id) || pk_text_copy(id, NAME_MAX + 1, name);
}

int pk_tree_walk(const char *top, const char *id, pk_tree_fn *visit, void *context)
{
	char parent[PATH_MAX], path[PATH_MAX];
	__autobuf struct pk_buf queue = {};
	unsigned int left = CGROUPS_MAX;
	int r = top ? 0 : pk_cgroup_mount_point(parent);

	if (r < 0)
		return r;
	pk_buf_puts(&queue, top ?: parent);
	pk_buf_putc(&queue, '\0');

	for (size_t next = 0; next < queue.len && !queue.failed; next += strlen(parent) + 1) {
		__cleanup(closedirp) DIR *listing = NULL;
		struct dirent *entry;

		pk_text_copy(parent, sizeof(parent), queue.data + next);
		listing = pk_fs_list(AT_FDCWD, parent);
		if (!listing && errno != ENOENT && errno != ENODEV)
			r = -errno;
		while (listing && (entry = pk_fs_next(listing))) {
			struct pk_container_cgroup found = {.path = path,
							    .cgroup_id = entry->d_ino};
			struct stat info;

			if (entry->d_type != DT_DIR || snprintf(path, sizeof(path), "%s/%s", parent,
								entry->d_name) >= PATH_MAX)
				continue;
			if (!left--)
				return -E2BIG;
			if (is_wanted(entry->d_name, id, found.id) && visit(context, &found))
				return 0;
			/* Most have no children, and listing their files is the larger cost. */
			if (fstatat(dirfd(listing), entry->d_name, &info, 0) == 0 &&
			    info.st_nlink > 2)
				pk_buf_append(&queue, path, strlen(path) + 1);
		}
	}
	return queue.failed ? -ENOMEM : r;
}
