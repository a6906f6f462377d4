#include "gvisor/execs.h"

#include <sys/stat.h>

#include "base/text.h"
#include "policy/programs.h"

struct words {
	char *const *items;
	size_t count;
};

/* Whoever makes a symlink chooses its name, so that counts only where the system keeps its own. */
static const char *command_of(const char *path)
{
	static const char *const places[] = {"/usr/bin/", "/bin/",	     "/usr/sbin/",
					     "/sbin/",	  "/usr/local/bin/", "/usr/local/sbin/"};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (pk_text_after(path, places[i]) == pk_text_basename(path))
			return pk_text_basename(path);
	return "";
}

/* The last component of the first operand, or NULL. */
static const char *operand_of(const struct pk_interpreter *options, struct words argv)
{
	for (size_t i = 1; i < argv.count; i++) {
		const char *word = argv.items[i];

		if (*word && *word != '-')
			return pk_text_basename(word);
		for (word += !!*word; *word && *word != '-'; word++) {
			if (strchr(options->inlined, *word))
				return NULL;
			if (strchr(options->module, *word) && word[1])
				return word + 1;
			if (strchr(options->valued, *word)) {
				i += !word[1];
				break;
			}
		}
	}
	return NULL;
}

static const char *applet_of(struct words argv)
{
	static const struct pk_interpreter plain = {{}, "", "", ""};
	const char *name =
		argv.count ? pk_text_basename(argv.items[0] + (*argv.items[0] == '-')) : "";

	return pk_program_is_among(pk_multi_call_binaries, name) ? operand_of(&plain, argv) : name;
}

/* As name_program() does in the hooks. */
static void name_program(struct pk_trace_note *note, const char *name, struct words argv)
{
	if (pk_program_is_among(pk_multi_call_binaries, name))
		name = applet_of(argv) ?: name;
	else
		for (const struct pk_interpreter *known = pk_interpreters; known->valued; known++)
			if (pk_program_is_among(known->names, name))
				pk_text_copy(note->script, sizeof(note->script),
					     operand_of(known, argv) ?: "");
	if (!pk_text_copy(note->program, sizeof(note->program), name))
		note->flags |= PK_F_TRUNCATED;
}

/* No word takes more than `word_max`. Returns whether all are whole. */
static bool append_words(struct pk_trace_note *note, uint16_t *len, size_t max, size_t word_max,
			 struct words words)
{
	char *start = note->text + note->path_len + note->argv_len;
	bool whole = true;
	size_t i;

	for (i = 0; i < words.count && *len < max; i++) {
		whole &= pk_text_copy(start + *len, MIN(max - *len, word_max), words.items[i]);
		*len = (uint16_t)(*len + strlen(start + *len) + 1);
	}
	return whole && i == words.count;
}

static void tell_exec(const struct pk_point *point, const char *name, struct words argv,
		      struct words env)
{
	struct pk_traced_process *process = point->process;
	struct pk_trace_note *note = &point->reader->note;

	name_program(note, name, argv);
	if (!append_words(note, &note->argv_len, PK_NOTE_ARGV_MAX, PK_NOTE_ARGV_MAX, argv))
		note->flags |= PK_F_TRUNCATED;
	append_words(note, &note->env_len, PK_NOTE_ENV_MAX, PK_NOTE_PATH_MAX, env);
	memcpy(note->pipes, process->life.pipes, sizeof(note->pipes));
	if (process->life.on_socket[0] || process->life.on_socket[1])
		note->flags |= PK_F_SOCKET_STDIO;
	note->image = process->life.image = ++point->reader->images;
	memcpy(process->life.program, note->program, sizeof(note->program));
	process->exec_asked = process->exec_lost = false;
	pk_point_tell(point);
}

void pk_on_start(const struct pk_point *point, void *message)
{
	const Pk__Point__Start *start = message;
	struct pk_trace_note *note = pk_point_begin(point, PK_EVENT_EXEC);
	const char *path = start->n_argv ? start->argv[0] : "";

	note->from_outside = true;
	if (*path == '/')
		pk_note_set_path(note, "", path);
	pk_text_copy(note->command, sizeof(note->command),
		     strchr(path, '/') ? command_of(path) : path);
	tell_exec(point, pk_text_basename(path), (struct words){start->argv, start->n_argv},
		  (struct words){start->env, start->n_env});
}

void pk_on_execve(const struct pk_point *point, void *message)
{
	const Pk__Point__Execve *execve = message;
	struct pk_traced_process *process = point->process;

	process->exec_asked = true;
	pk_text_copy(process->command, sizeof(process->command), command_of(execve->path));
}

static void tell_gain(const struct pk_point *point, const Pk__Point__Exec *exec)
{
	bool setuid = exec->mode & S_ISUID && exec->owner != point->process->life.uid;
	bool setgid = (exec->mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
		      point->process->life.uid;

	if (!setuid && !setgid)
		return;
	pk_point_begin(point, PK_EVENT_PRIVILEGE)->gain = setuid ? PK_GAIN_SETUID : PK_GAIN_SETGID;
	pk_point_tell(point);
}

void pk_on_exec(const struct pk_point *point, void *message)
{
	const Pk__Point__Exec *exec = message;
	struct pk_trace_note *note = pk_point_begin(point, PK_EVENT_EXEC);
	bool is_deleted = pk_path_strip_deleted(exec->file);
	uint64_t hash;

	pk_note_set_path(note, "", exec->file);
	hash = pk_note_path_hash(note);
	if (pk_text_after(note->text, "/memfd:"))
		note->flags |= PK_F_MEMFD | PK_F_FRESH;
	else if (is_deleted)
		note->flags |= PK_F_DELETED;
	if (point->reader->written[hash % PK_READER_SLOTS] == hash)
		note->flags |= PK_F_FRESH | PK_F_WRITTEN;
	if (point->process->exec_asked)
		memcpy(note->command, point->process->command, sizeof(note->command));
	point->process->exec_told = true;
	tell_exec(point, pk_text_basename(exec->file), (struct words){exec->argv, exec->n_argv},
		  (struct words){exec->env, exec->n_env});
	tell_gain(point, exec);
}

/* gVisor neither sends nor counts a message that has text which is not UTF-8. */
static void lose_exec(const struct pk_point *point)
{
	struct pk_traced_process *process = point->process;

	process->exec_asked = false;
	process->exec_lost = true;
	process->life.image = 0;
	process->life.program[0] = '\0';
	pk_reader_tell_loss(point->reader, 1);
}

/* A gVisor that loads the program only after the call has returned cannot say here if it did. */
void pk_execs_follow_call(const struct pk_point *point, const Pk__Point__Result *result)
{
	struct pk_traced_process *process = point->process;

	if (!result)
		process->exec_told = false;
	else if (result->error)
		process->exec_asked = false;
	else if (process->exec_told)
		point->reader->tells_exec_first = true;
	else if (point->reader->tells_exec_first || !process->exec_asked)
		lose_exec(point);
}

void pk_execs_name_late(const struct pk_point *point)
{
	struct pk_traced_process *process = point->process;
	struct pk_trace_note *note;

	if (process->exec_asked)
		lose_exec(point);
	if (process->life.image || !*point->context->comm)
		return;
	note = pk_point_begin(point, PK_EVENT_EXEC);
	note->flags = PK_F_TRUNCATED;
	note->from_outside = !process->exec_lost && !process->ppid;
	tell_exec(point, point->context->comm, (struct words){}, (struct words){});
}
