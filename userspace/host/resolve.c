#include "host/resolve.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "host/hosts.h"
#include "host/realpath.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define SECTION_MAX (512 << 10)
#define LISTED_MAX 65536 /* entries of directories, for each name that ends in "*" */

/* What one name leads to. */
struct finding {
	const struct pk_resolution *how;
	const char *name;
	struct pk_buf targets; /* each with its NUL */
	bool has_row;	       /* even with no target, which says that the path is a binary's */
	bool script;
	bool doubtful; /* something on the way is gone, or newer than the sandbox */
	int error;
};

static void add_target(struct finding *found, const char *target)
{
	struct pk_buf *targets = &found->targets;
	__autobuf struct pk_buf shown = {};

	/* A policy cannot hold every name, and none may turn into a pattern. */
	pk_text_display(&shown, target);
	if (shown.len != strlen(target) || shown.len > PK_FILE_PATH_MAX)
		return;
	found->has_row = true;
	for (size_t at = 0; at < targets->len; at += strlen(targets->data + at) + 1)
		if (pk_streq(targets->data + at, target))
			return;
	pk_buf_append(targets, target, strlen(target) + 1);
}

static bool look(struct finding *found, const char *path, struct pk_real_path *real)
{
	int r = pk_real_path(found->how->root, path, found->how->believed_until, real);

	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE || r == -EIO)
		found->error = r;
	found->doubtful |= r < 0;
	return r == 0 && !strpbrk(real->text, "*?\\");
}

static bool is_new(const struct finding *found, const struct pk_real_path *real)
{
	return !real->exists || pk_changed_after(&real->info, found->how->believed_until);
}

/* Of a pattern, only the directory before the first wildcard can be resolved. */
static void find_path(struct finding *found)
{
	const char *name = found->name;
	const char *wild = strpbrk(name, "*?\\");
	const char *rest = wild ? memrchr(name, '/', (size_t)(wild - name)) : strchr(name, '\0');
	__autofree char *fixed = rest ? strndup(name, (size_t)(rest - name)) : NULL;
	__autobuf struct pk_buf target = {};
	struct pk_real_path real;

	if (!fixed || !look(found, fixed, &real))
		return;
	pk_buf_printf(&target, "%s%s", *real.text || *rest ? real.text : "/", rest);
	if (pk_streq(real.text, fixed))
		found->doubtful = is_new(found, &real);
	else
		add_target(found, pk_buf_str(&target));
}

static bool is_script(const struct finding *found, const char *path)
{
	__autoclose int file = pk_fs_find_file(found->how->root, path);
	__autoclose int fd = file < 0 ? file : pk_fs_reopen(file, O_RDONLY | O_NONBLOCK);
	char start[2];

	return fd >= 0 && read(fd, start, 2) == 2 && memcmp(start, "#!", 2) == 0;
}

/* `path` is where the name may be a program. */
static void take_program(struct finding *found, const char *path)
{
	const char *applet = pk_text_basename(path);
	struct pk_real_path real;

	if (!look(found, path, &real) || !real.exists || !S_ISREG(real.info.st_mode))
		return;
	if (*found->name != '/' && is_new(found, &real)) {
		found->doubtful = true;
	} else if (pk_program_is_among(pk_multi_call_binaries, pk_text_basename(real.text)) &&
		   !pk_program_is_among(pk_multi_call_binaries, applet)) {
		add_target(found, applet);
	} else if (*found->name != '/' || !pk_program_matches(found->name, real.text)) {
		add_target(found, real.text);
		found->script = found->script || is_script(found, real.text);
	} else if (pk_streq(found->name, real.text) && !is_new(found, &real)) {
		found->has_row = !is_script(found, real.text);
	}
}

/* Takes each program in the directory whose name fits; with `only_links`, each that is a link. */
static void search_directory(struct finding *found, const char *directory, const char *pattern,
			     bool only_links)
{
	__cleanup(closedirp) DIR *listing = NULL;
	struct pk_real_path real;
	__autoclose int dir = -1;
	char path[2 * PATH_MAX];
	struct dirent *entry;

	if (!strchr(pattern, '*')) {
		snprintf(path, sizeof(path), "%s/%s", directory, pattern);
		take_program(found, path);
		return;
	}
	if (look(found, directory, &real))
		dir = pk_real_path_open(found->how->root, real.text, O_PATH | O_DIRECTORY);
	listing = dir < 0 ? NULL : pk_fs_list(dir, ".");
	for (int left = LISTED_MAX; listing && left && (entry = pk_fs_next(listing)); left--) {
		if (!pk_program_matches(pattern, entry->d_name) || strpbrk(entry->d_name, "*?\\") ||
		    (only_links && entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN))
			continue;
		snprintf(path, sizeof(path), "%s/%s", real.text, entry->d_name);
		take_program(found, path);
	}
}

static void search_path(struct finding *found, const char *path)
{
	__autofree char *copy = strdup(path ?: "");
	char *rest = copy;

	found->error = copy ? found->error : -ENOMEM;
	for (char *directory; (directory = strsep(&rest, ":"));)
		if (*directory == '/')
			search_directory(found, directory, found->name, false);
}

static void find_program(struct finding *found)
{
	const char *name = found->name, *last = pk_text_basename(name);
	__autofree char *directory = strndup(name, (size_t)(last - name));
	const char *wild = strpbrk(name, "*?\\");

	/* A rule's pattern can be of any shape. */
	if (wild && !pk_streq(wild, "*"))
		return *name == '/' ? find_path(found) : (void)0;
	if (*name != '/' && !*directory && name != wild) {
		search_path(found, found->how->search);
		search_path(found, SYSTEM_PATH);
		found->doubtful |= !found->has_row;
	} else if (*name == '/') {
		if (!wild)
			take_program(found, name);
		if (!found->has_row) {
			find_path(found);
			found->script = !wild;
		}
		if (wild)
			search_directory(found, directory, last, true);
	}
}

static void write_row(struct pk_buf *rows, const char *name, const struct pk_buf *targets)
{
	pk_json_array(rows, NULL);
	pk_json_string(rows, NULL, name);
	for (size_t at = 0; at < targets->len; at += strlen(targets->data + at) + 1)
		pk_json_string(rows, NULL, targets->data + at);
	pk_json_array_end(rows);
}

static void write_known(struct pk_buf *rows, const struct pk_link *link)
{
	pk_json_array(rows, NULL);
	pk_json_string(rows, NULL, link->name);
	for (size_t i = 0; i < link->targets.count; i++)
		pk_json_string(rows, NULL, link->targets.items[i]);
	pk_json_array_end(rows);
}

static int answer(const struct pk_link_request *request, const struct pk_resolution *how,
		  struct pk_buf rows[PK_LINK_KINDS])
{
	struct finding found = {.how = how, .name = request->name, .doubtful = how->root < 0};
	enum pk_link_kind kind = request->kind;
	const struct pk_link *known = NULL;
	struct pk_resolution trusting = *how;

	if (how->known && kind == PK_LINK_PROGRAM &&
	    pk_links_find(how->known, PK_LINK_SCRIPT, found.name))
		kind = PK_LINK_SCRIPT;
	if (how->known)
		known = pk_links_find(how->known, kind, found.name);
	if (request->only_denies && !known) {
		trusting.believed_until = UINT64_MAX;
		found.how = &trusting;
	}
	if (how->root >= 0 && !(known && how->known_is_final))
		(request->kind == PK_LINK_PATH ? find_path : find_program)(&found);

	if (known && (how->known_is_final || found.doubtful))
		write_known(&rows[kind], known);
	else if (found.has_row)
		write_row(&rows[found.script ? PK_LINK_SCRIPT : request->kind], found.name,
			  &found.targets);
	found.error = found.targets.failed ? -ENOMEM : found.error;
	pk_buf_release(&found.targets);
	return found.error;
}

static int compare_requests(const void *left, const void *right)
{
	const struct pk_link_request *a = left, *b = right;

	return (int)a->kind - (int)b->kind ?: strcmp(a->name, b->name);
}

/* Of the requests for one name, one that could allow comes first. */
static int in_order_of_answering(const void *left, const void *right)
{
	const struct pk_link_request *a = left, *b = right;

	return compare_requests(a, b) ?: a->only_denies - b->only_denies;
}

static int answer_all(const struct pk_policy *policy, const struct pk_resolution *how,
		      struct pk_buf rows[PK_LINK_KINDS])
{
	const struct pk_link_request *request;
	__autobuf struct pk_buf list = {};
	size_t count = 0;
	int r = 0;

	for (request = policy->links.requests; request; request = request->next, count++)
		pk_buf_append(&list, request, sizeof(*request));
	if (list.failed || !count)
		return list.failed ? -ENOMEM : 0;
	qsort(list.data, count, sizeof(*request), in_order_of_answering);
	request = (const struct pk_link_request *)list.data;
	for (size_t i = 0; r == 0 && i < count; i++)
		if (!i || compare_requests(&request[i - 1], &request[i]) != 0)
			r = answer(&request[i], how, rows);
	return r;
}

static bool allows_a_name(const struct pk_policy *policy)
{
	for (size_t i = 0; i < policy->network.allow.count; i++)
		if (policy->network.allow.items[i].name)
			return true;
	return false;
}

/* A file that has changed since is not believed, and what was known of it stands. */
static int answer_hosts(const struct pk_policy *policy, const struct pk_resolution *how,
			struct pk_buf *rows)
{
	const struct pk_link_table *known = how->known ? &how->known->of[PK_LINK_HOST] : NULL;
	__autobuf struct pk_buf text = {};
	int r = how->root < 0 ? -ESTALE : pk_hosts_read(how->root, how->believed_until, &text);

	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
		return r;
	if (r == 0 || !known || !known->count)
		return pk_hosts_write_allowed(r == 0 ? pk_buf_str(&text) : "", policy, rows);
	for (size_t i = 0; i < known->count; i++)
		write_known(rows, &known->items[i]);
	return 0;
}

bool pk_resolve_is_wanted(const struct pk_policy *policy)
{
	return policy->links.requests || policy->links.json || allows_a_name(policy);
}

int pk_resolve(const struct pk_policy *policy, const struct pk_resolution *how, struct pk_buf *json)
{
	__cleanup(pk_credentials_restorep) struct pk_own_credentials *own = NULL;
	struct pk_buf rows[PK_LINK_KINDS] = {};
	int r = pk_credentials_assume(policy->reader, &own) ?: answer_all(policy, how, rows);

	if (r == 0 && allows_a_name(policy))
		r = answer_hosts(policy, how, &rows[PK_LINK_HOST]);
	pk_json_object(json, NULL);
	for (size_t kind = 0; kind < PK_LINK_KINDS; kind++) {
		if (rows[kind].len) {
			pk_json_array(json, pk_link_kind_names[kind]);
			pk_json_raw(json, NULL, rows[kind].data);
			pk_json_array_end(json);
		}
		json->failed |= rows[kind].failed;
		pk_buf_release(&rows[kind]);
	}
	pk_json_object_end(json);
	return r ?: json->failed ? -ENOMEM : json->len > SECTION_MAX ? -E2BIG : 0;
}

int pk_resolve_here(struct pk_policy **policy, const char *search, const struct pk_links *known,
		    struct pk_error *error)
{
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	struct pk_resolution how = {root, UINT64_MAX, search, known, true};
	__autobuf struct pk_buf json = {};
	struct pk_policy *resolved;
	int r = root < 0 ? -errno : pk_resolve(*policy, &how, &json);

	if (r < 0)
		return pk_fail_errno(error, r,
				     "cannot find what the names in the policy %s lead to",
				     (*policy)->name);
	r = pk_policy_with_links(*policy, json.data, &resolved, error);
	if (r == 0)
		pk_policy_unref(PK_TAKE(*policy, resolved));
	return r;
}

bool pk_resolve_is_system_program(const char *name)
{
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	struct finding found = {
		.how = &(struct pk_resolution){.root = root, .believed_until = UINT64_MAX},
		.name = name};

	search_path(&found, SYSTEM_PATH);
	pk_buf_release(&found.targets);
	return found.has_row;
}
