/* Reads the `files` section. */
#include "base/text.h"
#include "policy/sections.h"

struct lists {
	struct pk_strings allow;
	struct pk_strings deny;
};

struct section {
	struct lists read;
	struct lists write;
	struct pk_strings canaries;
};

/* Drops empty components and ".". */
static int read_path(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_string(reader, node, target);
	char *path, *end;

	if (r < 0)
		return r;
	if (*node->text != '/' || strchr(node->text, '*'))
		return pk_read_mismatch(reader, node, "an absolute path, with no \"*\"");
	path = end = pk_arena_strdup(reader->arena, node->text);
	if (!path)
		return pk_read_no_memory(reader);

	for (const char *at = node->text; *(at += strspn(at, "/"));) {
		size_t len = strcspn(at, "/");

		if (len == 2 && pk_text_after(at, ".."))
			return pk_read_mismatch(reader, node, "a path with no \"..\"");
		if (len > 1 || *at != '.')
			end = mempcpy(end, at - 1, len + 1);
		at += len;
	}
	*end = '\0';
	if (end - path > PK_FILE_PATH_MAX)
		return pk_read_fail(reader, node,
				    "a path has at most %d bytes; name a directory above this one",
				    PK_FILE_PATH_MAX);
	*(const char **)target = path;
	return 0;
}

static int read_paths(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *paths = target;

	if (node->count > PK_FILE_ENTRIES_MAX)
		return pk_read_fail(reader, node, "%zu paths are more than the limit of %d",
				    node->count, PK_FILE_ENTRIES_MAX);
	return pk_read_list(reader, node, read_path, sizeof(*paths->items), &paths->items,
			    &paths->count);
}

static int read_lists(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"allow", read_paths, offsetof(struct lists, allow)},
		{"deny", read_paths, offsetof(struct lists, deny)},
		{},
	};

	return pk_read_object(reader, node, keys, target);
}

static bool allows_nothing(const struct lists *lists)
{
	return lists->allow.items && !lists->allow.count && !lists->deny.count;
}

static void add_entries(struct pk_files *files, const struct pk_strings *paths, uint32_t allows,
			uint32_t denies)
{
	for (size_t i = 0; i < paths->count; i++)
		files->entries[files->count++] = (struct pk_file_entry){
			.path = paths->items[i], .allows = allows, .denies = denies};
}

int pk_read_files(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"read", read_lists, offsetof(struct section, read)},
		{"write", read_lists, offsetof(struct section, write)},
		{"canaries", read_paths, offsetof(struct section, canaries)},
		{},
	};
	struct pk_files *files = target;
	struct section section = {};
	int r = pk_read_object(reader, node, keys, &section);

	if (r < 0)
		return r;
	files->entries = PK_ARENA_NEW(reader->arena, struct pk_file_entry,
				      1 + section.read.allow.count + section.read.deny.count +
					      section.write.allow.count + section.write.deny.count +
					      section.canaries.count);
	if (!files->entries)
		return pk_read_no_memory(reader);

	files->entries[files->count++].path = "";
	add_entries(files, &section.read.allow, PK_ACCESS_READ, 0);
	add_entries(files, &section.read.deny, 0, PK_ACCESS_READ);
	add_entries(files, &section.write.allow, PK_ACCESS_WRITE, 0);
	add_entries(files, &section.write.deny, 0, PK_ACCESS_WRITE);
	add_entries(files, &section.canaries, 0, PK_ACCESS_CANARY);
	pk_files_compile(files, (allows_nothing(&section.read) ? PK_ACCESS_READ : 0) |
					(allows_nothing(&section.write) ? PK_ACCESS_WRITE : 0));
	return 0;
}
