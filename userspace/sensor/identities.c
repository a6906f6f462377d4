/* The string is a checksum and then records, each followed by its path and a NUL. */
#include "sensor/identities.h"

#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "host/realpath.h"

#define FORMAT_VERSION 1

/* How much of the denied directories is searched for files that have other names too. */
#define SEARCH_ENTRIES 4096
#define SEARCH_DEPTH 16

/* One byte more than an entry has is enough to tell which entry covers a path. */
#define RECORD_PATH_MAX (PK_FILE_PATH_MAX + 1)

enum kind {
	ABSENT,	  /* an entry that led nowhere, and is not resolved again either */
	NAMED,	  /* an entry */
	SEARCHED, /* an entry, and what had to be found below it follows */
	FOUND,
	LINKED, /* what a symlink that was found leads to */
};

struct record {
	struct pk_file_id file;
	uint8_t kind;
	char path[];
} __attribute__((packed));

struct walk {
	const struct pk_files *files;
	struct pk_buf *out;
	pk_identify_fn *identify;
	void *context;
	int root;
	int entries_left;
	int error; /* the first */
};

static size_t size_of(const struct record *record)
{
	return sizeof(*record) + strlen(record->path) + 1;
}

static struct record *record_at(const struct pk_buf *string, size_t at)
{
	return at < string->len ? (struct record *)(string->data + at) : NULL;
}

#define for_each_record(record, string)                                           \
	for (struct record *record = record_at(string, sizeof(uint64_t)); record; \
	     record = record_at(string,                                           \
				(size_t)((char *)record - (string)->data) + size_of(record)))

static uint64_t checksum_of(const struct pk_buf *string)
{
	return pk_hash_keyed((const uint64_t[2]){FORMAT_VERSION}, string->data + sizeof(uint64_t),
			     string->len - sizeof(uint64_t));
}

static bool is_sound(const struct pk_buf *string)
{
	uint64_t checksum;

	if (string->len < sizeof(checksum) || string->len > PK_IDENTITIES_MAX)
		return !string->len;
	memcpy(&checksum, string->data, sizeof(checksum));
	if (checksum != checksum_of(string))
		return false;
	for_each_record(record, string)
	{
		ptrdiff_t room = string->data + string->len - record->path;

		if (room <= 0 || !memchr(record->path, '\0', (size_t)room))
			return false;
	}
	return true;
}

/* The entry that a record serves under these lists, or NULL. */
static const struct pk_file_entry *entry_of(const struct pk_files *files,
					    const struct record *record)
{
	const struct pk_file_entry *entry = pk_files_find(files, record->path);

	if (!entry || entry == files->entries)
		return NULL;
	return pk_streq(entry->path, record->path) || (record->kind >= FOUND && entry->denies)
		       ? entry
		       : NULL;
}

static void fail(struct walk *walk, int error)
{
	/* What is closed to a user is closed to that user's sandbox too. */
	if (error != -EACCES || !walk->files->reader)
		walk->error = walk->error ?: error;
}

/* Returns where the record is, or 0. */
static size_t add(struct walk *walk, enum kind kind, struct pk_file_id file, const char *path)
{
	size_t at = walk->out->len, len = strnlen(path, RECORD_PATH_MAX);

	if (at + sizeof(struct record) + len >= PK_IDENTITIES_MAX) {
		fail(walk, -E2BIG);
		return 0;
	}
	pk_buf_append(walk->out, &(struct record){file, (uint8_t)kind}, sizeof(struct record));
	pk_buf_append(walk->out, path, len);
	pk_buf_putc(walk->out, '\0');
	return walk->out->failed ? 0 : at;
}

static void search(struct walk *walk, const struct pk_file_entry *entry, int dir,
		   struct pk_buf *path, int depth);

/* A link to a program, a library or a device guards nothing, and much would break without those. */
static bool is_worth_guarding(const struct walk *walk, const struct pk_file_entry *entry,
			      const struct pk_real_path *target)
{
	static const char *const common[] = {"/usr",	   "/bin", "/sbin", "/lib", "/lib64",
					     "/nix/store", "/dev", "/proc", "/sys", "/tmp"};
	const struct pk_file_entry *own = pk_files_find(walk->files, target->text);

	/* Much of a job's own can lie under the last of these. */
	for (size_t i = 0; i < ARRAY_SIZE(common); i++)
		if (i + 1 < ARRAY_SIZE(common) ? pk_path_covers(common[i], target->text)
					       : pk_streq(common[i], target->text))
			return false;
	return target->exists && (entry->named & ~own->named) &&
	       !pk_files_first_below(walk->files, target->text, 0);
}

static int follow_link(struct walk *walk, const struct pk_file_entry *entry, const char *path)
{
	struct pk_real_path target;
	struct pk_file_id file;
	__autoclose int fd = -1;
	int r;

	if (pk_real_path(walk->root, path, UINT64_MAX, &target) < 0 ||
	    !is_worth_guarding(walk, entry, &target))
		return 0;
	fd = pk_real_path_open(walk->root, target.text, O_PATH);
	r = fd < 0 ? fd : walk->identify(walk->context, fd, &file);
	if (r == 0)
		add(walk, LINKED, file, path);
	return r == -ENOENT ? 0 : r;
}

/* A hard link does not lead up to the directory, nor does a filesystem that is mounted in it. */
static int examine(struct walk *walk, const struct pk_file_entry *entry, int fd,
		   struct pk_buf *path, int depth)
{
	struct pk_file_id file;
	struct statx info;
	bool mounted;
	int r;

	if (fd < 0 ||
	    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_NLINK, &info) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (S_ISLNK(info.stx_mode))
		return follow_link(walk, entry, pk_buf_str(path));
	mounted = info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
	/* Another filesystem could be one that never answers. */
	if (S_ISDIR(info.stx_mode) && !mounted)
		search(walk, entry, fd, path, depth + 1);
	if (S_ISREG(info.stx_mode) ? info.stx_nlink < 2 : !mounted)
		return 0;
	r = walk->identify(walk->context, fd, &file);
	if (r == 0)
		add(walk, FOUND, file, pk_buf_str(path));
	return r;
}

static void search(struct walk *walk, const struct pk_file_entry *entry, int dir,
		   struct pk_buf *path, int depth)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(dir, ".");
	size_t len = path->len;

	while (listing) {
		__autoclose int fd = -1;
		struct dirent *child;

		errno = 0;
		child = pk_fs_next(listing);
		if (!child)
			break;
		if (depth > SEARCH_DEPTH || walk->entries_left-- <= 0)
			return fail(walk, -E2BIG);
		pk_buf_truncate(path, len);
		pk_buf_printf(path, "/%s", child->d_name);
		if (path->failed)
			return fail(walk, -ENOMEM);
		if (pk_files_find(walk->files, path->data) != entry)
			continue;
		fd = openat(dir, child->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		fail(walk, examine(walk, entry, fd, path, depth));
	}
	if (errno != ENOTDIR && errno != ENOENT)
		fail(walk, -errno);
}

/* `at` is where the entry's record is, or 0. One that has begun to deny is yet to be searched. */
static void resolve(struct walk *walk, const struct pk_file_entry *entry, size_t at)
{
	__autobuf struct pk_buf path = {};
	struct pk_file_id file = {};
	__autoclose int fd = -1;
	struct record *record;
	int r;

	if (entry->is_prefix || (at && (!entry->denies || record_at(walk->out, at)->kind != NAMED)))
		return;
	/* What an entry's links led to, before the sandbox could change them, is an entry too. */
	fd = pk_real_path_open(walk->root, entry->path, O_PATH);
	r = fd < 0 ? fd : walk->identify(walk->context, fd, &file);
	if (r != -ENOENT && r != -ENOTDIR && r != -ELOOP)
		fail(walk, r);
	at = at ?: add(walk, r < 0 ? ABSENT : NAMED, file, entry->path);
	record = at ? record_at(walk->out, at) : NULL;
	if (!record || !entry->denies || record->kind == ABSENT)
		return;
	if (memcmp(record, &file, sizeof(file)) != 0)
		return fail(walk, -ESTALE);
	record->kind = SEARCHED;
	pk_buf_puts(&path, entry->path);
	search(walk, entry, fd, &path, 0);
}

int pk_identities_resolve(const struct pk_files *files, int root, const struct pk_buf *known,
			  struct pk_buf *identities, pk_identify_fn *identify, void *context)
{
	struct walk walk = {files, identities, identify, context, root, SEARCH_ENTRIES, 0};
	__autofree size_t *places = calloc(files->count + 1, sizeof(*places));
	__cleanup(pk_credentials_restorep) struct pk_own_credentials *own = NULL;
	uint64_t checksum = 0;

	pk_buf_reset(identities);
	if (!places)
		return -ENOMEM;
	if (!is_sound(known))
		return -EBADMSG;

	pk_buf_append(identities, &checksum, sizeof(checksum));
	for_each_record(record, known)
	{
		const struct pk_file_entry *entry = entry_of(files, record);
		size_t at = 0;

		/* What these lists have no use for is kept for later ones, while there is room. */
		if (entry || known->len < PK_IDENTITIES_MAX / 2)
			at = add(&walk, record->kind, record->file, record->path);
		if (entry && pk_streq(entry->path, record->path))
			places[entry - files->entries] = at;
	}
	if (root >= 0)
		fail(&walk, pk_credentials_assume(files->reader, &own));
	for (size_t i = 1; root >= 0 && (own || !files->reader) && i < files->count; i++)
		resolve(&walk, &files->entries[i], places[i]);

	if (identities->failed) {
		pk_buf_reset(identities);
		return -ENOMEM;
	}
	checksum = checksum_of(identities);
	memcpy(identities->data, &checksum, sizeof(checksum));
	return walk.error;
}

int pk_identities_for_each(const struct pk_buf *identities, const struct pk_files *files,
			   pk_identity_fn *visit, void *context)
{
	int r = 0;

	if (!is_sound(identities))
		return -EBADMSG;
	for (int denying = false; denying <= true; denying++) {
		for_each_record(record, identities)
		{
			const struct pk_file_entry *entry = entry_of(files, record);
			struct pk_file_id file = record->file;

			if (entry && !!entry->denies == denying && record->kind != ABSENT)
				r = r ?: visit(context, entry, &file, record->kind == LINKED);
		}
	}
	return r;
}
