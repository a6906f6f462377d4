#include "engine/stream.h"

#include "base/clock.h"
#include "base/json.h"
#include "model/describe.h"
#include "model/members.h"
#include "policy/rules.h"

#define REPORT_INTERVAL (10 * PK_SEC)

void pk_stream_flush(struct pk_stream *stream, uint64_t now)
{
	__autobuf struct pk_buf members = {};

	if (!stream->dropped || !stream->emit)
		return;
	pk_json_string(&members, "reason",
		       "events past the stream's budget were judged but not kept");
	pk_json_uint(&members, "lost", stream->dropped);
	pk_json_bool(&members, "over_budget", true);
	if (members.failed)
		return;
	stream->dropped = 0;
	stream->changed = true;
	stream->emit(stream->context, now, "gap", members.data);
}

static bool is_chosen(const struct pk_stream_policy *policy, struct pk_view *view)
{
	for (size_t i = 0; i < policy->count; i++)
		if (pk_condition_matches(&policy->selectors[i], view))
			return true;
	return false;
}

/* The sandbox and each tool have their own turn. Samples jitter, so one may come a little early. */
static bool is_due(struct pk_stream *stream, uint64_t interval, const struct pk_event *sample,
		   uint64_t now)
{
	int turn = MIN(__builtin_ffs((int)sample->tools), PK_TOOLS_MAX);
	uint64_t *next = &stream->next_sample[turn];

	if (now < *next)
		return false;
	*next = now + interval - interval / 16;
	return true;
}

static bool pay(struct pk_stream *stream, const struct pk_stream_policy *policy,
		const struct pk_event *event, uint64_t now)
{
	uint64_t price = PK_SEC / policy->rate;
	uint64_t until = MAX(stream->paid_until, now) + price;

	if (until - now > price * pk_event_share(event, policy->burst))
		return false;
	stream->paid_until = until;
	return true;
}

static bool emit(struct pk_stream *stream, struct pk_view *view)
{
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf summary = {};

	pk_describe("{summary}", view, view->event->count, &summary);
	pk_json_string(&members, "summary", pk_buf_str(&summary));
	pk_event_write(view, PK_ARGV_FULL, &members);
	if (!members.failed)
		stream->emit(stream->context, view->event->time, "event", members.data);
	return !members.failed;
}

void pk_stream_offer(struct pk_stream *stream, const struct pk_stream_policy *policy,
		     struct pk_view *view, uint64_t now)
{
	const struct pk_event *event = view->event;

	if (stream->dropped && now >= stream->report_due)
		pk_stream_flush(stream, now);
	if (!(policy->kinds & PK_KIND(event->kind)) || !stream->emit || !is_chosen(policy, view))
		return;
	if (event->kind == PK_EVENT_SAMPLE && !is_due(stream, policy->sample_interval, event, now))
		return;
	if (pay(stream, policy, view->event, now) && emit(stream, view))
		return;
	stream->changed = true;
	if (!stream->dropped++)
		stream->report_due = now + REPORT_INTERVAL;
}

void pk_stream_code(struct pk_stream *stream, struct pk_codec *codec)
{
	pk_codec_number(codec, &stream->paid_until);
	pk_codec_array(codec, stream->next_sample);
	pk_codec_number(codec, &stream->dropped);
	pk_codec_number(codec, &stream->report_due);
}
