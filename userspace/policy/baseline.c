#include "policy/baseline.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/text.h"
#include "model/field.h"

#define ENTRY_MAX 1024

const char *const pk_baseline_list_names[PK_BASELINE_LISTS] = {
	[PK_BASELINE_STARTS] = "starts",
	[PK_BASELINE_DESTINATIONS] = "destinations",
	[PK_BASELINE_LOOKUPS] = "lookups",
	[PK_BASELINE_DIRECTORIES] = "directories",
};

static int add_source(struct pk_doc_reader *reader, const char *path)
{
	struct pk_strings *sources = &reader->policy->sources;
	const char **items = PK_ARENA_NEW(reader->arena, const char *, sources->count + 1);

	if (!items)
		return pk_read_no_memory(reader);
	for (size_t i = 0; i < sources->count; i++) {
		if (pk_streq(sources->items[i], path))
			return 0;
		items[i] = sources->items[i];
	}
	items[sources->count++] = path;
	sources->items = items;
	return 0;
}

static int inline_file(struct pk_doc_reader *reader, struct pk_node *member, bool from_files)
{
	__autobuf struct pk_buf path = {};
	struct pk_node *document;
	struct stat info;
	const char *file;
	int r;

	if (!member || member->type != PK_NODE_STRING)
		return 0;
	if (!from_files)
		return pk_read_fail(reader, member,
				    "a policy that is given as text can name no file: give the "
				    "baseline itself, in place of \"%.80s\"",
				    member->text);
	file = member->place.file;
	pk_buf_append(&path, file,
		      *member->text == '/' ? 0 : (size_t)(pk_text_basename(file) - file));
	pk_buf_puts(&path, member->text);
	if (path.failed)
		return pk_read_no_memory(reader);
	if (access(pk_buf_str(&path), R_OK) < 0 || stat(pk_buf_str(&path), &info) < 0)
		return pk_read_fail(reader, member, "cannot read the baseline %s: %s",
				    pk_buf_str(&path), strerror(errno));
	r = pk_doc_load(reader->arena, path.data, &document, reader->error);
	if (r < 0)
		return r;
	if (document->type != PK_NODE_OBJECT)
		return pk_read_mismatch(reader, document, "what `picket learn --baseline` prints");
	document->key = member->key;
	document->key_place = member->key_place;
	pk_node_merge(member, document);
	return S_ISREG(info.st_mode) ? add_source(reader, document->place.file) : 0;
}

int pk_baseline_inline(struct pk_doc_reader *reader, struct pk_node *source, bool from_files)
{
	int r = inline_file(reader, pk_node_get(source, "baseline"), from_files);

	for (size_t i = 0; !r && i < reader->policy->phases.count; i++) {
		const struct pk_node *phase =
			pk_node_get(pk_node_get(source, "phases"), reader->policy->phases.items[i]);

		r = inline_file(reader, pk_node_get(phase, "baseline"), from_files);
	}
	return r;
}

static bool is_pattern(const char *entry)
{
	return strpbrk(entry, "*#");
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_plain_first(const void *a, const void *b)
{
	return is_pattern(*(const char *const *)a) - is_pattern(*(const char *const *)b)
		       ?: compare(a, b);
}

static int read_entry(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_string(reader, node, target);

	if (r == 0 && strlen(node->text) > ENTRY_MAX)
		return pk_read_fail(reader, node, "an entry has at most %d bytes", ENTRY_MAX);
	return r;
}

static int read_start(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = read_entry(reader, node, target);

	if (r == 0 && !strstr(node->text, " > "))
		return pk_read_mismatch(reader, node, "two programs, such as \"make > cc\"");
	return r;
}

static int read_directory(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = read_entry(reader, node, target);

	return r || *node->text == '/' ? r : pk_read_mismatch(reader, node, "an absolute path");
}

static int read_sorted(struct pk_doc_reader *reader, const struct pk_node *node, pk_read_fn *read,
		       struct pk_strings *list)
{
	int r = pk_read_expect(reader, node, PK_NODE_LIST);

	if (r == 0 && node->count > PK_BASELINE_ENTRIES_MAX)
		return pk_read_fail(reader, node, "%zu entries are more than the limit of %d",
				    node->count, PK_BASELINE_ENTRIES_MAX);
	r = r ?: pk_read_list(reader, node, read, sizeof(*list->items), &list->items, &list->count);
	if (r == 0)
		qsort(list->items, list->count, sizeof(*list->items), compare_plain_first);
	return r;
}

static int read_entries(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static pk_read_fn *const readers[PK_BASELINE_LISTS] = {
		[PK_BASELINE_STARTS] = read_start, [PK_BASELINE_DIRECTORIES] = read_directory};
	struct pk_baseline_entries *entries = target;
	int list = pk_read_choice(reader, &(struct pk_node){PK_NODE_STRING, .text = node->key},
				  "list", pk_baseline_list_names, PK_BASELINE_LISTS);
	int r = list < 0 ? list
			 : read_sorted(reader, node, readers[list] ?: read_entry, &entries->all);

	while (entries->plain < entries->all.count &&
	       !is_pattern(entries->all.items[entries->plain]))
		entries->plain++;
	return r;
}

static int read_digest(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_string(reader, node, target);

	if (r == 0 && (strlen(node->text) != PK_BASELINE_DIGEST_SIZE - 1 ||
		       node->text[strspn(node->text, "0123456789abcdef")]))
		return pk_read_mismatch(reader, node, "a digest of 12 hex digits");
	return r;
}

static int read_rare(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return read_sorted(reader, node, read_digest, target);
}

static int read_range(struct pk_doc_reader *reader, const struct pk_node *node,
		      enum pk_resource resource, struct pk_baseline_range *range)
{
	enum pk_type type = pk_resources[resource].type;
	pk_read_fn *amount = type == PK_TYPE_SIZE	? pk_read_size
			     : type == PK_TYPE_DURATION ? pk_read_duration
							: pk_read_count;
	struct stated {
		struct pk_baseline_range range;
		uint64_t for_people;
	} stated = {.range = *range};
	const struct pk_key keys[] = {
		{"least", amount, offsetof(struct stated, for_people)},
		{"most", amount, offsetof(struct stated, for_people)},
		{"novel_above", amount, offsetof(struct stated, range.novel_above)},
		{"runs_above", pk_read_count, offsetof(struct stated, range.runs_above)},
		{},
	};
	int r = pk_read_object(reader, node, keys, &stated);

	*range = stated.range;
	return r;
}

static int read_ranges(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_key keys[PK_RESOURCES + 1] = {};
	struct pk_baseline_range *ranges = target;
	int r;

	for (enum pk_resource i = 0; i < PK_RESOURCES; i++)
		keys[i].name = pk_resources[i].name;
	r = pk_read_object(reader, node, keys, NULL);
	for (enum pk_resource i = 0; !r && i < PK_RESOURCES; i++) {
		const struct pk_node *member = pk_node_get(node, keys[i].name);

		if (member && member->type != PK_NODE_NULL)
			r = read_range(reader, member, i, &ranges[i]);
	}
	return r;
}

static int read_runs(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, PK_BASELINE_RUNS_MAX, target);
}

/* First, as a later version may have keys that would be called unknown. */
static int check_version(struct pk_doc_reader *reader, const struct pk_node *node)
{
	const struct pk_node *version = pk_node_get(node, "version");
	const struct pk_node *runs = pk_node_get(node, "runs");

	if (node->type != PK_NODE_OBJECT)
		return pk_read_mismatch(reader, node, "a baseline's file, or the baseline itself");
	if (version && (version->type != PK_NODE_NUMBER || version->number != PK_BASELINE_VERSION))
		return pk_read_mismatch(reader, version,
					"1, the only version of baselines that this picket reads");
	if (!version || !runs || runs->type == PK_NODE_NULL)
		return pk_read_fail(reader, node,
				    "this is no baseline, as it lacks \"%s\"; `picket learn "
				    "--baseline` prints one",
				    version ? "runs" : "version");
	return 0;
}

#define AT(member) offsetof(struct pk_baseline, member)

int pk_read_baseline(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"version", NULL, 0},
		{"description", pk_read_note, 0},
		{"runs", read_runs, AT(runs)},
		{"threshold", read_runs, AT(threshold)},
		{"starts", read_entries, AT(lists[PK_BASELINE_STARTS])},
		{"destinations", read_entries, AT(lists[PK_BASELINE_DESTINATIONS])},
		{"lookups", read_entries, AT(lists[PK_BASELINE_LOOKUPS])},
		{"directories", read_entries, AT(lists[PK_BASELINE_DIRECTORIES])},
		{"resources", read_ranges, AT(ranges)},
		{"rare", read_rare, AT(rare)},
		{},
	};
	struct pk_baseline *baseline = PK_ARENA_NEW(reader->arena, struct pk_baseline, 1);
	int r;

	if (!baseline)
		return pk_read_no_memory(reader);
	baseline->threshold = 1;
	for (enum pk_resource i = 0; i < PK_RESOURCES; i++)
		baseline->ranges[i].novel_above = PK_UNLIMITED;
	r = check_version(reader, node) ?: pk_read_object(reader, node, keys, baseline);
	if (r == 0)
		*(const struct pk_baseline **)target = baseline;
	return r;
}

static bool parts_names(char c)
{
	return c == '/' || c == '>';
}

/* As in a shell, a name that begins with a dot must be asked for with one. */
bool pk_baseline_matches(const char *pattern, const char *text)
{
	const char *start = pattern, *star = NULL, *resume = NULL;

	while (*pattern || *text) {
		if (pk_streq(pattern, PK_BASELINE_ANY_DEPTH) && (!*text || *text == '/'))
			return true;
		if (*pattern == '*') {
			if (*text == '.' && pattern > start && pattern[-1] == '/')
				return false;
			star = ++pattern;
			resume = text;
		} else if (*pattern == '#' && isdigit((unsigned char)*text)) {
			pattern++;
			text += strspn(text, "0123456789");
		} else if (*pattern == *text) {
			star = parts_names(*text) ? NULL : star;
			pattern++;
			text++;
		} else if (star && *resume && !parts_names(*resume)) {
			pattern = star;
			text = ++resume;
		} else {
			return false;
		}
	}
	return true;
}

bool pk_baseline_lacks(const struct pk_baseline *baseline, enum pk_baseline_list list,
		       const char *text)
{
	const struct pk_baseline_entries *entries = &baseline->lists[list];

	if (!entries->all.items ||
	    bsearch(&text, entries->all.items, entries->plain, sizeof(text), compare))
		return false;
	for (size_t i = entries->plain; i < entries->all.count; i++)
		if (pk_baseline_matches(entries->all.items[i], text))
			return false;
	return true;
}

const char *pk_baseline_digest(enum pk_baseline_list list, const char *text,
			       char digest[PK_BASELINE_DIGEST_SIZE])
{
	snprintf(digest, PK_BASELINE_DIGEST_SIZE, "%012" PRIx64,
		 pk_hash_keyed((const uint64_t[2]){list}, text, strlen(text)) >> 16);
	return digest;
}

bool pk_baseline_may_be_rare(const struct pk_baseline *baseline, enum pk_baseline_list list,
			     const char *text)
{
	char room[PK_BASELINE_DIGEST_SIZE];
	const char *digest = pk_baseline_digest(list, text, room);

	return baseline->threshold > 1 &&
	       (!baseline->rare.items || bsearch(&digest, baseline->rare.items,
						 baseline->rare.count, sizeof(digest), compare));
}
