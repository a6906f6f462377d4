#include "engine/meter.h"

#include <strings.h>

#include "base/clock.h"

#define MINUTE (60 * PK_SEC)
#define GROWTH_SPAN (5 * PK_SEC)

_Static_assert(PK_RESOURCES <= 16, "`over` has a bit for each resource");

static size_t scope_of(const struct pk_event *event)
{
	return (size_t)ffs((int)(event->tools & ((1U << PK_TOOLS_MAX) - 1)));
}

const struct pk_limits *pk_limits_of(const struct pk_policy *policy, const struct pk_event *event)
{
	size_t scope = scope_of(event);

	if (!scope)
		return &policy->limits;
	return scope <= policy->tool_count ? &policy->tools[scope - 1].limits : NULL;
}

static uint64_t failed_this_minute(struct pk_meter *meter, const struct pk_event *sample)
{
	/* The minute starts at the first failure, so that a burst does not straddle two. */
	if (meter->failed_forks == meter->minute_base ||
	    sample->time >= meter->minute_start + MINUTE) {
		meter->minute_start = sample->time;
		meter->minute_base = meter->failed_forks;
	}
	meter->changed |= sample->sample.of[PK_RES_FAILED_FORKS] > meter->failed_forks;
	meter->failed_forks = MAX(meter->failed_forks, sample->sample.of[PK_RES_FAILED_FORKS]);
	return meter->failed_forks - meter->minute_base;
}

size_t pk_meter_sample(struct pk_meter *meter, const struct pk_policy *policy,
		       const struct pk_event *sample, struct pk_event passed[PK_RESOURCES])
{
	const struct pk_limits *limits = pk_limits_of(policy, sample);
	size_t scope = scope_of(sample);
	unsigned int over = 0;
	size_t count = 0;

	for (enum pk_resource i = 0; limits && i < PK_RESOURCES; i++) {
		uint64_t used = sample->sample.of[i];

		if (!scope && i == PK_RES_FAILED_FORKS)
			used = failed_this_minute(meter, sample);
		if (used <= limits->of[i])
			continue;
		over |= 1U << i;
		if (meter->over[scope] >> i & 1)
			continue;
		passed[count] = *sample;
		passed[count].kind = PK_EVENT_LIMIT;
		passed[count].count = 1;
		passed[count].limit.budget = NULL;
		passed[count].limit.resource = i;
		passed[count].limit.used = used;
		passed[count++].limit.limit = limits->of[i];
	}
	meter->changed |= meter->over[scope] != over;
	meter->over[scope] = (uint16_t)over;
	return count;
}

void pk_meter_growth(struct pk_meter *meter, struct pk_event *sample)
{
	struct pk_usage *now = &meter->least[0], *before = &meter->least[1];

	sample->growth = (struct pk_usage){};
	if (scope_of(sample))
		return;
	/* What a sandbox has when it is first seen, or seen again after long, may have come slowly.
	 */
	if (PK_TAKE(meter->loaded, false) && sample->time >= meter->span_start + 3 * GROWTH_SPAN)
		meter->span_start = 0;
	if (!meter->span_start || sample->time >= meter->span_start + GROWTH_SPAN) {
		*before = meter->span_start ? *now : sample->sample;
		*now = sample->sample;
		meter->span_start = MAX(sample->time, 1);
	}
	for (size_t i = 0; i < PK_RESOURCES; i++) {
		now->of[i] = MIN(now->of[i], sample->sample.of[i]);
		sample->growth.of[i] = sample->sample.of[i] - MIN(now->of[i], before->of[i]);
	}
}

bool pk_meter_limit(struct pk_meter *meter, const struct pk_event *limit)
{
	uint16_t bit = (uint16_t)(1U << limit->limit.resource);
	size_t scope = scope_of(limit);
	bool known = meter->over[scope] & bit;

	/* No sample has these, and the hooks report each once. */
	if (limit->limit.budget)
		return true;
	meter->changed |= !known;
	meter->over[scope] |= bit;
	return !known;
}

void pk_meter_code(struct pk_meter *meter, struct pk_codec *codec)
{
	pk_codec_array(codec, meter->over);
	pk_codec_number(codec, &meter->minute_start);
	pk_codec_number(codec, &meter->minute_base);
	pk_codec_number(codec, &meter->failed_forks);
	pk_codec_array(codec, meter->least[0].of);
	pk_codec_array(codec, meter->least[1].of);
	pk_codec_number(codec, &meter->span_start);
	meter->loaded |= !codec->out;
}
