#include "policy/files.h"

#include "base/text.h"

#define READ_WRITE (PK_ACCESS_READ | PK_ACCESS_WRITE)

bool pk_path_covers(const char *directory, const char *path)
{
	const char *rest = pk_text_after(path, directory);

	return rest && (!*rest || *rest == '/');
}

bool pk_file_entry_covers(const struct pk_file_entry *entry, const char *path)
{
	return entry->is_prefix ? pk_text_after(path, entry->path) != NULL
				: pk_path_covers(entry->path, path);
}

/* "/a/b*", then "/a/b", "/a/b/c" and "/a/b-c": all that an entry covers directly follows it. */
static int rank(const struct pk_file_entry *entry, size_t at)
{
	if (!entry->path[at])
		return entry->is_prefix ? -2 : -1;
	return entry->path[at] == '/' ? 0 : (unsigned char)entry->path[at];
}

static int in_tree_order(const void *left, const void *right)
{
	const struct pk_file_entry *a = left, *b = right;
	size_t at = 0;

	while (a->path[at] && a->path[at] == b->path[at])
		at++;
	return rank(a, at) - rank(b, at);
}

static void merge_equals(struct pk_files *files)
{
	struct pk_file_entry *kept = files->entries;

	for (const struct pk_file_entry *entry = kept; entry < files->entries + files->count;
	     entry++) {
		if (in_tree_order(entry, kept) != 0)
			*++kept = *entry;
		if (entry->denies || !kept->written)
			kept->written = entry->written;
		kept->linked_allows |= entry->linked_allows;
		kept->linked_denies |= entry->linked_denies;
		kept->excepts |= entry->excepts;
		kept->allows |= entry->allows;
		kept->denies |= entry->denies;
	}
	files->count = (size_t)(kept - files->entries) + 1;
}

/* The nearest entry that covers the path, from `index` upward. */
static size_t climb(const struct pk_files *files, size_t index, const char *path)
{
	while (index && !pk_file_entry_covers(&files->entries[index], path))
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
		rest |= entry->allows & ~entry->forbids & ~entry->excepts;
	}
	return rest;
}

/* Each entry takes over what the one above it forbids, and then has its own say. */
static void inherit(struct pk_files *files, uint32_t at_root)
{
	files->entries->forbids = at_root;
	for (struct pk_file_entry *entry = files->entries; entry < files->entries + files->count;
	     entry++) {
		const struct pk_file_entry *parent = &files->entries[entry->parent];

		entry->allows |= entry->linked_allows;
		entry->denies |= entry->linked_denies;
		entry->forbids = (parent->forbids & ~entry->allows) | entry->denies;
		if (entry != parent)
			entry->named = (parent->named & ~entry->allows) | entry->denies;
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

/* The last entry that does not come after the path. */
static size_t place_of(const struct pk_files *files, const char *path)
{
	struct pk_file_entry wanted = {.path = path};
	size_t low = 0, high = files->count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(in_tree_order(&files->entries[middle], &wanted) <= 0 ? &low : &high) = middle;
	}
	return low;
}

const struct pk_file_entry *pk_files_find(const struct pk_files *files, const char *path)
{
	if (!files->count || !pk_path_covers("", path))
		return NULL;
	return &files->entries[climb(files, place_of(files, path), path)];
}

const struct pk_file_entry *pk_files_denier(const struct pk_files *files,
					    const struct pk_file_entry *entry, uint32_t access)
{
	access &= entry ? entry->named : 0;
	while (access && !(entry->denies & access))
		entry = &files->entries[entry->parent];
	return access ? entry : NULL;
}

const struct pk_file_entry *pk_files_first_below(const struct pk_files *files, const char *path,
						 uint32_t denies)
{
	size_t first = place_of(files, path);

	for (size_t i = first; i < files->count; i++) {
		const struct pk_file_entry *entry = &files->entries[i];

		if (!pk_path_covers(path, entry->path) && i > first)
			break;
		if (pk_path_covers(path, entry->path) && (!denies || entry->denies & denies))
			return entry;
	}
	return NULL;
}

const struct pk_file_pattern *pk_files_pattern_at(const struct pk_files *files, uint32_t number)
{
	return number - PK_ENTRY_PATTERN < files->pattern_count
		       ? &files->patterns[number - PK_ENTRY_PATTERN]
		       : NULL;
}

const struct pk_file_pattern *pk_files_pattern_against(const struct pk_files *files,
						       const char *path, uint32_t access)
{
	struct pk_match match = pk_automaton_run(&files->automaton, path);

	return pk_files_pattern_at(files, pk_match_denier(&match, access));
}

/* With `named`, only what a deny entry forbids. */
static uint32_t forbidden(const struct pk_files *files, const char *path, bool named)
{
	const struct pk_file_entry *entry = pk_files_find(files, path);
	struct pk_match match = pk_automaton_run(&files->automaton, path);
	uint32_t plain = named ? 0 : files->forbids & READ_WRITE;

	if (entry)
		plain = (named ? entry->named : entry->forbids) & ~pk_match_decided(&match, false);
	return plain | pk_match_decided(&match, true);
}

uint32_t pk_files_forbidden(const struct pk_files *files, const char *path)
{
	return forbidden(files, path, false);
}

bool pk_set_is_packs(const char *name)
{
	return strchr(name, '.');
}

uint32_t pk_files_sets(const struct pk_files *files, const char *path)
{
	struct pk_match match = pk_automaton_run(&files->automaton, path);

	return pk_match_sets(&match);
}

const char *pk_files_name_sets(const struct pk_files *files, uint32_t sets,
			       char names[PK_SET_NAMES_MAX])
{
	char *end = names;

	for (size_t i = 0; i < files->set_count; i++)
		if (sets >> i & 1)
			end = stpcpy(end > names ? stpcpy(end, " ") : end, files->set_names[i]);
	return end > names ? names : NULL;
}

uint32_t pk_files_sets_named(const struct pk_files *files, const char *names)
{
	uint32_t sets = 0;

	for (size_t len; names && *(names += strspn(names, " ")); names += len) {
		len = strcspn(names, " ");
		for (size_t i = 0; i < files->set_count; i++)
			if (pk_text_after(names, files->set_names[i]) == names + len)
				sets |= 1U << i;
	}
	return sets;
}

bool pk_files_are_followed(const struct pk_files *files)
{
	return files->forbids || files->wanted.any || files->wanted.modes || files->wanted.devices;
}

uint32_t pk_files_judge(const struct pk_files *files, const char *path, enum pk_operation operation,
			bool write)
{
	const struct pk_file_entry *entry = pk_files_find(files, path);
	uint32_t forbids = forbidden(files, path, false);
	uint32_t access = write ? PK_ACCESS_WRITE : PK_ACCESS_READ;
	bool moved =
		operation == PK_OP_RENAME && entry && pk_files_first_below(files, path, READ_WRITE);

	if (operation == PK_OP_CONNECT) {
		forbids = forbidden(files, path, true);
		access = READ_WRITE;
	}
	return (moved || forbids & access ? PK_F_DENIED : 0) |
	       (forbids & PK_ACCESS_CANARY ? PK_F_CANARY : 0);
}
