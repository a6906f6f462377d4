#include "journal/store.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "base/fs.h"
#include "journal/reader.h"

#define SEGMENT_MAX (UINT64_C(4) << 20)
/* Unlike compression, it need not keep pace with a flood, and so is not let to slow the writer. */
#define SUMMARY_STEP ((size_t)64 << 10)

static uint64_t segment_limit(const struct pk_store *store)
{
	return MIN(store->max_bytes / 8, SEGMENT_MAX);
}

static bool is_full(int r)
{
	return r == -ENOSPC || r == -EDQUOT;
}

/* One that is made again gets the group and the mode of the last, which chose its readers. */
static int open_dir(struct pk_store *store)
{
	bool again = store->mode && access(store->path, F_OK) < 0;
	int r = pk_fs_make_dirs(store->path, 0750);

	if (r < 0)
		return r;
	store->dir = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->dir < 0)
		return -errno;
	if (again && (fchown(store->dir, (uid_t)-1, store->group) < 0 ||
		      fchmod(store->dir, store->mode & ALLPERMS) < 0))
		pk_log("warning: %s did not get back its group and mode: %m", store->path);
	return 0;
}

static void close_dir(struct pk_store *store)
{
	struct stat status;

	if (fstat(store->dir, &status) == 0) {
		store->group = status.st_gid;
		store->mode = status.st_mode;
	}
	if (store->lock >= 0)
		pk_packer_abort(&store->packer, store->dir);
	pk_summarizer_abort(&store->summarizer);
	store->summarizer.done = 0;
	pk_closep(&store->fd);
	pk_closep(&store->lock);
	pk_closep(&store->dir);
}

/* The lock is a file that only the writer can open: a reader could hold one on the directory. */
static int claim(struct pk_store *store)
{
	__autoclose int lock = -1;
	int r = store->dir < 0 ? open_dir(store) : 0;

	if (r < 0)
		return r;
	if (store->lock >= 0)
		return 0;

	lock = openat(store->dir, "lock", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
		return -errno;
	store->lock = TAKE_FD(lock);
	return 0;
}

/* The length of a file up to its last newline. */
static off_t whole_lines(int fd, off_t size)
{
	char chunk[4096];

	while (size > 0) {
		size_t len = (size_t)MIN(size, (off_t)sizeof(chunk));
		const char *newline;

		size -= (off_t)len;
		if (pread(fd, chunk, len, size) != (ssize_t)len)
			return -EIO;
		newline = memrchr(chunk, '\n', len);
		if (newline)
			return size + (newline - chunk) + 1;
	}
	return 0;
}

/* Makes `first` the active segment, be it new or left by an earlier writer. */
static int activate(struct pk_store *store, uint64_t first)
{
	char name[PK_SEGMENT_NAME];
	__autoclose int fd = pk_segment_create(
		store->dir, pk_segment_name((struct pk_segment){first, false}, name), O_RDWR);
	off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	off_t whole;

	if (fd < 0)
		return fd;
	whole = size < 0 ? -errno : whole_lines(fd, size);
	if (whole < 0)
		return (int)whole;
	if (whole < size && ftruncate(fd, whole) < 0)
		return -errno;

	store->was_torn = whole < size;
	store->fd = TAKE_FD(fd);
	store->first = first;
	store->size = (uint64_t)whole;
	store->to_compress = store->to_pack = true;
	return 0;
}

/* Leaves room for the active segment to reach `size`, and for a packed copy of another. */
static void trim(struct pk_store *store, uint64_t size)
{
	uint64_t room = MAX(size, segment_limit(store)) + segment_limit(store);

	pk_archive_trim(store->dir, store->first, store->max_bytes - MIN(room, store->max_bytes));
}

static int resume(struct pk_store *store)
{
	__cleanup(pk_segments_release) struct pk_segments list = {};
	const struct pk_segment *newest;
	struct pk_cursor end = {};
	int r = pk_segments_list(store->dir, &list);

	if (r == 0)
		r = pk_reader_find_end(store->dir, &end);
	if (r < 0)
		return r;
	store->next_seq = end.seq + 1;
	pk_packer_abort(&store->packer, store->dir);

	newest = list.count ? &list.items[list.count - 1] : NULL;
	r = activate(store, newest && !newest->packed ? newest->first : store->next_seq);
	if (r == 0)
		trim(store, store->size);
	return r;
}

int pk_store_open(struct pk_store *store, const char *path, uint64_t max_bytes,
		  struct pk_error *error)
{
	int r;

	*store = (struct pk_store){
		.path = strdup(path),
		.max_bytes = max_bytes,
		.dir = -1,
		.lock = -1,
		.fd = -1,
		.next_seq = 1,
	};
	r = store->path ? claim(store) : -ENOMEM;
	if (r == -EWOULDBLOCK)
		return pk_fail(error, -EBUSY, "another picket is writing %s: %s", path,
			       "stop it, or choose another --state-dir");
	if (r == 0 || (is_full(r) && store->dir >= 0))
		r = resume(store);
	if (r < 0 && !is_full(r))
		return pk_fail_errno(error, r, "cannot open the journal %s", path);
	return 0;
}

void pk_store_close(struct pk_store *store)
{
	pk_store_sync(store);
	close_dir(store);
	free(TAKE_PTR(store->path));
}

void pk_store_sync(struct pk_store *store)
{
	bool failed;

	if (!PK_TAKE(store->unsynced, false) || store->fd < 0)
		return;
	failed = fdatasync(store->fd) < 0;
	if (failed && !store->sync_failed)
		pk_log("cannot sync the journal %s, so a crash may cost records: %m", store->path);
	store->sync_failed = failed;
}

/* Whether a reader that went by the path would find all that was written to the active segment. */
static bool is_intact(const struct pk_store *store)
{
	char name[PK_SEGMENT_NAME];

	pk_segment_name((struct pk_segment){store->first, false}, name);
	return pk_fs_is_at(store->dir, AT_FDCWD, store->path) &&
	       (store->fd < 0 || (pk_fs_is_at(store->fd, store->dir, name) &&
				  lseek(store->fd, 0, SEEK_END) >= (off_t)store->size));
}

/* Records from our next `seq` on are another journal's, and would hide ours from every reader. */
static int move_foreign_aside(struct pk_store *store)
{
	__autobuf struct pk_buf aside = {};
	struct pk_cursor end;
	int r = pk_reader_find_end(store->dir, &end);

	if (r < 0 || end.seq < store->next_seq)
		return r;
	pk_buf_printf(&aside, "%s.%lld", store->path, (long long)time(NULL));
	if (rename(store->path, pk_buf_str(&aside)) < 0)
		return -errno;
	pk_log("%s held the records of another journal, which are now in %s", store->path,
	       aside.data);
	return -ESTALE;
}

/* Makes sure that the active segment has room for a line. An empty one takes any line. */
static int prepare(struct pk_store *store, size_t len)
{
	int r;

	if (store->dir >= 0 && !is_intact(store)) {
		close_dir(store);
		store->replaced = true;
		return -ESTALE;
	}
	if (!pk_fs_is_at(store->lock, store->dir, "lock"))
		pk_closep(&store->lock);
	if (len && store->size && store->size + len > segment_limit(store)) {
		pk_store_sync(store);
		pk_closep(&store->fd);
	}

	r = claim(store);
	if (r == 0 && store->replaced)
		r = move_foreign_aside(store);
	if (r == 0 && store->fd < 0) {
		r = activate(store, store->next_seq);
		if (r == 0)
			fsync(store->dir);
		store->replaced = false;
	}
	if (r == 0 && len && !store->size)
		trim(store, len);
	return r;
}

ssize_t pk_store_write(struct pk_store *store, const char *lines, size_t len)
{
	size_t line = len ? (size_t)((const char *)rawmemchr(lines, '\n') - lines) + 1 : 0;
	const char *end;
	ssize_t n;
	int r = prepare(store, line);

	if (r < 0 || !len)
		return r;
	len = MIN(len, MAX(segment_limit(store) - MIN(store->size, segment_limit(store)), line));
	end = memrchr(lines, '\n', len);
	n = pwrite(store->fd, lines, (size_t)(end - lines) + 1, (off_t)store->size);
	if (n < 0)
		return -errno;

	/* If the cut fails, the next write covers the torn line with the same bytes. */
	end = memrchr(lines, '\n', (size_t)n);
	len = end ? (size_t)(end - lines) + 1 : 0;
	store->size += len;
	if (len < (size_t)n)
		r = ftruncate(store->fd, (off_t)store->size);
	for (const char *at = lines; at < lines + len; at = (const char *)rawmemchr(at, '\n') + 1)
		store->next_seq++;
	store->unsynced = true;
	if (!len)
		return r < 0 ? -errno : -ENOSPC;
	return (ssize_t)len;
}

/* After a failure a segment stays as it is, and the next rotation tries again. */
void pk_store_compress(struct pk_store *store, size_t bytes)
{
	int r;

	if (!store->to_compress)
		return;
	if (store->to_pack) {
		store->to_pack =
			pk_packer_step(&store->packer, store->dir, store->first, bytes) > 0;
		return;
	}
	r = pk_summarizer_step(&store->summarizer, store->dir, SUMMARY_STEP);
	if (r == PK_SUMMARIZER_WROTE)
		trim(store, store->size);
	store->to_compress = r > 0;
}
