#include "feed/line.h"

#include "engine/mistakes.h"
#include "engine/report.h"

/*
 * To leave out a denied file that is a canary would give it away, and so would advice that steers
 * round one. So each denied file is described from its path, as if no canary had been named.
 */
static void write_without_canaries(const struct pk_policy *policy, const struct pk_event *event,
				   struct pk_buf *out)
{
	__cleanup(pk_mistakes_release) struct pk_mistakes mistakes = {};
	const struct pk_files *files = &policy->files;
	struct pk_file_entry root = {.path = ""};
	const struct pk_file_pattern *pattern =
		pk_files_pattern_against(files, event->act.path ?: "", event->act.forbidden);
	const struct pk_file_entry *denier;
	struct pk_event plain = *event;
	struct pk_mistake_text text;

	denier = pk_files_denier(files, pk_files_find(files, event->act.entry ?: "?"),
				 event->act.forbidden);
	plain.flags &= ~(uint32_t)PK_F_CANARY;
	plain.act.entry = pattern ? pattern->written : denier ? denier->path : NULL;
	pk_mistakes_place(&mistakes, &(struct pk_files){.entries = &root, .count = 1}, &plain,
			  &text);
	pk_report_write_denial(policy, &(struct pk_view){.event = &plain}, out);
}

void pk_feed_line(const struct pk_policy *policy, const struct pk_event *event, const char *entry,
		  struct pk_buf *out)
{
	/* An observed sandbox is denied nothing, but by a proxy, and must behave as it would alone.
	 */
	if (policy->observe && !(event->flags & PK_F_PREVENTED))
		return;
	if (event->kind == PK_EVENT_FILE &&
	    (policy->files.forbids & PK_ACCESS_CANARY || event->flags & PK_F_CANARY))
		write_without_canaries(policy, event, out);
	else
		pk_buf_puts(out, entry);
	pk_buf_putc(out, '\n');
}
