/* Any bytes as what an agent gives its hook, as a feed, and as what the hooks remember. */
#include "fuzz.h"

#include <cjson/cJSON.h>

#include "feed/agents.h"
#include "feed/summary.h"

PK_DEFINE_CLEANUP(cJSON *, cJSON_Delete)

static void check_output(const struct pk_buf *out)
{
	__cleanup(cJSON_Deletep) cJSON *parsed = cJSON_Parse(out->data);
	const char *context = cJSON_GetStringValue(cJSON_GetObjectItem(
		cJSON_GetObjectItem(parsed, "hookSpecificOutput"), "additionalContext"));

	REQUIRE(context && strlen(context) <= PK_AGENT_CONTEXT_MAX, out->data);
	for (const char *at = context; *at; at++) {
		REQUIRE(*at == '\n' || (*at >= ' ' && *at <= '~' && *at != '<'), context);
		if (pk_text_after(at, "\n{")) {
			__cleanup(cJSON_Deletep) cJSON *entry =
				cJSON_ParseWithLength(at + 1, strcspn(at + 1, "\n"));

			REQUIRE(entry, at);
		}
	}
}

static void check_lines(const struct pk_feed_copy *feed)
{
	__cleanup(pk_summary_release) struct pk_summary denials = {};
	struct pk_feed_cursor cursor = {};

	while (pk_feed_next(feed, &cursor))
		pk_summary_add(&denials, cursor.line);
	for (size_t i = 0; i < pk_summary_count(&denials); i++) {
		__autobuf struct pk_buf line = {};

		pk_summary_describe(pk_summary_at(&denials, i), &line);
		require_inert(&line);
		REQUIRE(!strchr(line.data, '\n'), line.data);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(pk_feed_copy_release) struct pk_feed_copy feed = {.is_behind = size % 2};
	struct pk_hook_request request;
	struct pk_told told[2] = {};

	pk_buf_append(&feed.text, data, size);
	check_lines(&feed);
	if (!pk_agent_read_request(pk_agents, (struct pk_span){(const char *)data, size}, &request))
		return 0;
	memcpy(&told[1], data, MIN(size, sizeof(told[1])));
	for (size_t i = 0; i < ARRAY_SIZE(told); i++) {
		__autobuf struct pk_buf out = {};

		pk_agent_answer(pk_agents, &request, &feed, &told[i], &out);
		if (out.len)
			check_output(&out);
	}
	return 0;
}
