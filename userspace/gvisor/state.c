#include "gvisor/state.h"

#include "base/text.h"

struct pk_traced_process *pk_reader_find(const struct pk_trace_reader *reader, uint32_t pid)
{
	struct pk_traced_process *process;

	HASH_FIND(hh, reader->processes, &pid, sizeof(pid), process);
	return process;
}

struct pk_traced_process *pk_reader_process(struct pk_trace_reader *reader, uint32_t pid)
{
	struct pk_traced_process *process = pk_reader_find(reader, pid);

	if (process || !pid || HASH_COUNT(reader->processes) == PK_READER_PROCESSES_MAX)
		return process;
	process = calloc(1, sizeof(*process));
	if (!process)
		return NULL;
	process->pid = pid;
	HASH_ADD(hh, reader->processes, pid, sizeof(pid), process);
	if (!PK_HASH_ADDED(process->hh))
		free(TAKE_PTR(process));
	return process;
}

static struct pk_traced_fd *slot_of(struct pk_trace_reader *reader, uint32_t pid, int64_t fd)
{
	const uint32_t key[] = {pid, (uint32_t)fd};

	return &reader->fds[pk_hash(key, sizeof(key)) % PK_READER_SLOTS];
}

struct pk_traced_fd *pk_point_add_fd(const struct pk_point *point, int64_t fd)
{
	struct pk_traced_fd *slot = slot_of(point->reader, point->process->pid, fd);

	*slot = (struct pk_traced_fd){.image = point->process->life.image,
				      .pid = point->process->pid,
				      .fd = (uint32_t)fd};
	return slot;
}

/* An exec closes descriptors without a word. */
static struct pk_traced_fd *find_fd(const struct pk_point *point, uint32_t pid, int64_t fd)
{
	struct pk_traced_fd *slot = slot_of(point->reader, pid, fd);

	return pid && slot->pid == pid && slot->fd == fd &&
			       slot->image == point->process->life.image
		       ? slot
		       : NULL;
}

struct pk_traced_fd *pk_point_own_fd(const struct pk_point *point, int64_t fd)
{
	return find_fd(point, point->process->pid, fd);
}

struct pk_traced_fd *pk_point_socket(const struct pk_point *point, int64_t fd)
{
	struct pk_traced_fd *found =
		pk_point_own_fd(point, fd) ?: find_fd(point, point->process->ppid, fd);

	return found && found->protocol ? found : NULL;
}

static struct pk_trace_note *begin(struct pk_trace_reader *reader, enum pk_event_kind kind)
{
	memset(&reader->note, 0, offsetof(struct pk_trace_note, text));
	reader->note.kind = kind;
	return &reader->note;
}

struct pk_trace_note *pk_point_begin(const struct pk_point *point, enum pk_event_kind kind)
{
	const struct pk_traced_process *process = point->process;
	struct pk_trace_note *note = begin(point->reader, kind);

	note->pid = process->pid;
	note->ppid = process->ppid;
	note->uid = process->life.uid;
	note->image = process->life.image;
	pk_text_copy(note->program, sizeof(note->program), process->life.program);
	return note;
}

void pk_point_tell(const struct pk_point *point)
{
	point->reader->tell(point->reader->context, &point->reader->note);
}

void pk_reader_tell_loss(struct pk_trace_reader *reader, uint32_t count)
{
	begin(reader, PK_EVENT_LOSS)->lost = count;
	reader->tell(reader->context, &reader->note);
}

/* By the text alone, so ".." after a symlink goes astray. */
static void walk(struct pk_buf *out, const char *path)
{
	for (size_t len; *(path += strspn(path, "/")); path += len) {
		len = strcspn(path, "/");
		if (len == 2 && path[0] == '.' && path[1] == '.') {
			if (out->len)
				pk_buf_truncate(out,
						(size_t)((char *)memrchr(out->data, '/', out->len) -
							 out->data));
		} else if (len != 1 || path[0] != '.') {
			pk_buf_printf(out, "/%.*s", (int)len, path);
		}
	}
}

void pk_note_set_path(struct pk_trace_note *note, const char *directory, const char *path)
{
	__autobuf struct pk_buf out = {};

	if (*path != '/')
		walk(&out, directory);
	walk(&out, path);
	if (!pk_text_copy(note->text, PK_NOTE_PATH_MAX, out.len ? out.data : "/"))
		note->flags |= PK_F_TRUNCATED;
	note->path_len = (uint16_t)(strlen(note->text) + 1);
}

bool pk_path_strip_deleted(char *path)
{
	static const char mark[] = " (deleted)";
	size_t len = strlen(path);

	if (len < sizeof(mark) || !pk_streq(path + len - strlen(mark), mark))
		return false;
	path[len - strlen(mark)] = '\0';
	return true;
}
