#include "policy/files.h"

#include "base/text.h"

#define READ_WRITE (PK_ACCESS_READ | PK_ACCESS_WRITE)

bool pk_path_covers(const char *directory, const char *path)
{
	const char *rest = pk_text_after(path, directory);

	return rest && (!*rest || *rest == '/');
}

/* As strcmp(), but "/a/b" comes before "/a-b", so that all below an entry directly follows it. */
static int in_tree_order(const void *left, const void *right)
{
	const char *a = ((const struct pk_file_entry *)left)->path;
	const char *b = ((const struct pk_file_entry *)right)->path;

	while (*a && *a == *b)
		a++, b++;
	if (!*a || !*b || (*a != '/' && *b != '/'))
		return (unsigned char)*a - (unsigned char)*b;
	return *a == '/' ? -1 : 1;
}

static void merge_equals(struct pk_files *files)
{
	struct pk_file_entry *kept = files->entries;

	for (const struct pk_file_entry *entry = kept; entry < files->entries + files->count;
	     entry++) {
		if (!pk_streq(entry->path, kept->path))
			*++kept = *entry;
		kept->allows |= entry->allows;
		kept->denies |= entry->denies;
	}
	files->count = (size_t)(kept - files->entries) + 1;
}

/* The nearest entry that covers the path, from `index` upward. */
static size_t climb(const struct pk_files *files, size_t index, const char *path)
{
	while (index && !pk_path_covers(files->entries[index].path, path))
		index = files->entries[index].parent;
	return index;
}

static void link_entries(struct pk_files *files)
{
	for (size_t i = 1; i < files->count; i++)
		files->entries[i].parent = climb(files, i - 1, files->entries[i].path);
	for (size_t i = files->count; i--;) {
		struct pk_file_entry *entry = &files->entries[i];

		entry->last = entry->last ?: i;
		files->entries[entry->parent].last =
			files->entries[entry->parent].last ?: entry->last;
	}
}

/* An allowed path that is no exception to a denied one can only mean that the rest is denied. */
static uint32_t denied_elsewhere(struct pk_files *files)
{
	uint32_t rest = 0;

	for (struct pk_file_entry *entry = files->entries; entry < files->entries + files->count;
	     entry++) {
		entry->forbids = files->entries[entry->parent].forbids | entry->denies;
		rest |= entry->allows & ~entry->forbids;
	}
	return rest;
}

/* Each entry takes over what the one above it forbids, and then has its own say. */
static void inherit(struct pk_files *files, uint32_t at_root)
{
	files->entries->forbids = at_root;
	for (struct pk_file_entry *entry = files->entries; entry < files->entries + files->count;
	     entry++) {
		entry->forbids =
			(files->entries[entry->parent].forbids & ~entry->allows) | entry->denies;
		files->forbids |= entry->forbids;
	}
}

void pk_files_compile(struct pk_files *files, uint32_t denied_anyway)
{
	qsort(files->entries, files->count, sizeof(*files->entries), in_tree_order);
	merge_equals(files);
	link_entries(files);
	inherit(files, denied_elsewhere(files) | denied_anyway);
}

/* It is the last entry that does not come after the path, or one above that. */
const struct pk_file_entry *pk_files_find(const struct pk_files *files, const char *path)
{
	struct pk_file_entry wanted = {.path = path};
	size_t low = 0, high = files->count;

	if (!files->count || !pk_path_covers("", path))
		return NULL;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(in_tree_order(&files->entries[middle], &wanted) <= 0 ? &low : &high) = middle;
	}
	return &files->entries[climb(files, low, path)];
}

/* `entry` is the path's. */
static bool holds_a_denied_path(const struct pk_files *files, const struct pk_file_entry *entry,
				const char *path)
{
	for (const struct pk_file_entry *last = files->entries + entry->last; entry <= last;
	     entry++)
		if (entry->denies & READ_WRITE && pk_path_covers(path, entry->path))
			return true;
	return false;
}

uint32_t pk_files_judge(const struct pk_files *files, const char *path, enum pk_operation operation,
			bool write)
{
	const struct pk_file_entry *entry = pk_files_find(files, path);
	uint32_t forbids = entry ? entry->forbids : files->forbids & READ_WRITE;
	bool moved = operation == PK_OP_RENAME && entry && holds_a_denied_path(files, entry, path);

	if (operation == PK_OP_CONNECT)
		return 0;
	return (moved || forbids & (write ? PK_ACCESS_WRITE : PK_ACCESS_READ) ? PK_F_DENIED : 0) |
	       (forbids & PK_ACCESS_CANARY ? PK_F_CANARY : 0);
}
