/* From what each run did to the baseline's text. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "model/describe.h"
#include "tools/learn/name_tree.h"
#include "tools/learn/profile.h"
#include "tools/learn/profile_state.h"

/* With fewer runs, an odd one cannot be told from the rest. */
#define MANY_RUNS 5
#define LIST_BYTES_MAX (128U << 10)
#define DEPTH_MAX 32
#define RARE_MAX 256
#define MIB (UINT64_C(1) << 20)

/* A use is novel above `times` the most, or above the most and `plus`, whichever is greater. */
static const struct margin {
	uint64_t times;
	uint64_t plus;
} margins[PK_RESOURCES] = {
	[PK_RES_PROCESSES] = {2, 16},	  [PK_RES_TASKS] = {2, 64},
	[PK_RES_DISK] = {2, 64 * MIB},	  [PK_RES_FILES] = {2, 1000},
	[PK_RES_EGRESS] = {2, MIB},	  [PK_RES_INGRESS] = {2, 16 * MIB},
	[PK_RES_MEMORY] = {2, 256 * MIB}, [PK_RES_CPU] = {4, 10 * PK_SEC},
	[PK_RES_WALL] = {4, 60 * PK_SEC}, [PK_RES_FAILED_FORKS] = {2, 10},
};

static const char *const separators[PK_BASELINE_LISTS] = {
	[PK_BASELINE_STARTS] = PK_TRAIT_STARTS,
	[PK_BASELINE_DESTINATIONS] = ":",
	[PK_BASELINE_DIRECTORIES] = "/",
};

struct listing {
	const struct pk_profile *profile;
	enum pk_baseline_list list;
	size_t depth; /* below which directories are not told apart */
	struct pk_buf path;
	struct pk_buf entries; /* each with its NUL */
	size_t count;
};

static void listing_release(struct listing *listing)
{
	pk_buf_release(&listing->path);
	pk_buf_release(&listing->entries);
}

static size_t threshold_of(const struct pk_profile *profile)
{
	return profile->runs < MANY_RUNS ? 1 : MAX(howmany(profile->runs, 100), 2);
}

/* Only on loopback is a port that differs from run to run taken for the same service. */
static const char *find_separator(enum pk_baseline_list list, const char *text)
{
	struct pk_endpoint endpoint;

	if (list != PK_BASELINE_DESTINATIONS)
		return separators[list] ? strstr(text, separators[list]) : NULL;
	return pk_endpoint_parse(text, 0, &endpoint) == 0 && endpoint.port &&
			       pk_addr_is_loopback(&endpoint.addr)
		       ? strrchr(text, ':')
		       : NULL;
}

static void plant(struct pk_name_tree *tree, enum pk_baseline_list list, const struct pk_seen *seen)
{
	const char *text = seen->text + (list == PK_BASELINE_DIRECTORIES);
	struct pk_name_node *node = &tree->root;

	for (const char *end; (end = find_separator(list, text));
	     text = end + strlen(separators[list]))
		node = pk_name_tree_add(tree, node, text, (size_t)(end - text), seen->runs);
	node = pk_name_tree_add(tree, node, text, strlen(text), seen->runs);
	pk_name_tree_end(tree, node, seen->runs);
}

/* No pattern stands for any program, or for any host. */
static void generalize(struct pk_name_tree *tree, enum pk_baseline_list list)
{
	const unsigned int in_part = PK_VARIES_IN_NUMBERS | PK_VARIES_AFTER_STEM;

	if (list == PK_BASELINE_STARTS)
		pk_name_tree_generalize(tree, &tree->root, in_part);
	else if (list == PK_BASELINE_DIRECTORIES)
		pk_name_tree_generalize(tree, &tree->root,
					in_part | PK_VARIES_WHOLLY | PK_VARIES_WIDELY);
	else
		for (struct pk_name_node *host = tree->root.children; host; host = host->hh.next)
			pk_name_tree_generalize(tree, host, PK_VARIES_WHOLLY);
}

static void gather(struct listing *listing, const struct pk_name_node *parent, size_t depth)
{
	size_t runs = listing->profile->runs, threshold = threshold_of(listing->profile);
	size_t start = listing->path.len;

	for (const struct pk_name_node *node = parent->children; node; node = node->hh.next) {
		bool is_cut = depth >= listing->depth && node->children;

		if (depth > 1 || listing->list == PK_BASELINE_DIRECTORIES)
			pk_buf_puts(&listing->path, separators[listing->list]);
		pk_buf_puts(&listing->path, node->name);
		if (pk_runs_count(is_cut ? node->runs : node->ended, runs) >= threshold) {
			pk_buf_printf(&listing->entries, "%s%s%c", pk_buf_str(&listing->path),
				      is_cut ? PK_BASELINE_ANY_DEPTH : "", '\0');
			listing->count++;
		}
		if (!is_cut)
			gather(listing, node, depth + 1);
		pk_buf_truncate(&listing->path, start);
	}
}

static bool fits(const struct listing *listing)
{
	return listing->count <= PK_BASELINE_ENTRIES_MAX && listing->entries.len <= LIST_BYTES_MAX;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_covered(const char *entry, const char *const *entries, size_t count)
{
	for (size_t i = 0; i < count && !strstr(entry, PK_BASELINE_ANY_DEPTH); i++)
		if (entries[i] != entry && pk_baseline_matches(entries[i], entry))
			return true;
	return false;
}

/* In order, and each on a line of its own, so that two baselines can be compared. */
static void write_entries(const char *key, const struct pk_buf *entries, size_t count,
			  struct pk_buf *out)
{
	__autofree const char **sorted = calloc(count + 1, sizeof(*sorted));
	const char *entry = entries->data;
	size_t written = 0;

	out->failed |= !sorted || entries->failed;
	if (!sorted || entries->failed)
		return;
	for (size_t i = 0; i < count; i++, entry += strlen(entry) + 1)
		sorted[i] = entry;
	qsort(sorted, count, sizeof(*sorted), compare_texts);
	pk_buf_printf(out, ",\n  \"%s\": [", key);
	for (size_t i = 0; i < count; i++) {
		__autobuf struct pk_buf quoted = {};

		if (is_covered(sorted[i], sorted, count))
			continue;
		pk_json_string(&quoted, NULL, sorted[i]);
		pk_buf_printf(out, "%s\n    %s", written++ ? "," : "", pk_buf_str(&quoted));
		out->failed |= quoted.failed;
	}
	pk_buf_puts(out, written ? "\n  ]" : "]");
}

static int write_list(const struct pk_profile *profile, enum pk_baseline_list list,
		      struct pk_buf *out, struct pk_buf *notes, struct pk_error *error)
{
	size_t steady = MAX(threshold_of(profile), 2);
	__cleanup(pk_name_tree_release) struct pk_name_tree tree = {
		profile->runs, steady, .quorum = MAX(steady, howmany(profile->runs, 10))};
	__cleanup(listing_release) struct listing listing = {profile, list, .depth = DEPTH_MAX};

	for (const struct pk_seen *seen = profile->seen[list]; seen; seen = seen->hh.next)
		plant(&tree, list, seen);
	generalize(&tree, list);
	gather(&listing, &tree.root, 1);
	while (!fits(&listing) && list == PK_BASELINE_DIRECTORIES && --listing.depth) {
		pk_buf_reset(&listing.entries);
		listing.count = 0;
		gather(&listing, &tree.root, 1);
	}
	if (!fits(&listing))
		return pk_fail(error, -E2BIG,
			       "these runs have %zu %s in common, and a baseline holds at most %d "
			       "in %u KiB: give the runs of one kind of task",
			       listing.count, pk_baseline_list_names[list], PK_BASELINE_ENTRIES_MAX,
			       LIST_BYTES_MAX >> 10);
	if (listing.depth < DEPTH_MAX)
		pk_buf_printf(notes, "to fit, it tells directories apart only to a depth of %zu\n",
			      listing.depth);
	out->failed |= tree.failed || listing.path.failed;
	write_entries(pk_baseline_list_names[list], &listing.entries, listing.count, out);
	return 0;
}

/* Returns the amount as it will be read, which is rounded. */
static uint64_t write_amount(const char *key, enum pk_type type, uint64_t amount,
			     struct pk_buf *out)
{
	const char *quote = type == PK_TYPE_COUNT ? "" : "\"";
	__autobuf struct pk_buf text = {};

	pk_describe_number(type, amount, &text);
	pk_buf_printf(out, "\"%s\": %s%s%s, ", key, quote, pk_buf_str(&text), quote);
	if (type == PK_TYPE_SIZE)
		pk_units_parse_size(pk_buf_str(&text), &amount);
	else if (type == PK_TYPE_DURATION)
		pk_units_parse_duration(pk_buf_str(&text), &amount);
	return amount;
}

static int compare_numbers(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Each end is one that as many runs reached as the threshold asks. */
static void write_range(const struct pk_profile *profile, enum pk_resource resource,
			struct pk_buf *out)
{
	__autofree uint64_t *peaks = calloc(profile->runs, sizeof(*peaks));
	enum pk_type type = pk_resources[resource].type;
	const struct margin *margin = &margins[resource];
	/* With its margin, it must still be a number that JSON holds exactly. */
	const uint64_t cap = UINT64_C(1) << (type == PK_TYPE_COUNT ? 50 : 58);
	size_t threshold = threshold_of(profile), above = 0;
	uint64_t most, limit;

	out->failed |= !peaks;
	if (!peaks)
		return;
	for (size_t i = 0; i < profile->runs; i++)
		peaks[i] = MIN(profile->peaks[i].of[resource], cap);
	qsort(peaks, profile->runs, sizeof(*peaks), compare_numbers);
	most = peaks[profile->runs - threshold];
	pk_buf_printf(out, "%s\n    \"%s\": {", resource ? "," : "", pk_resources[resource].name);
	write_amount("least", type, peaks[threshold - 1], out);
	write_amount("most", type, most, out);
	limit = write_amount("novel_above", type, MAX(most * margin->times, most + margin->plus),
			     out);
	for (size_t i = 0; i < profile->runs; i++)
		above += peaks[i] > limit;
	pk_buf_printf(out, "\"runs_above\": %zu}", above);
}

/* Reads the text so far as a policy would, to find what it leaves out. */
static int write_rare(const struct pk_profile *profile, struct pk_buf *out, struct pk_buf *notes,
		      struct pk_error *error)
{
	__autoarena struct pk_arena arena = {};
	struct pk_doc_reader reader = {.arena = &arena, .error = error};
	const struct pk_baseline *baseline = NULL;
	__autobuf struct pk_buf digests = {};
	__autobuf struct pk_buf whole = {};
	struct pk_node *node;
	size_t count = 0;
	int r;

	pk_buf_printf(&whole, "%s}", pk_buf_str(out));
	if (out->failed || whole.failed)
		return pk_fail(error, -ENOMEM, "out of memory");
	r = pk_doc_parse(&arena, "baseline", whole.data, whole.len, &node, error);
	r = r ?: pk_read_baseline(&reader, node, &baseline);
	if (r || !baseline)
		return r;
	for (enum pk_baseline_list list = 0; list < PK_BASELINE_LISTS; list++) {
		for (const struct pk_seen *seen = profile->seen[list]; seen; seen = seen->hh.next) {
			char digest[PK_BASELINE_DIGEST_SIZE];

			if (pk_baseline_lacks(baseline, list, seen->text) && count++ < RARE_MAX)
				pk_buf_append(&digests,
					      pk_baseline_digest(list, seen->text, digest),
					      sizeof(digest));
		}
	}
	if (count)
		pk_buf_printf(notes, "left out %zu thing%s that fewer than %zu runs did\n", count,
			      count == 1 ? "" : "s", threshold_of(profile));
	if (count > RARE_MAX)
		pk_buf_puts(out, ",\n  \"rare\": null");
	else
		write_entries("rare", &digests, count, out);
	return 0;
}

int pk_profile_write(const struct pk_profile *profile, struct pk_buf *out, struct pk_buf *notes,
		     struct pk_error *error)
{
	const char *unjudged = "No directories are judged, as not all recordings had their writes.";
	int r = 0;

	if (profile->runs < MANY_RUNS)
		pk_buf_printf(notes,
			      "with fewer than %d runs, all that any of them did counts as usual\n",
			      MANY_RUNS);
	pk_buf_printf(out, "{\n  \"version\": %d,\n", PK_BASELINE_VERSION);
	if (profile->without_writes) {
		pk_buf_printf(out, "  \"description\": \"%s\",\n", unjudged);
		pk_buf_printf(notes,
			      "the baseline judges no directories, as %zu of %zu recordings lack "
			      "their writes; record those runs again\n",
			      profile->without_writes, profile->runs);
	}
	pk_buf_printf(out, "  \"runs\": %zu,\n  \"threshold\": %zu", profile->runs,
		      threshold_of(profile));
	for (enum pk_baseline_list list = 0; !r && list < PK_BASELINE_LISTS; list++)
		if (list == PK_BASELINE_DIRECTORIES && profile->without_writes)
			pk_buf_printf(out, ",\n  \"%s\": null", pk_baseline_list_names[list]);
		else
			r = write_list(profile, list, out, notes, error);
	pk_buf_puts(out, ",\n  \"resources\": {");
	for (enum pk_resource i = 0; i < PK_RESOURCES; i++)
		write_range(profile, i, out);
	pk_buf_puts(out, "\n  }");
	r = r ?: write_rare(profile, out, notes, error);
	pk_buf_puts(out, "\n}\n");
	return r ?: out->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}
