#include "engine/process.h"

#include "base/hash.h"
#include "base/text.h"

/* Past the first mark arguments are no longer kept; past the second, the oldest processes. */
#define BYTES_FOR_ARGV (4U << 20)
#define BYTES_MAX (8U << 20)
#define IMAGE_STEP 256UL
/* The most work of one call, so that none holds up its caller. */
#define BUCKETS_MAX 4096 /* each doubling visits every process */
#define DROPS_MAX 256
#define SAVE_STEP_PROCESSES 1024
#define SAVE_STEP_BYTES (256U << 10)

/* Saved state holds these numbers. */
enum {
	RECORD_IMAGE = 1,
	RECORD_PROCESS = 2,
};

struct pk_process {
	UT_hash_handle hh;
	uint32_t pid;
	struct pk_image *image;
};

struct pk_image *pk_image_ref(struct pk_image *image)
{
	if (image)
		image->references++;
	return image;
}

void pk_image_unref(struct pk_processes *table, struct pk_image *image)
{
	while (image && !--image->references) {
		struct pk_image *parent = image->parent;

		table->bytes -= sizeof(*image) + image->capacity;
		free(PK_TAKE(table->free_image, image));
		image = parent;
	}
}

static struct pk_process *find(const struct pk_processes *table, uint32_t pid)
{
	struct pk_process *process;

	HASH_FIND(hh, table->by_pid, &pid, sizeof(pid), process);
	return process;
}

static struct pk_image *image_of(const struct pk_processes *table, uint32_t pid)
{
	const struct pk_process *process = find(table, pid);

	return process ? process->image : NULL;
}

static void drop(struct pk_processes *table, struct pk_process *process)
{
	if (table->save.next == process)
		table->save.next = process->hh.next;
	table->changed = true;
	HASH_DEL(table->by_pid, process);
	pk_image_unref(table, process->image);
	free(PK_TAKE(table->free_process, process));
}

void pk_processes_forget(struct pk_processes *table, uint32_t pid)
{
	struct pk_process *process = find(table, pid);

	if (process)
		drop(table, process);
}

void pk_processes_release(struct pk_processes *table)
{
	while (table->by_pid)
		drop(table, table->by_pid);
	free(TAKE_PTR(table->free_process));
	free(TAKE_PTR(table->free_image));
	table->forgotten = 0;
}

/* These two take over the caller's reference. */
static bool insert(struct pk_processes *table, uint32_t pid, struct pk_image *image)
{
	struct pk_process *process = TAKE_PTR(table->free_process) ?: malloc(sizeof(*process));

	if (process) {
		process->pid = pid;
		process->image = image;
		HASH_ADD(hh, table->by_pid, pid, sizeof(pid), process);
		if (PK_HASH_ADDED(process->hh)) {
			process->hh.tbl->noexpand |= process->hh.tbl->num_buckets >= BUCKETS_MAX;
			return true;
		}
	}
	free(process);
	pk_image_unref(table, image);
	return false;
}

static struct pk_image *assign(struct pk_processes *table, uint32_t pid, struct pk_image *image)
{
	struct pk_process *process = find(table, pid);

	table->changed |= image != NULL;
	if (process && image) {
		pk_image_unref(table, PK_TAKE(process->image, image));
		return image;
	}
	if (process)
		drop(table, process);
	if (!image)
		return NULL;

	for (size_t i = 0;
	     i < DROPS_MAX && table->by_pid &&
	     (HASH_COUNT(table->by_pid) >= PK_PROCESSES_MAX || table->bytes > BYTES_MAX);
	     i++) {
		drop(table, table->by_pid);
		table->forgotten++;
	}
	if (insert(table, pid, image))
		return image;
	table->forgotten++;
	return NULL;
}

static bool same_text(const char *a, const char *b)
{
	return pk_streq(a ?: "", b ?: "");
}

/*
 * A chain of execs can be endless. A long one first sheds the programs that it already holds, so
 * that repeating one neither pushes an ancestor out nor keeps a new one from getting in.
 */
static struct pk_image *within_depth(struct pk_image *parent)
{
	if (!parent || parent->depth < PK_ANCESTORS_MAX / 2)
		return parent;
	for (const struct pk_image *older = parent->parent; older; older = older->parent)
		if (same_text(older->program.exe, parent->program.exe) &&
		    same_text(older->program.name, parent->program.name) &&
		    same_text(older->program.script, parent->program.script))
			return parent->parent;
	return parent->depth < PK_ANCESTORS_MAX ? parent : parent->parent;
}

/* Takes the id, the pid and the program from `from`. */
static struct pk_image *make_image(struct pk_processes *table, const struct pk_image *from)
{
	struct pk_invocation program = from->program;
	const char **texts[] = {&program.name, &program.exe, &program.command, &program.script};
	size_t sizes[ARRAY_SIZE(texts)];
	struct pk_image *image;
	size_t size = program.argv_len;
	char *next;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		sizes[i] = *texts[i] ? strlen(*texts[i]) + 1 : 0;
		size += sizes[i];
	}
	size = roundup(size, IMAGE_STEP);
	if (table->free_image && table->free_image->capacity == size)
		image = TAKE_PTR(table->free_image);
	else
		image = malloc(sizeof(*image) + size);
	if (!image)
		return NULL;

	next = image->strings;
	for (size_t i = 0; i < ARRAY_SIZE(texts); next += sizes[i++])
		if (*texts[i])
			*texts[i] = memcpy(next, *texts[i], sizes[i]);
	program.argv = program.argv_len ? memcpy(next, program.argv, program.argv_len) : NULL;

	*image = (struct pk_image){.id = from->id,
				   .pid = from->pid,
				   .references = 1,
				   .depth = 1,
				   .capacity = (uint32_t)size,
				   .program = program};
	table->bytes += sizeof(*image) + size;
	return image;
}

static struct pk_image *with_parent(struct pk_image *image, struct pk_image *parent)
{
	if (image && parent) {
		image->parent = pk_image_ref(parent);
		image->depth = parent->depth + 1;
	}
	return image;
}

static struct pk_image *if_current(struct pk_image *image, const struct pk_event *event)
{
	return image && image->id == event->image ? image : NULL;
}

struct pk_image *pk_processes_find(const struct pk_processes *table, const struct pk_event *event)
{
	if (!event->pid)
		return NULL;
	/* If the fork went unseen, the parent may still run the same image. */
	return if_current(image_of(table, event->pid), event)
		       ?: if_current(image_of(table, event->ppid), event);
}

struct pk_image *pk_processes_note(struct pk_processes *table, const struct pk_event *event)
{
	struct pk_image *before;
	struct pk_image exec;

	if (!event->pid || event->flags & PK_F_PREVENTED ||
	    (event->kind != PK_EVENT_FORK && event->kind != PK_EVENT_EXEC))
		return pk_processes_find(table, event);
	if (event->kind == PK_EVENT_FORK)
		return assign(table, event->pid,
			      pk_image_ref(if_current(image_of(table, event->ppid), event)));

	before = event->flags & PK_F_ADOPTED ? NULL : image_of(table, event->pid);
	before = before ?: image_of(table, event->ppid);
	exec = (struct pk_image){
		.id = event->image, .pid = event->pid, .program = pk_exec_program(event)};
	exec.program.argv_len =
		table->bytes < BYTES_FOR_ARGV ? MIN(exec.program.argv_len, PK_LINE_MAX) : 0;
	return assign(table, event->pid,
		      with_parent(make_image(table, &exec), within_depth(before)));
}

struct pk_image *pk_image_code(struct pk_processes *table, struct pk_codec *codec,
			       const struct pk_image *image)
{
	struct pk_image coded = image ? *image : (struct pk_image){};
	const void *argv = coded.program.argv;
	size_t len = coded.program.argv_len;
	struct pk_image *loaded;

	pk_codec_begin(codec);
	pk_codec_number(codec, &coded.id);
	pk_codec_number(codec, &coded.pid);
	pk_codec_text(codec, &coded.program.name);
	pk_codec_text(codec, &coded.program.exe);
	pk_codec_text(codec, &coded.program.command);
	pk_codec_text(codec, &coded.program.script);
	pk_codec_bytes(codec, &argv, &len);
	pk_codec_end(codec);
	/* No image has a pid of 0, so that stands for none. */
	if (!pk_codec_check(codec, len <= PK_LINE_MAX) || !coded.pid)
		return NULL;
	coded.program.argv = argv;
	coded.program.argv_len = (uint32_t)len;
	loaded = make_image(table, &coded);
	pk_codec_check(codec, loaded);
	return loaded;
}

/* Saves the image after its ancestors, each only once. Returns its place in this save, from 1. */
static uint64_t save_image(struct pk_processes *table, struct pk_codec *codec,
			   struct pk_image *image)
{
	if (image->serial <= table->save.base) {
		uint64_t parent = image->parent ? save_image(table, codec, image->parent) : 0;

		pk_codec_begin(codec);
		pk_codec_u64(codec, RECORD_IMAGE);
		pk_codec_u64(codec, parent);
		pk_image_code(table, codec, image);
		pk_codec_end(codec);
		image->serial = ++table->save.serial;
	}
	return image->serial - table->save.base;
}

void pk_processes_save_begin(struct pk_processes *table, struct pk_codec *codec)
{
	table->changed = false;
	table->save.next = table->by_pid;
	table->save.left = HASH_COUNT(table->by_pid);
	table->save.base = table->save.serial;
	pk_codec_u64(codec, table->forgotten);
}

bool pk_processes_save_step(struct pk_processes *table, struct pk_codec *codec)
{
	size_t limit = codec->out->len + SAVE_STEP_BYTES;

	for (size_t i = 0; table->save.left && table->save.next; i++, table->save.left--) {
		struct pk_process *process = table->save.next;
		uint64_t image;

		if (i == SAVE_STEP_PROCESSES || codec->out->len >= limit)
			return false;
		image = save_image(table, codec, process->image);
		pk_codec_begin(codec);
		pk_codec_u64(codec, RECORD_PROCESS);
		pk_codec_u64(codec, image);
		pk_codec_u64(codec, process->pid);
		pk_codec_end(codec);
		table->save.next = process->hh.next;
	}
	return true;
}

/* `images` is an array that holds a reference to each image loaded so far. */
static void load_record(struct pk_processes *table, struct pk_codec *codec, struct pk_buf *images)
{
	uint64_t type = pk_codec_u64(codec, 0);
	struct pk_image *image = NULL;
	uint32_t pid = 0;
	uint64_t place;

	if (type != RECORD_IMAGE && type != RECORD_PROCESS)
		return;
	place = pk_codec_u64(codec, 0);
	if (place && pk_codec_check(codec, images->data && place <= images->len / sizeof(void *)))
		image = ((struct pk_image **)images->data)[place - 1];

	if (type == RECORD_PROCESS) {
		pk_codec_number(codec, &pid);
		pk_processes_forget(table, pid);
		if (pk_codec_check(codec, image && HASH_COUNT(table->by_pid) < PK_PROCESSES_MAX))
			pk_codec_check(codec, insert(table, pid, pk_image_ref(image)));
		return;
	}
	image = with_parent(pk_image_code(table, codec, NULL), image);
	if (pk_codec_check(codec, image && image->depth <= PK_ANCESTORS_MAX))
		pk_buf_append(images, &image, sizeof(void *));
	if (!pk_codec_check(codec, !images->failed))
		pk_image_unref(table, image);
}

void pk_processes_load(struct pk_processes *table, struct pk_codec *codec)
{
	__autobuf struct pk_buf images = {};

	pk_codec_number(codec, &table->forgotten);
	while (pk_codec_more(codec)) {
		pk_codec_begin(codec);
		load_record(table, codec, &images);
		pk_codec_end(codec);
	}
	for (size_t i = 0; i < images.len / sizeof(void *); i++)
		pk_image_unref(table, ((struct pk_image **)images.data)[i]);
}
