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
	bool refuse;
};

/* Drops empty components and ".". */
static int read_path(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_string(reader, node, target);
	char *path, *end;

	if (r < 0)
		return r;
	if (*node->text != '/' || (strchr(node->text, '*') && strchr(node->text, '*')[1]))
		return pk_read_mismatch(reader, node,
					"an absolute path, with at most a final \"*\"");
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

static int add_entry(struct pk_doc_reader *reader, struct pk_buf *entries, const char *path,
		     struct pk_file_entry entry)
{
	size_t len = strcspn(path, "*");

	if (*path && (*path != '/' || len > PK_FILE_PATH_MAX))
		return 0;
	entry.is_prefix = path[len];
	entry.path = pk_arena_strndup(reader->arena, path, pk_streq(path, "/") ? 0 : len);
	pk_buf_append(entries, &entry, sizeof(entry));
	return entry.path ? 0 : pk_read_no_memory(reader);
}

static int add_entries(struct pk_doc_reader *reader, struct pk_buf *entries,
		       const struct pk_strings *paths, uint32_t allows, uint32_t denies)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < paths->count; i++) {
		const char *path = paths->items[i], *written = denies ? path : NULL;
		const struct pk_link *link = NULL;

		r = add_entry(reader, entries, path,
			      (struct pk_file_entry){
				      .allows = allows, .denies = denies, .written = written});
		if (r == 0 && *path)
			r = pk_read_ask_link(reader, PK_LINK_PATH, path, !allows, &link);
		if (r == 0 && link && link->targets.count)
			r = add_entry(reader, entries, link->targets.items[0],
				      (struct pk_file_entry){.linked_allows = allows,
							     .linked_denies = denies,
							     .written = written});
	}
	return r;
}

int pk_read_files(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"read", read_lists, offsetof(struct section, read)},
		{"write", read_lists, offsetof(struct section, write)},
		{"canaries", read_paths, offsetof(struct section, canaries)},
		{"refuse", pk_read_bool, offsetof(struct section, refuse)},
		{},
	};
	struct pk_files *files = target;
	__autobuf struct pk_buf entries = {};
	struct section section = {};
	int r = pk_read_object(reader, node, keys, &section);

	r = r ?: add_entry(reader, &entries, "", (struct pk_file_entry){});
	r = r ?: add_entries(reader, &entries, &section.read.allow, PK_ACCESS_READ, 0);
	r = r ?: add_entries(reader, &entries, &section.read.deny, 0, PK_ACCESS_READ);
	r = r ?: add_entries(reader, &entries, &section.write.allow, PK_ACCESS_WRITE, 0);
	r = r ?: add_entries(reader, &entries, &section.write.deny, 0, PK_ACCESS_WRITE);
	r = r ?: add_entries(reader, &entries, &section.canaries, 0, PK_ACCESS_CANARY);
	if (r < 0)
		return r;
	files->refuse = section.refuse;
	files->count = entries.len / sizeof(*files->entries);
	files->entries = pk_read_keep(reader, &entries);
	if (!files->entries)
		return pk_read_no_memory(reader);
	pk_files_compile(files, (allows_nothing(&section.read) ? PK_ACCESS_READ : 0) |
					(allows_nothing(&section.write) ? PK_ACCESS_WRITE : 0));
	return 0;
}
