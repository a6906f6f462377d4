#include "daemon/revivals.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define VERSION 1
#define KEPT 4096
#define FILE_NAME PK_CONTAINERS_DIR "/revivals"
#define DRAFT FILE_NAME ".new"

/* The file is this, up to the last item in use. */
struct table {
	uint64_t version;
	uint64_t count; /* ever added; the oldest give way */
	struct item {
		uint64_t key;
		uint32_t revivals;
		uint32_t dead;
	} items[KEPT];
};

struct pk_revivals {
	struct pk_job job;
	struct pk_sandbox_env *env;
	int dir;
	struct table table;
	bool changed;
	bool failing;
	bool saving; /* the rest is then the worker's */
	struct table copy;
	int result;
};

static size_t size_of(const struct table *table)
{
	return offsetof(struct table, items) + MIN(table->count, KEPT) * sizeof(struct item);
}

static void report(struct pk_revivals *revivals, const char *verb, int r)
{
	struct pk_error gap;

	pk_fail_errno(&gap, r, "cannot %s the counts of containers' revivals", verb);
	pk_sandbox_gap(revivals->env, NULL, 0, gap.text);
}

struct pk_revivals *pk_revivals_load(struct pk_sandbox_env *env, int state_dir)
{
	struct pk_revivals *revivals = calloc(1, sizeof(*revivals));
	__autobuf struct pk_buf file = {};
	int r = pk_fs_read(state_dir, FILE_NAME, sizeof(struct table), &file);

	if (!revivals)
		return NULL;
	/* If this fails, so will each save, which says so. */
	mkdirat(state_dir, PK_CONTAINERS_DIR, 0700);
	revivals->env = env;
	revivals->dir = state_dir;
	if (r == 0)
		memcpy(&revivals->table, pk_buf_str(&file), file.len);
	if (r == 0 && (revivals->table.version != VERSION || size_of(&revivals->table) != file.len))
		r = -EBADMSG;
	if (r < 0)
		revivals->table.count = 0;
	if (r < 0 && r != -ENOENT)
		report(revivals, "read", r);
	revivals->table.version = VERSION;
	return revivals;
}

void pk_revivals_free(struct pk_revivals *revivals)
{
	free(revivals);
}

static void write_copy(struct pk_job *job)
{
	struct pk_revivals *revivals = (struct pk_revivals *)job;
	int dir = revivals->dir;
	__autoclose int file = openat(dir, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = file < 0 ? -errno
			 : pk_fs_write_all(file, &revivals->copy, size_of(&revivals->copy));

	revivals->result = r == 0 && renameat(dir, DRAFT, dir, FILE_NAME) < 0 ? -errno : r;
}

static void save(struct pk_revivals *revivals);

static void on_saved(struct pk_job *job)
{
	struct pk_revivals *revivals = (struct pk_revivals *)job;

	revivals->saving = false;
	if (!PK_TAKE(revivals->failing, revivals->result < 0) && revivals->failing)
		report(revivals, "save", revivals->result);
	if (revivals->changed)
		save(revivals);
}

static void save(struct pk_revivals *revivals)
{
	static const struct pk_job_type type = {.work = write_copy, .done = on_saved};

	revivals->changed = revivals->saving;
	if (PK_TAKE(revivals->saving, true))
		return;
	memcpy(&revivals->copy, &revivals->table, size_of(&revivals->table));
	pk_workers_submit(revivals->env->workers, &revivals->job, &type);
}

/* Under a fixed key, so that the next daemon agrees. A collision could only alter a count. */
uint64_t pk_revivals_key(const cJSON *container)
{
	__autobuf struct pk_buf text = {};

	if (pk_get(container, "pod"))
		pk_buf_printf(&text, "%s/%s/%s", pk_get_text(container, "namespace"),
			      pk_get_text(container, "pod"), pk_get_text(container, "name"));
	else
		pk_buf_puts(&text, pk_get_text(container, "container_id"));
	return pk_hash_keyed((const uint64_t[2]){}, pk_buf_str(&text), text.len) | 1;
}

static struct item *find(struct table *table, uint64_t key)
{
	for (size_t i = 0; i < MIN(table->count, KEPT); i++)
		if (table->items[i].key == key)
			return &table->items[i];
	return NULL;
}

void pk_revivals_killed(struct pk_revivals *revivals, uint64_t key)
{
	struct table *table = &revivals->table;
	struct item *known = find(table, key);

	if (known)
		known->dead = true;
	else
		table->items[table->count++ % KEPT] = (struct item){.key = key, .dead = true};
	save(revivals);
}

unsigned int pk_revivals_started(struct pk_revivals *revivals, uint64_t key)
{
	struct item *known = find(&revivals->table, key);

	if (!known || !PK_TAKE(known->dead, false))
		return 0;
	known->revivals++;
	save(revivals);
	return known->revivals;
}
