#include "daemon/obituary.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "host/proc.h"

uint64_t pk_obituary_key(const cJSON *container)
{
	__autobuf struct pk_buf text = {};

	if (pk_get(container, "pod"))
		pk_buf_printf(&text, "%s/%s/%s", pk_get_text(container, "namespace"),
			      pk_get_text(container, "pod"), pk_get_text(container, "name"));
	else
		pk_buf_puts(&text, pk_get_text(container, "container_id"));
	return pk_hash(pk_buf_str(&text), text.len) | 1;
}

static struct pk_obituary *find(struct pk_obituaries *list, uint64_t key)
{
	for (size_t i = 0; i < MIN(list->count, ARRAY_SIZE(list->items)); i++)
		if (list->items[i].key == key)
			return &list->items[i];
	return NULL;
}

void pk_obituary_note(struct pk_obituaries *list, uint64_t key)
{
	struct pk_obituary *known = find(list, key);

	if (known)
		known->dead = true;
	else
		list->items[list->count++ % ARRAY_SIZE(list->items)] =
			(struct pk_obituary){.key = key, .dead = true};
}

unsigned int pk_obituary_revive(struct pk_obituaries *list, uint64_t key)
{
	struct pk_obituary *known = find(list, key);

	return known && PK_TAKE(known->dead, false) ? ++known->revivals : 0;
}

/* The kubelet's own is .../pods/UID/containers/NAME/X. A pod's volume in its place is left alone.
 */
static bool is_the_kubelets(const char *path)
{
	const char *pod = strstr(path, "/pods/");
	const char *rest = pod ? strchr(pod + strlen("/pods/"), '/') : NULL;

	return rest && pk_text_after(rest, "/containers/") && !strstr(path, "/../");
}

int pk_obituary_open_log(uint32_t keeper, const char *path)
{
	__autoclose int root = keeper ? pk_proc_open(keeper, "root", O_PATH | O_DIRECTORY) : -1;
	__autoclose int file = is_the_kubelets(path) ? pk_fs_find_file(root, path) : -1;

	return file < 0 ? -1 : pk_fs_reopen(file, O_WRONLY | O_NONBLOCK);
}

void pk_obituary_write_log(int log, const struct pk_verdict *verdict)
{
	__autobuf struct pk_buf text = {};

	if (log < 0)
		return;
	pk_buf_printf(&text, "killed by picket for %s: ", verdict->rule);
	pk_text_display(&text, verdict->reason);
	if (ftruncate(log, 0) < 0 || pwrite(log, text.data, text.len, 0) < 0)
		pk_log("cannot write a container's termination message: %s", strerror(errno));
}
