#include "container/gaps.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "container/messages.h"

#define PREFIX "gap-"

static bool put(struct pk_gaps *gaps, uint64_t lost, const char *reason, bool save)
{
	char name[sizeof(gaps->sent)], text[PK_START_TEXT_MAX], time[PK_TIME_TEXT];
	uint64_t now = pk_clock_read(CLOCK_REALTIME);

	snprintf(name, sizeof(name), PREFIX "%020" PRIu64 "-%d", now, getpid());
	snprintf(text, sizeof(text), "%" PRIu64 " at %.19sZ, %.900s", lost,
		 pk_clock_format(now, time), reason);
	if (!save || symlinkat(text, gaps->dir, name) < 0)
		return pk_start_send(gaps->daemon, PK_START_GAP, text, strlen(text));
	gaps->saved++;
	pk_gaps_forward(gaps);
	return true;
}

void pk_gaps_add(struct pk_gaps *gaps, const char *format, ...)
{
	char reason[PK_START_TEXT_MAX];
	va_list list;

	va_start(list, format);
	vsnprintf(reason, sizeof(reason), format, list);
	va_end(list);
	gaps->omitted += !put(gaps, 1, reason, gaps->saved < PK_GAPS_SAVED_MAX);
}

void pk_gaps_sum_up(struct pk_gaps *gaps)
{
	if (gaps->omitted &&
	    put(gaps, gaps->omitted, "the start gate had more gaps than it could keep", true))
		gaps->omitted = 0;
}

void pk_gaps_forward(struct pk_gaps *gaps)
{
	__cleanup(closedirp) DIR *listing = NULL;
	char oldest[sizeof(gaps->sent)] = "", text[PK_START_TEXT_MAX];
	struct dirent *entry;
	ssize_t len;

	if (gaps->daemon < 0 || *gaps->sent)
		return;
	listing = pk_fs_list(gaps->dir, ".");
	while (listing && (entry = pk_fs_next(listing)))
		if (pk_text_after(entry->d_name, PREFIX) &&
		    (!*oldest || strcmp(entry->d_name, oldest) < 0))
			pk_text_copy(oldest, sizeof(oldest), entry->d_name);
	if (!*oldest) {
		gaps->saved = 0;
		return;
	}
	len = readlinkat(gaps->dir, oldest, text, sizeof(text));
	if (len < 0)
		len = snprintf(text, sizeof(text), "1 a gap of the start gate's is damaged");
	if (pk_start_send(gaps->daemon, PK_START_SAVED_GAP, text, (size_t)len))
		memcpy(gaps->sent, oldest, sizeof(oldest));
}

void pk_gaps_written(struct pk_gaps *gaps)
{
	/* One that cannot be removed stops the rest, and does not fill the journal. */
	if (*gaps->sent && unlinkat(gaps->dir, gaps->sent, 0) < 0 && errno != ENOENT)
		return;
	*gaps->sent = '\0';
	pk_gaps_forward(gaps);
}
