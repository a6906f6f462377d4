#include "engine/pipes.h"

#include "base/text.h"

#define PAIRS_MAX 128 /* from one exec */

struct pk_pipe_end {
	struct pk_event exec; /* with no texts */
	uint64_t order;
	bool running;
	char program[PK_PROGRAM_MAX];
	char command[PK_PROGRAM_MAX];
	char call[PK_CALL_ID_MAX];
};

_Static_assert(PK_PIPE_ENDS == 64, "a set of them is one word");

#define for_each_in(index, set)             \
	for (uint64_t rest_ = (set), index; \
	     rest_ && (index = (uint64_t)__builtin_ctzll(rest_), 1); rest_ &= rest_ - 1)

void pk_pipes_release(struct pk_pipes *pipes)
{
	free(pipes->ends);
	*pipes = (struct pk_pipes){};
}

static bool feeds(const struct pk_pipe_end *writer, const struct pk_pipe_end *reader)
{
	return writer->exec.exec.output_pipe && writer->exec.pid != reader->exec.pid &&
	       writer->exec.exec.output_pipe == reader->exec.exec.input_pipe;
}

/* The end itself, and all that are upstream of it, or else downstream. */
static uint64_t connected(const struct pk_pipes *pipes, size_t start, bool upstream)
{
	uint64_t all = UINT64_MAX >> (PK_PIPE_ENDS - pipes->count);
	uint64_t found = UINT64_C(1) << start;

	for (uint64_t todo = found; todo;) {
		const struct pk_pipe_end *end = &pipes->ends[__builtin_ctzll(todo)];

		todo &= todo - 1;
		for_each_in(i, all & ~found) if (upstream ? feeds(&pipes->ends[i], end)
							  : feeds(end, &pipes->ends[i])) todo |=
			UINT64_C(1) << i;
		found |= todo;
	}
	return found;
}

/* A loop that runs one program again and again needs only one place. `count` is a new one. */
static size_t place_for(const struct pk_pipes *pipes, const struct pk_event *exec)
{
	size_t best = 0;

	for (size_t i = 0; i < pipes->count; i++) {
		const struct pk_pipe_end *end = &pipes->ends[i], *other = &pipes->ends[best];

		if (!end->running && end->exec.exec.input_pipe == exec->exec.input_pipe &&
		    end->exec.exec.output_pipe == exec->exec.output_pipe &&
		    pk_streq(end->program, exec->program ?: ""))
			return i;
		if (end->running != other->running ? other->running : end->order < other->order)
			best = i;
	}
	return pipes->count < PK_PIPE_ENDS ? pipes->count : best;
}

static bool grow(struct pk_pipes *pipes)
{
	struct pk_pipe_end *ends = reallocarray(pipes->ends, pipes->count + 1, sizeof(*ends));

	if (!ends)
		return false;
	pipes->ends = ends;
	pipes->count++;
	return true;
}

static void put(struct pk_pipes *pipes, size_t place, const struct pk_event *exec)
{
	struct pk_pipe_end *end = &pipes->ends[place];

	*end = (struct pk_pipe_end){.exec = *exec, .order = ++pipes->added, .running = true};
	end->exec.program = end->exec.call = end->exec.novelty = end->exec.decided_by = NULL;
	end->exec.exec = (typeof(exec->exec)){.input_pipe = exec->exec.input_pipe,
					      .output_pipe = exec->exec.output_pipe};
	pk_text_copy(end->program, sizeof(end->program), exec->program ?: "");
	pk_text_copy(end->command, sizeof(end->command), exec->exec.command ?: "");
	pk_text_copy(end->call, sizeof(end->call), exec->call ?: "");
}

static struct pk_event pair(const struct pk_pipe_end *reader, const struct pk_pipe_end *feeder,
			    uint64_t time)
{
	struct pk_event event = reader->exec;

	event.kind = PK_EVENT_PIPE;
	event.flags = 0;
	event.time = time;
	event.program = reader->program;
	event.call = *reader->call ? reader->call : NULL;
	event.pipe = (typeof(event.pipe)){
		feeder->program, *feeder->command ? feeder->command : NULL, feeder->exec.pid};
	return event;
}

void pk_pipes_note(struct pk_pipes *pipes, const struct pk_event *event, pk_pipe_fn *emit,
		   void *context)
{
	size_t pairs = 0, place;
	uint64_t feeders;

	if (event->flags & PK_F_PREVENTED)
		return;
	for (size_t i = 0; i < pipes->count; i++)
		pipes->ends[i].running &= pipes->ends[i].exec.pid != event->pid;
	if (event->kind != PK_EVENT_EXEC || !(event->exec.input_pipe | event->exec.output_pipe))
		return;
	place = place_for(pipes, event);
	if (place == pipes->count && !grow(pipes))
		return;

	put(pipes, place, event);
	feeders = connected(pipes, place, true);
	for_each_in(reader, connected(pipes, place, false))
	{
		for (size_t i = 0; pipes->ends[reader].running && i < pipes->count; i++) {
			struct pk_event pipe;

			if (!(feeders >> i & 1) || i == reader || ++pairs > PAIRS_MAX)
				continue;
			pipe = pair(&pipes->ends[reader], &pipes->ends[i], event->time);
			emit(context, &pipe);
		}
	}
}
