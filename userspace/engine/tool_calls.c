#include "engine/tool_calls.h"

#include "base/text.h"

static void free_call(struct pk_tool_call *call)
{
	pk_report_release(&call->report);
	free(call->progress.kill_members);
	free(call->progress.landlock);
	free(call->members);
	free(call->id);
	free(call);
}
PK_DEFINE_CLEANUP(struct pk_tool_call *, free_call)

void pk_tool_calls_release(struct pk_tool_calls *calls)
{
	PK_HASH_DESTROY(hh, calls->by_number, free_call);
}

struct pk_tool_call *pk_tool_calls_find(const struct pk_tool_calls *calls, uint64_t number)
{
	struct pk_tool_call *call;

	HASH_FIND(hh, calls->by_number, &number, sizeof(number), call);
	return call;
}

struct pk_tool_call *pk_tool_calls_named(const struct pk_tool_calls *calls, const char *id)
{
	struct pk_tool_call *newest = NULL;

	pk_tool_calls_for_each(call, calls)
		if (pk_streq(call->id, id))
			newest = call;
	return newest;
}

static void make_room(struct pk_tool_calls *calls)
{
	struct pk_tool_call *oldest = NULL;
	size_t over = 0;

	pk_tool_calls_for_each(call, calls)
		if (call->returned && call->gone && !call->progress.kill_members && !over++)
			oldest = call;
	if (HASH_COUNT(calls->by_number) >= PK_TOOL_CALLS_MAX)
		oldest = oldest ?: calls->by_number;
	else if (over < PK_TOOL_CALLS_OVER_MAX)
		return;
	HASH_DEL(calls->by_number, oldest);
	free_call(oldest);
}

static bool insert(struct pk_tool_calls *calls, struct pk_tool_call *call)
{
	HASH_ADD(hh, calls->by_number, number, sizeof(call->number), call);
	return PK_HASH_ADDED(call->hh);
}

struct pk_tool_call *pk_tool_calls_add(struct pk_tool_calls *calls, uint64_t number, const char *id,
				       const char *members)
{
	__cleanup(free_callp) struct pk_tool_call *call = calloc(1, sizeof(*call));

	if (!call)
		return NULL;
	call->number = number;
	call->id = strdup(id);
	call->members = members ? strdup(members) : NULL;
	call->progress.exit_code = -1;
	make_room(calls);
	return call->id && !call->members == !members && insert(calls, call) ? TAKE_PTR(call)
									     : NULL;
}

uint64_t pk_tool_call_number(const struct pk_event *event)
{
	return event->call_number
		       ?: pk_hash_keyed((const uint64_t[2]){}, event->call, strlen(event->call));
}

static void code_progress(struct pk_tool_call_progress *progress, struct pk_codec *codec)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &progress->launched);
	pk_codec_number(codec, &progress->timed_out);
	pk_codec_number(codec, &progress->pid);
	pk_codec_number(codec, &progress->exit_code);
	pk_codec_number(codec, &progress->signal);
	pk_codec_number(codec, &progress->left_running);
	pk_codec_number(codec, &progress->began);
	pk_codec_number(codec, &progress->lost);
	pk_codec_array(codec, progress->usage.of);
	pk_codec_string(codec, &progress->kill_members);
	pk_codec_number(codec, &progress->offence_at);
	pk_codec_number(codec, &progress->is_named);
	pk_codec_string(codec, &progress->landlock);
	pk_codec_number(codec, &progress->lists);
	pk_codec_number(codec, &progress->outdated);
	pk_codec_end(codec);
}

static void code_call(struct pk_tool_call *call, struct pk_codec *codec)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &call->number);
	pk_codec_string(codec, &call->id);
	pk_codec_string(codec, &call->members);
	pk_codec_number(codec, &call->killed);
	pk_codec_number(codec, &call->returned);
	pk_codec_number(codec, &call->gone);
	pk_codec_begin(codec);
	pk_report_code(&call->report, codec);
	pk_codec_end(codec);
	code_progress(&call->progress, codec);
	pk_codec_end(codec);
}

static void load_call(struct pk_tool_calls *calls, struct pk_codec *codec)
{
	__cleanup(free_callp) struct pk_tool_call *call = calloc(1, sizeof(*call));

	if (!pk_codec_check(codec, call && HASH_COUNT(calls->by_number) < PK_TOOL_CALLS_MAX))
		return;
	code_call(call, codec);
	if (pk_codec_check(codec, call->id && !pk_tool_calls_find(calls, call->number)) &&
	    pk_codec_check(codec, insert(calls, call)))
		TAKE_PTR(call);
}

void pk_tool_calls_code(struct pk_tool_calls *calls, struct pk_codec *codec)
{
	if (codec->out)
		pk_tool_calls_for_each(call, calls)
			code_call(call, codec);
	while (pk_codec_more(codec))
		load_call(calls, codec);
}
