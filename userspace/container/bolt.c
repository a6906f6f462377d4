#include "container/bolt.h"

#include <string.h>

#include "base/fs.h"

#define MAGIC 0xed0cdaed
#define NODE_MAX (16 << 20)
#define RESULT_MAX (4 << 20)
#define DEPTH_MAX 16
#define TRIES 100

enum {
	PAGE_BRANCH = 1,
	PAGE_LEAF = 2,
	LEAF_BUCKET = 1,
};

struct page {
	uint64_t id;
	uint16_t flags;
	uint16_t count;
	uint32_t overflow; /* further pages that it takes */
};

struct bucket {
	uint64_t root; /* 0: its one page follows */
	uint64_t sequence;
};

struct meta {
	uint32_t magic, version, page_size, flags;
	struct bucket root;
	uint64_t freelist, pages, transaction, checksum;
};

union element {
	struct {
		uint32_t offset, key_len;
		uint64_t page;
	} branch;
	struct {
		uint32_t flags, offset, key_len, value_len;
	} leaf;
};

struct span {
	const char *data;
	size_t len;
};

struct search {
	int fd;
	struct meta meta;
	struct pk_buf *out;
};

static bool read_meta(int fd, uint32_t offset, struct meta *meta)
{
	uint64_t fnv = UINT64_C(0xcbf29ce484222325);

	if (pread(fd, meta, sizeof(*meta), offset + (off_t)sizeof(struct page)) != sizeof(*meta))
		return false;
	for (size_t i = 0; i < offsetof(struct meta, checksum); i++)
		fnv = (fnv ^ ((const uint8_t *)meta)[i]) * UINT64_C(0x100000001b3);
	return meta->magic == MAGIC && meta->version == 2 && meta->checksum == fnv &&
	       meta->page_size >= sizeof(struct page) && meta->page_size <= NODE_MAX;
}

/* Commits take turns at the first two pages, so one that is torn is being written now. */
static int latest_meta(int fd, struct meta *meta)
{
	struct meta other;

	if (!read_meta(fd, 0, meta) || !read_meta(fd, meta->page_size, &other))
		return -EBADMSG;
	if (other.transaction > meta->transaction)
		*meta = other;
	return 0;
}

static int read_node(const struct search *search, uint64_t id, struct pk_buf *node)
{
	off_t offset = (off_t)(id * search->meta.page_size);
	struct page page;
	uint64_t size;

	if (pread(search->fd, &page, sizeof(page), offset) != sizeof(page) || page.id != id)
		return -EBADMSG;
	size = (page.overflow + UINT64_C(1)) * search->meta.page_size;
	if (size > NODE_MAX || !pk_buf_reserve(node, size) ||
	    pread(search->fd, node->data, size, offset) != (ssize_t)size)
		return -EBADMSG;
	pk_buf_truncate(node, size);
	return 0;
}

static bool cut(struct span whole, uint64_t offset, uint64_t len, struct span *part)
{
	if (offset + len > whole.len)
		return false;
	*part = (struct span){whole.data + offset, len};
	return true;
}

static bool copy(struct span whole, uint64_t offset, void *to, size_t len)
{
	struct span part;

	return cut(whole, offset, len, &part) && memcpy(to, part.data, len);
}

static int compare(struct span key, const char *wanted)
{
	size_t len = strlen(wanted);

	return memcmp(key.data, wanted, MIN(key.len, len)) ?: (key.len > len) - (key.len < len);
}

static void put(struct pk_buf *out, struct span text)
{
	pk_buf_append(out, text.data, strnlen(text.data, text.len));
	pk_buf_putc(out, '\0');
}

/* NOLINTBEGIN(misc-no-recursion) */
static int visit(struct search *search, uint64_t id, struct span node, const char *const *path,
		 unsigned int depth);

static int visit_branch(struct search *search, struct span node, size_t count,
			const char *const *path, unsigned int depth)
{
	uint64_t below = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		size_t at = sizeof(struct page) + i * sizeof(union element);
		union element element;
		struct span key;

		if (!copy(node, at, &element, sizeof(element)) || !element.branch.page ||
		    !cut(node, at + element.branch.offset, element.branch.key_len, &key))
			return -EBADMSG;
		if (!*path)
			r = visit(search, element.branch.page, node, path, depth + 1);
		else if (compare(key, *path) <= 0)
			below = element.branch.page;
	}
	if (!*path)
		return r;
	return below ? visit(search, below, node, path, depth + 1) : -ENOENT;
}

static int visit_leaf(struct search *search, struct span node, size_t count,
		      const char *const *path)
{
	for (size_t i = 0; i < count; i++) {
		size_t at = sizeof(struct page) + i * sizeof(union element);
		struct span key, value;
		union element element;
		struct bucket bucket;

		if (!copy(node, at, &element, sizeof(element)) ||
		    !cut(node, at + element.leaf.offset, element.leaf.key_len, &key) ||
		    !cut(node, at + element.leaf.offset + key.len, element.leaf.value_len, &value))
			return -EBADMSG;

		if (!*path && !(element.leaf.flags & LEAF_BUCKET)) {
			put(search->out, key);
			put(search->out, value);
			if (search->out->len > RESULT_MAX)
				return -EFBIG;
		}
		if (!*path || compare(key, *path) != 0)
			continue;
		if (!(element.leaf.flags & LEAF_BUCKET)) {
			pk_buf_append(search->out, value.data, value.len);
			return path[1] ? -ENOENT : 0;
		}
		if (!copy(value, 0, &bucket, sizeof(bucket)))
			return -EBADMSG;
		cut(value, sizeof(bucket), value.len - sizeof(bucket), &value);
		return visit(search, bucket.root, value, path + 1, 0);
	}
	return *path ? -ENOENT : 0;
}

/* The node is the page `id`, or if that is 0, `node`. */
static int visit(struct search *search, uint64_t id, struct span node, const char *const *path,
		 unsigned int depth)
{
	__autobuf struct pk_buf loaded = {};
	struct page page;

	if (depth == DEPTH_MAX || (id && read_node(search, id, &loaded) < 0))
		return -EBADMSG;
	if (id)
		node = (struct span){loaded.data, loaded.len};
	if (!copy(node, 0, &page, sizeof(page)))
		return -EBADMSG;
	if (page.flags == PAGE_BRANCH)
		return visit_branch(search, node, page.count, path, depth);
	return page.flags == PAGE_LEAF ? visit_leaf(search, node, page.count, path) : -EBADMSG;
}
/* NOLINTEND(misc-no-recursion) */

int pk_bolt_get(const char *file, const char *const *path, struct pk_buf *out)
{
	__autoclose int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct search search = {.fd = fd, .out = out};
	struct meta after;

	if (fd < 0)
		return -errno;
	/* A transaction's pages stay as they are until the next has been committed. */
	for (int tries = 0; tries < TRIES; tries++, usleep(1000)) {
		int r = latest_meta(fd, &search.meta);

		if (r < 0)
			continue;
		pk_buf_reset(out);
		r = visit(&search, search.meta.root.root, (struct span){}, path, 0);
		if (latest_meta(fd, &after) == 0 && after.transaction == search.meta.transaction)
			return out->failed ? -ENOMEM : r;
	}
	return -EBADMSG;
}
