/* Reads the `files` section. */
#include "base/text.h"
#include "policy/files_patterns.h"
#include "policy/sections.h"

#define ANYWHERE "/**"

/* One entry of a list. */
struct path {
	const char *written;
	const char *texts[2]; /* as in struct pk_glob; only "~" makes a second */
	bool is_plain;
	bool left_out;
};

struct paths {
	struct path *items;
	size_t count;
};

struct lists {
	struct paths allow;
	struct paths deny;
};

struct section {
	struct lists read;
	struct lists write;
	struct paths canaries;
	bool refuse;
};

/* Drops empty components, "." and a "**" that adds nothing. */
static int normalize(struct pk_doc_reader *reader, const struct pk_node *node, const char *start,
		     const char *rest, const char **text)
{
	__autobuf struct pk_buf path = {};
	bool spans = pk_streq(start, ANYWHERE);

	pk_buf_puts(&path, spans ? "" : start);
	for (size_t len; *(rest += strspn(rest, "/")); rest += len) {
		len = strcspn(rest, "/");
		if (len == 2 && pk_text_after(rest, ".."))
			return pk_read_mismatch(reader, node, "a path with no \"..\"");
		if (len > 2 && memmem(rest, len, "**", 2))
			return pk_read_mismatch(reader, node,
						"a pattern in which \"**\" is a whole name");
		if (pk_text_after(rest, "**"))
			spans = true;
		else if (len > 1 || *rest != '.')
			pk_buf_printf(&path, "%s/%.*s", PK_TAKE(spans, false) ? ANYWHERE : "",
				      (int)len, rest);
	}
	if (path.len > PK_FILE_PATH_MAX)
		return pk_read_fail(reader, node,
				    "a path has at most %d bytes; name a directory above this one",
				    PK_FILE_PATH_MAX);
	*text = pk_arena_strdup(reader->arena, pk_buf_str(&path));
	return *text && !path.failed ? 0 : pk_read_no_memory(reader);
}

static int read_watched_path(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct path *path = target;
	int r = pk_read_string(reader, node, &path->written);
	const char *text, *star;

	if (r < 0)
		return r;
	path->left_out = *path->written == '!';
	text = path->written + path->left_out;
	if (!*text || pk_path_covers(".", text) || (*text == '~' && !pk_path_covers("~", text)))
		return pk_read_mismatch(reader, node,
					"an absolute path, one that begins with \"~/\", or a "
					"pattern for any directory, such as \"*.pem\"");
	if (*text == '~')
		return normalize(reader, node, "/root", text + 1, &path->texts[0])
			       ?: normalize(reader, node, "/home/*", text + 1, &path->texts[1]);
	r = normalize(reader, node, *text == '/' ? "" : ANYWHERE, text, &path->texts[0]);
	if (r < 0)
		return r;
	star = strchr(path->texts[0], '*');
	path->is_plain = !star || !star[1];
	if (path->is_plain && !strstr(text, "**"))
		path->written = path->texts[0];
	return 0;
}

static int read_path(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = read_watched_path(reader, node, target);

	if (r == 0 && ((struct path *)target)->left_out)
		return pk_read_fail(reader, node,
				    "only a set of \"watch\" leaves files out with \"!\"");
	return r;
}

static int read_each(struct pk_doc_reader *reader, const struct pk_node *node, pk_read_fn *read,
		     struct paths *paths)
{
	if (node->count > PK_FILE_ENTRIES_MAX)
		return pk_read_fail(reader, node, "%zu paths are more than the limit of %d",
				    node->count, PK_FILE_ENTRIES_MAX);
	return pk_read_list(reader, node, read, sizeof(*paths->items), &paths->items,
			    &paths->count);
}

static int read_paths(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return read_each(reader, node, read_path, target);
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

static int add_plain(struct pk_doc_reader *reader, struct pk_buf *entries, const struct path *plain,
		     uint32_t allows, uint32_t denies)
{
	const char *path = plain->texts[0], *written = denies ? plain->written : NULL;
	const struct pk_link *link = NULL;
	int r = add_entry(
		reader, entries, path,
		(struct pk_file_entry){.allows = allows, .denies = denies, .written = written});

	if (r == 0 && *path)
		r = pk_read_ask_link(reader, PK_LINK_PATH, path, !allows, &link);
	if (r == 0 && link && link->targets.count)
		r = add_entry(reader, entries, link->targets.items[0],
			      (struct pk_file_entry){.linked_allows = allows,
						     .linked_denies = denies,
						     .written = written});
	return r;
}

static const char *base_of(struct pk_arena *arena, const char *text)
{
	const char *star = strchr(text, '*');
	const char *end = star ? memrchr(text, '/', (size_t)(star - text)) : text + strlen(text);

	return pk_arena_strndup(arena, text, (size_t)(end - text));
}

/* The pattern with the symlinks in its base resolved; NULL if it has none. */
static int follow_links(struct pk_doc_reader *reader, const char *text, bool only_denies,
			const char **real)
{
	const char *base = base_of(reader->arena, text), *target;
	__autobuf struct pk_buf joined = {};
	const struct pk_link *link = NULL;
	int r = base ? 0 : pk_read_no_memory(reader);

	*real = NULL;
	if (base && *base)
		r = pk_read_ask_link(reader, PK_LINK_PATH, base, only_denies, &link);
	target = link && link->targets.count ? link->targets.items[0] : "";
	if (*target != '/' || strchr(target, '*') || strlen(target) > PK_FILE_PATH_MAX)
		return r;
	pk_buf_printf(&joined, "%s%s", target[1] ? target : "", text + strlen(base));
	*real = pk_arena_strdup(reader->arena, pk_buf_str(&joined));
	return *real && !joined.failed ? 0 : pk_read_no_memory(reader);
}

static int add_pattern(struct pk_doc_reader *reader, struct pk_buf *patterns,
		       struct pk_file_pattern pattern)
{
	int r;

	pattern.base = base_of(reader->arena, pattern.text);
	if (!pattern.base)
		return pk_read_no_memory(reader);
	pk_buf_append(patterns, &pattern, sizeof(pattern));
	if (PK_TAKE(pattern.linked, true))
		return 0;
	r = follow_links(reader, pattern.text, !pattern.allows, &pattern.text);
	return r < 0 || !pattern.text ? r : add_pattern(reader, patterns, pattern);
}

struct gathered {
	struct pk_buf entries;
	struct pk_buf patterns;
};

static void release_gathered(struct gathered *gathered)
{
	pk_buf_release(&gathered->entries);
	pk_buf_release(&gathered->patterns);
}

static int add_entries(struct pk_doc_reader *reader, struct gathered *all,
		       const struct paths *paths, uint32_t allows, uint32_t denies)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < paths->count; i++) {
		const struct path *path = &paths->items[i];

		if (path->is_plain) {
			r = add_plain(reader, &all->entries, path, allows, denies);
			continue;
		}
		for (size_t j = 0; r == 0 && j < ARRAY_SIZE(path->texts) && path->texts[j]; j++)
			r = add_pattern(reader, &all->patterns,
					(struct pk_file_pattern){.written = path->written,
								 .text = path->texts[j],
								 .denies = denies,
								 .allows = allows});
	}
	return r;
}

static int read_set(struct pk_doc_reader *reader, const struct pk_node *node, uint32_t bit,
		    struct pk_buf *globs)
{
	struct paths paths = {};
	int r = read_each(reader, node, read_watched_path, &paths);

	for (size_t i = 0; r == 0 && i < paths.count; i++) {
		const struct path *path = &paths.items[i];
		struct pk_glob glob = {.sets = path->left_out ? 0 : bit,
				       .left_out = path->left_out ? bit : 0};

		reader->policy->files.filled_sets |= glob.sets;
		for (size_t j = 0; r == 0 && j < ARRAY_SIZE(path->texts) && path->texts[j]; j++) {
			glob.text = path->texts[j];
			pk_buf_append(globs, &glob, sizeof(glob));
			r = follow_links(reader, path->texts[j], !path->left_out, &glob.text);
			if (glob.text)
				pk_buf_append(globs, &glob, sizeof(glob));
		}
	}
	return r;
}

static int read_watch(struct pk_doc_reader *reader, const struct pk_node *node,
		      void *target __maybe_unused)
{
	struct pk_files *files = &reader->policy->files;
	__autobuf struct pk_buf globs = {};
	int r = pk_read_expect(reader, node, PK_NODE_OBJECT);

	if (r < 0)
		return r;
	pk_node_for_each(set, node) {
		if (set->type == PK_NODE_NULL)
			continue;
		if (files->set_count == PK_SETS_MAX)
			return pk_read_fail(
				reader, set,
				"\"watch\" has at most %d sets, with those of the packs",
				PK_SETS_MAX);
		r = pk_read_check_name(reader, &set->key_place, set->key);
		r = r ?: read_set(reader, set, 1U << files->set_count, &globs);
		if (r < 0)
			return r;
		files->set_names[files->set_count++] = set->key;
	}
	files->watched_count = globs.len / sizeof(*files->watched);
	files->watched = pk_read_keep(reader, &globs);
	return files->watched ? 0 : pk_read_no_memory(reader);
}

int pk_read_files(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"read", read_lists, offsetof(struct section, read)},
		{"write", read_lists, offsetof(struct section, write)},
		{"canaries", read_paths, offsetof(struct section, canaries)},
		{"watch", read_watch, 0},
		{"refuse", pk_read_bool, offsetof(struct section, refuse)},
		{},
	};
	__cleanup(release_gathered) struct gathered all = {};
	struct pk_files *files = target;
	struct section section = {};
	int r = pk_read_object(reader, node, keys, &section);
	uint32_t denied_elsewhere = (allows_nothing(&section.read) ? PK_ACCESS_READ : 0) |
				    (allows_nothing(&section.write) ? PK_ACCESS_WRITE : 0);

	r = r ?: add_entry(reader, &all.entries, "", (struct pk_file_entry){});
	r = r ?: add_entries(reader, &all, &section.read.allow, PK_ACCESS_READ, 0);
	r = r ?: add_entries(reader, &all, &section.read.deny, 0, PK_ACCESS_READ);
	r = r ?: add_entries(reader, &all, &section.write.allow, PK_ACCESS_WRITE, 0);
	r = r ?: add_entries(reader, &all, &section.write.deny, 0, PK_ACCESS_WRITE);
	r = r ?: add_entries(reader, &all, &section.canaries, 0, PK_ACCESS_CANARY);
	if (r < 0)
		return r;
	files->refuse = section.refuse;
	files->count = all.entries.len / sizeof(*files->entries);
	files->entries = pk_read_keep(reader, &all.entries);
	files->pattern_count = all.patterns.len / sizeof(*files->patterns);
	files->patterns = pk_read_keep(reader, &all.patterns);
	if (!files->entries || !files->patterns)
		return pk_read_no_memory(reader);

	r = pk_files_compile_patterns(reader->arena, files, &denied_elsewhere);
	if (r == -E2BIG)
		return pk_read_fail(
			reader, node,
			"the patterns and watched sets are too intricate for the kernel's table of "
			"%d states: use fewer, or fewer with a wildcard in the middle",
			PK_STATES_MAX);
	if (r < 0)
		return pk_read_no_memory(reader);
	pk_files_compile(files, denied_elsewhere);
	return 0;
}
