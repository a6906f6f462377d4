#include "host/grants.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/fsuid.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/realpath.h"
#include "policy/policy.h"

#define READ_WRITE (PK_ACCESS_READ | PK_ACCESS_WRITE)
/* So many are read from directories. Past that, a directory is granted whole. */
#define NAMES_MAX 16384

enum kind {
	ABSENT,
	DIRECTORY,
	OTHER_FILE,
	LINK, /* which grants nothing: where an entry's link led is an entry too */
	UNKNOWN,
};

/* Of one kind of access. */
struct planner {
	const struct pk_files *files;
	int root;
	const struct pk_credentials *user;
	struct pk_grant_plan *plan;
	uint32_t access;
	const char *acts;     /* its name */
	struct pk_buf denied; /* paths, each with its NUL. A final "*" makes one a prefix */
	struct pk_buf path;   /* where the walk is */
	int names_left;
	int error;
};

/* One of the lists' entries, as it is walked. */
struct entry {
	const char *name;
	bool is_pattern;
};

static __printf(2, 3) void say(struct pk_buf *phrases, const char *format, ...)
{
	char text[3 * PK_FILE_PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	pk_phrases_for_each(said, phrases)
		if (pk_streq(said, text))
			return;
	pk_buf_append(phrases, text, strlen(text) + 1);
}

static const char *shown(const char *path)
{
	return *path ? path : "/";
}

static const char *here(const struct planner *planner)
{
	return pk_buf_str(&planner->path);
}

/* Goes to a name in the directory whose path is the first `len` bytes. */
static void step(struct planner *planner, size_t len, const char *name, size_t name_len)
{
	pk_buf_truncate(&planner->path, len);
	pk_buf_printf(&planner->path, "/%.*s", (int)name_len, name);
	if (planner->path.failed)
		planner->error = -ENOMEM;
}

static int open_here(struct planner *planner, int flags)
{
	int fd = pk_real_path_open(planner->root, here(planner), O_PATH | flags);

	if (fd == -ENOMEM || fd == -EMFILE || fd == -ENFILE)
		planner->error = fd;
	return fd;
}

/* With no stat(), which a mount that is closed or never answers would be asked for. */
static enum kind kind_here(struct planner *planner)
{
	__autoclose int dir = open_here(planner, O_DIRECTORY);
	__autoclose int fd = dir == -ENOTDIR ? open_here(planner, 0) : -1;

	if (dir >= 0)
		return DIRECTORY;
	if (fd >= 0)
		return OTHER_FILE;
	return dir == -ELOOP ? LINK : dir == -ENOENT ? ABSENT : UNKNOWN;
}

static bool list_here(struct planner *planner, struct pk_buf *names)
{
	__autoclose int dir = open_here(planner, O_DIRECTORY);
	__cleanup(closedirp) DIR *listing = dir < 0 ? NULL : pk_fs_list(dir, ".");

	while (listing && planner->names_left-- > 0) {
		const struct dirent *child;

		errno = 0;
		child = pk_fs_next(listing);
		if (!child)
			return !errno && !names->failed;
		pk_buf_append(names, child->d_name, strlen(child->d_name) + 1);
	}
	return false;
}

/* The grant of all of that access at the path, or NULL. */
static const struct pk_file_grant *find_grant(const struct pk_grant_plan *plan, uint32_t access,
					      const char *path)
{
	for (const struct pk_file_grant *grant = plan->grants; grant < plan->grants + plan->count;
	     grant++)
		if (grant->access == access && grant->extent != PK_GRANT_LISTING &&
		    pk_path_covers(grant->path, path))
			return grant;
	return NULL;
}

static void grant_here(struct planner *planner, enum pk_grant_extent extent)
{
	struct pk_grant_plan *plan = planner->plan;
	__autofree char *path = strdup(here(planner));
	struct pk_file_grant *grants =
		path ? reallocarray(plan->grants, plan->count + 1, sizeof(*grants)) : NULL;

	if (!grants) {
		planner->error = -ENOMEM;
		return;
	}
	plan->grants = grants;
	grants[plan->count++] = (struct pk_file_grant){TAKE_PTR(path), planner->access, extent};
}

/* Its files come and go with processes, and a right on one is lost when it is looked up anew. */
static bool is_fleeting(const char *path)
{
	return pk_path_covers("/proc", path) || pk_path_covers("/dev/pts", path);
}

/* Whether the command could add a name to this directory. Writes are planned before reads. */
static bool can_add_here(struct planner *planner)
{
	__cleanup(pk_credentials_restorep) struct pk_own_credentials *own = NULL;
	__autoclose int dir = -1;
	struct stat info;

	if (is_fleeting(here(planner)))
		return true;
	if (planner->access == PK_ACCESS_READ && planner->plan->refuses & PK_ACCESS_WRITE &&
	    !find_grant(planner->plan, PK_ACCESS_WRITE, here(planner)))
		return false;
	dir = open_here(planner, O_DIRECTORY);
	if (dir < 0 || pk_credentials_assume(planner->user, &own) < 0 ||
	    faccessat(dir, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) == 0)
		return true;
	if (errno != EACCES)
		return errno != EROFS;
	/* Its owner can change its mode. */
	return fstat(dir, &info) < 0 || info.st_uid == (uid_t)setfsuid((uid_t)-1);
}

static bool is_denied(const struct planner *planner, const char *path)
{
	pk_phrases_for_each(denied, &planner->denied) {
		const char *star = strrchr(denied, '*');
		size_t len = star ? (size_t)(star - denied) : 0;

		if (star ? strncmp(path, denied, len) == 0 && !strchr(path + len, '/')
			 : pk_streq(path, denied))
			return true;
	}
	return false;
}

static bool holds_denied(const struct planner *planner, const char *path)
{
	pk_phrases_for_each(denied, &planner->denied)
		if (pk_path_covers(path, denied) && !pk_streq(path, denied))
			return true;
	return false;
}

static void say_frozen(struct planner *planner)
{
	say(&planner->plan->also_refused, "%s of what others add to %s, or replace there",
	    planner->acts, shown(here(planner)));
}

/*
 * Grants all but what is denied below. That takes a grant for each other name on the way there,
 * and a name that came later would have none: so only where the command can add none.
 */
static void grant_around_denied(struct planner *planner, enum kind kind)
{
	__autobuf struct pk_buf names = {};
	size_t len = planner->path.len;
	bool is_whole;

	if (kind != DIRECTORY)
		return grant_here(planner, PK_GRANT_FILE);
	is_whole = !holds_denied(planner, here(planner)) || can_add_here(planner) ||
		   !list_here(planner, &names);
	pk_phrases_for_each(name, &names) {
		if (is_whole)
			break;
		step(planner, len, name, strlen(name));
		kind = is_denied(planner, here(planner)) ? ABSENT : kind_here(planner);
		if (kind == DIRECTORY || kind == OTHER_FILE)
			grant_around_denied(planner, kind);
		is_whole = kind == UNKNOWN;
	}
	pk_buf_truncate(&planner->path, len);
	if (is_whole)
		return grant_here(planner, PK_GRANT_TREE);
	say_frozen(planner);
	if (planner->access == PK_ACCESS_READ) {
		grant_here(planner, PK_GRANT_LISTING);
		say(&planner->plan->left_out, "listing a denied directory within an allowed one");
	}
}

static bool name_matches(const char *pattern, size_t len, const char *name)
{
	char glob[2 * PK_FILE_PATH_MAX + 3], *end = glob;

	for (size_t i = 0; i < len && i <= PK_FILE_PATH_MAX; i++) {
		if (pattern[i] == '?' || pattern[i] == '\\')
			*end++ = '\\';
		*end++ = pattern[i];
	}
	*end = '\0';
	return pk_glob_matches(glob, name);
}

static void widen(struct planner *planner, const struct entry *entry, const char *because)
{
	grant_here(planner, PK_GRANT_TREE);
	say(&planner->plan->left_out, "%s anywhere in %s, as %s %s", planner->acts,
	    shown(here(planner)), entry->name, because);
}

static void allow(struct planner *planner, const struct entry *entry, const char *rest);

/* `rest` is what the entry has after this name. */
static enum kind allow_name(struct planner *planner, const struct entry *entry, const char *name,
			    size_t name_len, const char *rest)
{
	size_t len = planner->path.len;
	enum kind kind;

	step(planner, len, name, name_len);
	kind = kind_here(planner);
	if (kind == DIRECTORY)
		allow(planner, entry, rest);
	else if (kind == OTHER_FILE && !*rest)
		grant_here(planner, PK_GRANT_FILE);
	pk_buf_truncate(&planner->path, len);
	return kind;
}

static void allow_literal(struct planner *planner, const struct entry *entry, const char *name,
			  size_t len)
{
	struct pk_buf *also_refused = &planner->plan->also_refused;
	enum kind kind = allow_name(planner, entry, name, len, name + len);

	if (kind == ABSENT && can_add_here(planner))
		widen(planner, entry, "is yet to be made");
	/* As in a FUSE mount of the user's, which is closed to root. */
	else if (kind == UNKNOWN && can_add_here(planner))
		widen(planner, entry, "cannot be looked up");
	else if (kind == ABSENT)
		say(also_refused, "%s of %s, if others make it", planner->acts, entry->name);
	else if (kind != UNKNOWN && !name[len] && planner->access == PK_ACCESS_WRITE &&
		 can_add_here(planner))
		say(also_refused, "removing or replacing %s itself", entry->name);
}

/* Grants what `rest`, which is empty or begins with a slash, covers from this directory on. */
static void allow(struct planner *planner, const struct entry *entry, const char *rest)
{
	const char *name = rest + !!*rest;
	size_t len = strcspn(name, "/");
	__autobuf struct pk_buf names = {};

	if (planner->error || find_grant(planner->plan, planner->access, here(planner)))
		return;
	if (!*rest || pk_streq(rest, "/*"))
		/* A pattern may win over a denied path that lies within it. */
		return entry->is_pattern ? grant_here(planner, PK_GRANT_TREE)
					 : grant_around_denied(planner, DIRECTORY);
	if (is_fleeting(here(planner)))
		return widen(planner, entry, "comes and goes");
	if (!memchr(name, '*', len))
		return allow_literal(planner, entry, name, len);
	if (memmem(name, len, "**", 2) || can_add_here(planner) || !list_here(planner, &names))
		return widen(planner, entry, "covers names that are yet to be made");

	say_frozen(planner);
	pk_phrases_for_each(child, &names)
		if (name_matches(name, len, child))
			allow_name(planner, entry, child, strlen(child), name + len);
}

/* Adds what a pattern matches to the denied paths. Returns whether it can match no more. */
static bool deny(struct planner *planner, const char *rest)
{
	const char *name = rest + !!*rest;
	size_t len = strcspn(name, "/"), before = planner->path.len;
	__autobuf struct pk_buf names = {};
	bool is_all = true;
	enum kind kind;

	if (!*rest) {
		if (before && !strchr(here(planner), '*') &&
		    pk_files_forbidden(planner->files, here(planner)) & planner->access)
			pk_buf_append(&planner->denied, here(planner), before + 1);
		else
			is_all = false;
		return is_all;
	}
	if (!memchr(name, '*', len)) {
		pk_buf_printf(&names, "%.*s%c", (int)len, name, '\0');
	} else if (memmem(name, len, "**", 2) || can_add_here(planner) ||
		   !list_here(planner, &names)) {
		return false;
	}
	pk_phrases_for_each(child, &names) {
		if (!name_matches(name, len, child))
			continue;
		step(planner, before, child, strlen(child));
		kind = kind_here(planner);
		if (kind != LINK && (kind != OTHER_FILE || !name[len]))
			is_all &= deny(planner, name + len);
	}
	pk_buf_truncate(&planner->path, before);
	return is_all;
}

static bool grants_within(const struct planner *planner, const char *path)
{
	const struct pk_grant_plan *plan = planner->plan;

	for (size_t i = 0; i < plan->count; i++)
		if (plan->grants[i].access == planner->access &&
		    pk_path_covers(path, plan->grants[i].path))
			return true;
	return find_grant(plan, planner->access, path);
}

static void allow_entries(struct planner *planner)
{
	const struct pk_files *files = planner->files;
	__autobuf struct pk_buf text = {};

	for (size_t i = 0; i < files->count; i++) {
		const struct pk_file_entry *entry = &files->entries[i];

		if (entry->forbids & planner->access || (i && !(entry->allows & planner->access)))
			continue;
		pk_buf_printf(&text, "%s%s", entry->path, entry->is_prefix ? "*" : "");
		allow(planner, &(struct entry){pk_buf_str(&text), false}, pk_buf_str(&text));
		planner->error = text.failed ? -ENOMEM : planner->error;
		pk_buf_reset(&text);
	}
	for (size_t i = 0; i < files->pattern_count; i++)
		if (files->patterns[i].allows & planner->access)
			allow(planner, &(struct entry){files->patterns[i].written, true},
			      files->patterns[i].text);
}

/* What the hooks let pass, whatever the lists allow. */
static void allow_routine(struct planner *planner)
{
	static const struct {
		const char *path;
		uint32_t access;
		const char *holds; /* if a deny entry still counts, and it has other files too */
	} routine[] = {
		{"/dev/null", READ_WRITE, NULL},
		{"/dev/zero", READ_WRITE, NULL},
		{"/dev/full", READ_WRITE, NULL},
		{"/dev/random", READ_WRITE, NULL},
		{"/dev/urandom", READ_WRITE, NULL},
		{"/dev/tty", READ_WRITE, NULL},
		{"/dev/console", READ_WRITE, NULL},
		{"/dev/ptmx", READ_WRITE, NULL},
		{"/dev/pts", READ_WRITE, NULL},
		{"/dev/shm", READ_WRITE, "semaphores"},
		{"/proc", READ_WRITE, "own processes"},
		{"/run/picket", PK_ACCESS_READ, NULL}, /* the feed */
	};

	for (size_t i = 0; i < ARRAY_SIZE(routine); i++) {
		const char *path = routine[i].path;
		const struct pk_file_entry *entry = pk_files_find(planner->files, path);
		enum kind kind;

		if (!(routine[i].access & planner->access) ||
		    find_grant(planner->plan, planner->access, path) ||
		    (routine[i].holds && entry->named & planner->access))
			continue;
		step(planner, 0, path + 1, strlen(path + 1));
		kind = kind_here(planner);
		if (kind != DIRECTORY && kind != OTHER_FILE)
			continue;
		grant_here(planner, kind == DIRECTORY ? PK_GRANT_TREE : PK_GRANT_FILE);
		if (routine[i].holds)
			say(&planner->plan->left_out, "%s in %s, for the sake of its %s",
			    planner->acts, path, routine[i].holds);
	}
}

/* Appends to `loose` a byte for each pattern: whether it denies more than was found. */
static void find_denied(struct planner *planner, struct pk_buf *loose)
{
	const struct pk_files *files = planner->files;

	for (size_t i = 1; i < files->count; i++)
		if (files->entries[i].denies & planner->access)
			pk_buf_printf(&planner->denied, "%s%s%c", files->entries[i].path,
				      files->entries[i].is_prefix ? "*" : "", '\0');
	for (size_t i = 0; i < files->pattern_count; i++)
		pk_buf_putc(loose, (char)(files->patterns[i].denies & planner->access &&
					  !deny(planner, files->patterns[i].text)));
}

static void plan_access(struct planner *planner)
{
	const struct pk_files *files = planner->files;
	struct pk_grant_plan *plan = planner->plan;
	__autobuf struct pk_buf loose = {};

	find_denied(planner, &loose);
	allow_entries(planner);
	allow_routine(planner);
	if (!find_grant(plan, planner->access, ""))
		plan->refuses |= planner->access;

	pk_phrases_for_each(denied, &planner->denied) {
		const struct pk_file_grant *grant = find_grant(plan, planner->access, denied);

		if (grant)
			say(&plan->left_out, "%s of %s, as it lies in %s", planner->acts, denied,
			    shown(grant->path));
	}
	for (size_t i = 0; i < loose.len; i++)
		if (loose.data[i] && grants_within(planner, files->patterns[i].base))
			say(&plan->left_out, "%s of %s within what is allowed", planner->acts,
			    files->patterns[i].written);
	if (loose.failed || planner->denied.failed)
		planner->error = -ENOMEM;
}

int pk_grants_plan(const struct pk_files *files, int root, const struct pk_credentials *user,
		   struct pk_grant_plan *plan)
{
	*plan = (struct pk_grant_plan){};
	for (uint32_t access = PK_ACCESS_WRITE; access; access >>= 1) {
		struct planner planner = {.files = files,
					  .root = root,
					  .user = user,
					  .plan = plan,
					  .access = access,
					  .acts = access == PK_ACCESS_WRITE ? "writes" : "reads",
					  .names_left = NAMES_MAX};

		if ((files->forbids | files->patterns_forbid) & access)
			plan_access(&planner);
		pk_buf_release(&planner.denied);
		pk_buf_release(&planner.path);
		if (planner.error)
			return planner.error;
	}
	return plan->left_out.failed || plan->also_refused.failed ? -ENOMEM : 0;
}

void pk_grants_release(struct pk_grant_plan *plan)
{
	while (plan->count)
		free(plan->grants[--plan->count].path);
	free(TAKE_PTR(plan->grants));
	pk_buf_release(&plan->left_out);
	pk_buf_release(&plan->also_refused);
}
