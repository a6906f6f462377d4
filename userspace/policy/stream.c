/* "stream": which events reach the journal besides verdicts, and how many. */
#include "base/clock.h"
#include "policy/rules.h"
#include "policy/sections.h"

#define RATE_MAX 100000
#define BURST_MAX 1000000

/* A kind of event, or a rule's "on" and "where". */
static int read_selector(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"on", pk_read_kinds, offsetof(struct pk_rule, kinds)},
		{"where", pk_read_where, 0},
		{},
	};
	struct pk_rule *selector = target;
	int r = node->type == PK_NODE_OBJECT ? pk_read_object(reader, node, keys, selector)
					     : pk_read_kinds(reader, node, &selector->kinds);

	if (!r && !selector->kinds)
		return pk_read_fail(reader, node,
				    "this needs \"on\": the kind of event to journal");
	reader->policy->stream.kinds |= selector->kinds;
	return r;
}

static int read_events(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_stream_policy *stream = target;

	if (node->count > PK_OWN_RULES_MAX)
		return pk_read_fail(reader, node, "\"events\" takes at most %d entries",
				    PK_OWN_RULES_MAX);
	return pk_read_list(reader, node, read_selector, sizeof(*stream->selectors),
			    &stream->selectors, &stream->count);
}

static int read_rate(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, RATE_MAX, target);
}

static int read_burst(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, BURST_MAX, target);
}

int pk_read_stream(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	static const struct pk_key keys[] = {
		{"events", read_events, 0},
		{"rate", read_rate, offsetof(struct pk_stream_policy, rate)},
		{"burst", read_burst, offsetof(struct pk_stream_policy, burst)},
		{"sample_interval", pk_read_period,
		 offsetof(struct pk_stream_policy, sample_interval)},
		{},
	};
	struct pk_stream_policy *stream = target;

	*stream = (struct pk_stream_policy){
		.rate = 50, .burst = 1000, .sample_interval = 10 * PK_SEC};
	return pk_read_object(reader, node, keys, stream);
}
