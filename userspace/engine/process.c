#include "engine/process.h"

#include "base/hash.h"
#include "base/text.h"

/* Past the first mark arguments are no longer kept; past the second, the oldest processes. */
#define BYTES_FOR_ARGV (4U << 20)
#define BYTES_MAX (8U << 20)
#define IMAGE_STEP 256UL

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
		free(PK_TAKE(table->spare_image, image));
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
	HASH_DEL(table->by_pid, process);
	pk_image_unref(table, process->image);
	free(PK_TAKE(table->spare, process));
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
	free(TAKE_PTR(table->spare));
	free(TAKE_PTR(table->spare_image));
}

/* Takes over the caller's reference. */
static struct pk_image *assign(struct pk_processes *table, uint32_t pid, struct pk_image *image)
{
	struct pk_process *process = find(table, pid);

	if (process && image) {
		pk_image_unref(table, PK_TAKE(process->image, image));
		return image;
	}
	if (process)
		drop(table, process);
	if (!image)
		return NULL;

	while (table->by_pid &&
	       (HASH_COUNT(table->by_pid) >= PK_PROCESSES_MAX || table->bytes > BYTES_MAX)) {
		drop(table, table->by_pid);
		table->forgotten++;
	}
	process = TAKE_PTR(table->spare) ?: malloc(sizeof(*process));
	if (process) {
		process->pid = pid;
		process->image = image;
		HASH_ADD(hh, table->by_pid, pid, sizeof(pid), process);
		if (PK_HASH_ADDED(process->hh))
			return image;
	}
	free(process);
	pk_image_unref(table, image);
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

static struct pk_image *make_image(struct pk_processes *table, const struct pk_event *exec,
				   struct pk_image *parent)
{
	struct pk_invocation program = pk_exec_program(exec);
	const char **texts[] = {&program.name, &program.exe, &program.command, &program.script};
	size_t sizes[ARRAY_SIZE(texts)];
	struct pk_image *image;
	size_t size;
	char *next;

	program.argv_len = table->bytes < BYTES_FOR_ARGV ? MIN(program.argv_len, PK_LINE_MAX) : 0;
	size = program.argv_len;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		sizes[i] = *texts[i] ? strlen(*texts[i]) + 1 : 0;
		size += sizes[i];
	}
	size = roundup(size, IMAGE_STEP);
	if (table->spare_image && table->spare_image->capacity == size)
		image = TAKE_PTR(table->spare_image);
	else
		image = malloc(sizeof(*image) + size);
	if (!image)
		return NULL;

	next = image->strings;
	for (size_t i = 0; i < ARRAY_SIZE(texts); next += sizes[i++])
		if (*texts[i])
			*texts[i] = memcpy(next, *texts[i], sizes[i]);
	program.argv = program.argv_len ? memcpy(next, program.argv, program.argv_len) : NULL;

	image->parent = pk_image_ref(parent);
	image->id = exec->image;
	image->pid = exec->pid;
	image->references = 1;
	image->depth = parent ? parent->depth + 1 : 1;
	image->capacity = (uint32_t)size;
	image->program = program;
	table->bytes += sizeof(*image) + size;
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

	if (!event->pid || event->flags & PK_F_PREVENTED ||
	    (event->kind != PK_EVENT_FORK && event->kind != PK_EVENT_EXEC))
		return pk_processes_find(table, event);
	if (event->kind == PK_EVENT_FORK)
		return assign(table, event->pid,
			      pk_image_ref(if_current(image_of(table, event->ppid), event)));

	before = event->flags & PK_F_ADOPTED ? NULL : image_of(table, event->pid);
	before = before ?: image_of(table, event->ppid);
	return assign(table, event->pid, make_image(table, event, within_depth(before)));
}
