#include "engine/mistakes.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/hash.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"

/* In the lowest bit of a hash: mkstemp() or mkdtemp() may have chosen the name. */
#define TEMPORARY UINT64_C(1)

/* The part of a path that its mistake is about. */
struct tree {
	size_t len; /* 0 if the file stands alone */
	bool temporary;
};

void pk_mistakes_release(struct pk_mistakes *mistakes)
{
	free(mistakes->made);
}

static uint64_t hash_of(const char *path, size_t len)
{
	return (pk_hash_keyed((const uint64_t[2]){}, path, len) | 2) & ~TEMPORARY;
}

static bool was_made(const struct pk_mistakes *mistakes, const char *path, size_t len,
		     struct tree *tree)
{
	uint64_t hash = hash_of(path, len);

	for (size_t i = 0; mistakes->made && i < PK_MADE_MAX; i++) {
		if (((*mistakes->made)[i] & ~TEMPORARY) == hash) {
			*tree = (struct tree){len, (*mistakes->made)[i] & TEMPORARY};
			return true;
		}
	}
	return false;
}

static struct tree note_made(struct pk_mistakes *mistakes, const char *path, bool temporary)
{
	mistakes->made = mistakes->made ?: calloc(1, sizeof(*mistakes->made));
	if (mistakes->made)
		(*mistakes->made)[mistakes->count++ % PK_MADE_MAX] =
			hash_of(path, strlen(path)) | temporary;
	return (struct tree){strlen(path), temporary};
}

/* The argument that follows the path, if the call is `name` or its "at" form; else -1. */
static int64_t after_path(const struct pk_event *event, const char *name)
{
	const char *rest = pk_text_after(event->act.syscall ?: "", name);

	return rest && (!*rest || pk_streq(rest, "at")) ? (uint32_t)event->act.args[*rest ? 2 : 1]
							: INT64_C(-1);
}

/* Each tool has a directory of its own within these. */
static bool holds_tools(const char *path, const char *name)
{
	return pk_choice_index(".cache|.config|.local", name) >= 0 ||
	       (pk_choice_index("share|state|lib", name) >= 0 && name - path >= 8 &&
		pk_text_after(name - 8, "/.local/"));
}

static bool is_a_tools(const char *name)
{
	const char *dot = strrchr(name, '.');

	if (*name == '.' && !name[1 + strspn(name + 1, LOWER "-_2")] && !strstr(name, "tmp"))
		return true;
	return (dot && pk_streq(dot, ".git")) ||
	       pk_choice_index("node_modules|site-packages|dist-packages|__pycache__", name) >= 0;
}

/* Looks from `from` on, as what lies above that has an entry. */
static struct tree find_tree(const struct pk_mistakes *mistakes, const struct pk_files *files,
			     const char *path, size_t from, bool is_directory)
{
	char start[PK_FILE_PATH_MAX + 1];
	bool among_tools = false;
	struct tree tree = {};

	for (size_t len = from;
	     path[len] && (len += 1 + strcspn(path + len + 1, "/")) < sizeof(start);) {
		const char *name;

		pk_text_copy(start, len + 1, path);
		name = pk_text_basename(start);
		if (pk_streq(start, "/proc") && isdigit((unsigned char)path[len + !!path[len]]))
			return (struct tree){len, false};
		if (was_made(mistakes, path, len, &tree) || (!path[len] && !is_directory))
			return tree;
		if (pk_files_first_below(files, start, 0))
			continue;
		if (holds_tools(start, name) && path[len])
			among_tools = true;
		else if (among_tools || is_a_tools(name))
			return (struct tree){len, false};
	}
	return tree;
}

static size_t parent_of(const char *path, size_t len)
{
	const char *slash = memrchr(path, '/', len);

	return slash ? (size_t)(slash - path) : 0;
}

/* For "name.lock", "name.tmp.1" and the like, how much of the path leads up to the suffix; or 0. */
static size_t stem_of(const struct pk_files *files, const char *path)
{
	const char *name = pk_text_basename(path);
	char stem[PK_FILE_PATH_MAX];

	for (const char *at = name;
	     *at && (at = strpbrk(at + 1, ".~")) && at < path + sizeof(stem);) {
		const struct pk_file_entry *entry;

		pk_text_copy(stem, (size_t)(at - path) + 1, path);
		entry = pk_files_find(files, stem);
		if (pk_streq(at, ".lock") || pk_text_after(at, ".tmp") || pk_streq(at, "~") ||
		    (entry && entry->allows && pk_streq(entry->path, stem)))
			return (size_t)(at - path);
	}
	return 0;
}

static bool can_be_listed(const char *path, size_t len)
{
	__autofree char *start = strndup(path, len);
	__autobuf struct pk_buf shown = {};

	if (!start)
		return false;
	pk_text_display(&shown, start);
	return len <= PK_FILE_PATH_MAX && shown.len == len && !strpbrk(start, "*\"\\");
}

bool pk_path_can_be_listed(const char *path)
{
	return *path == '/' && can_be_listed(path, strlen(path));
}

static bool has_digit(const char *path, size_t len)
{
	size_t name = parent_of(path, len);

	return name + strcspn(path + name, DIGITS) < len;
}

/* A number in a name may well be a PID or a time. */
static void write_exception(const struct pk_files *files, const char *path, struct tree tree,
			    struct pk_mistake_text *text)
{
	size_t len = tree.len ?: strlen(path);
	size_t stem = len == strlen(path) ? stem_of(files, path) : 0;

	if (stem && can_be_listed(path, stem + 1) && !isdigit((unsigned char)path[stem - 1])) {
		pk_text_copy(text->exception, stem + 1, path);
		memcpy(text->exception + stem, "*", 2);
		return;
	}
	if (tree.temporary || (has_digit(path, len) && path[parent_of(path, len) + 1] != '.') ||
	    (!tree.len && has_digit(path, len)))
		len = parent_of(path, len);
	while (len && !can_be_listed(path, len))
		len = parent_of(path, len);
	pk_text_copy(text->exception, MAX(len, 1) + 1, path);
}

void pk_mistakes_place(struct pk_mistakes *mistakes, const struct pk_files *files,
		       struct pk_event *event, struct pk_mistake_text *text)
{
	const char *path = event->act.path ?: "";
	const struct pk_file_entry *entry = pk_files_find(files, path);
	int64_t mode = after_path(event, "mkdir"), flags = after_path(event, "open");
	struct tree tree = {};
	size_t len;

	if (entry) {
		tree = find_tree(mistakes, files, path,
				 entry->is_prefix ? strlen(path) : strlen(entry->path),
				 mode >= 0 || (flags >= 0 && flags & O_DIRECTORY));
		if (!tree.len && mode >= 0)
			tree = note_made(mistakes, path, (mode & 0777) == 0700);
		else if (!tree.len && flags >= 0 && flags & O_EXCL)
			tree = note_made(mistakes, path, true);
		write_exception(files, path, tree, text);
		event->act.exception = text->exception;
		/* No directory above the file would overrule a pattern. */
		if (pk_files_pattern_against(files, path, event->act.forbidden))
			event->act.exception = pk_path_can_be_listed(path) ? path : NULL;
	}
	len = tree.len && !tree.temporary ? tree.len : parent_of(path, tree.len ?: strlen(path));
	pk_text_copy(text->mistake, MIN(MAX(len, 1) + 1, sizeof(text->mistake)), path);
	event->act.mistake = event->act.entry ?: text->mistake;
}

void pk_mistakes_code(struct pk_mistakes *mistakes, struct pk_codec *codec)
{
	pk_codec_number(codec, &mistakes->count);
	if (!mistakes->count)
		return;
	mistakes->made = mistakes->made ?: calloc(1, sizeof(*mistakes->made));
	if (mistakes->made)
		pk_codec_array(codec, *mistakes->made);
	pk_codec_check(codec, mistakes->made);
}

/* Three digits in a row, digits in two places, or what mktemp begins with. */
static bool looks_made_up(const char *name, size_t len)
{
	size_t runs = 0;

	if (len > 5 && (pk_text_after(name, "tmp") || pk_text_after(name, ".tmp")))
		return true;
	for (size_t at = strcspn(name, DIGITS); at < len; at += strcspn(name + at, DIGITS)) {
		size_t run = strspn(name + at, DIGITS);

		runs += at && name[at - 1] == '.' ? 0 : 1;
		if (run >= 3 || runs > 1)
			return true;
		at += run;
	}
	return false;
}

size_t pk_path_stable_part(const char *path)
{
	size_t stable = 0;

	while (path[stable] == '/' &&
	       !looks_made_up(path + stable + 1, strcspn(path + stable + 1, "/")))
		stable += 1 + strcspn(path + stable + 1, "/");
	return stable;
}
