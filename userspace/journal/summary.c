/*
 * The member, as RFC 1952 has it: HEAD, the extra field's length, "Pk" and the subfield's length,
 * the sorted keys, the rest of the summary in CBOR, the CRC-32 and the length of that, and TAIL.
 * Numbers are little-endian.
 */
#include "journal/summary.h"

#include <endian.h>
#include <zlib.h>

#include "base/codec.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"

/* An extra field has at most 65,535 bytes. */
#define KEYS_MAX 16000
#define KEY_SIZE sizeof(uint32_t)
#define PAGE_KEYS ((size_t)128)
#define KEYS_START (sizeof(head) + 6)
#define ID_SHORT 4
#define ID_LONG 8

static const uint8_t head[] = {0x1f, 0x8b, Z_DEFLATED, 4, 0, 0, 0, 0, 0, 3};
static const uint8_t tail[10] = {3}; /* no data, with its checksum and its length */

struct page {
	uint32_t lowest;
	uint32_t crc;
};

struct ending {
	uint32_t crc;
	uint16_t len;
	uint8_t tail[sizeof(tail)];
};
_Static_assert(sizeof(struct ending) == 16, "it is stored");

void pk_archive_summary_release(struct pk_archive_summary *summary)
{
	pk_buf_release(&summary->keys);
	pk_buf_release(&summary->pages);
}

/* Keyed by the segment, so that two names collide in no more than one. */
static uint32_t hash(const struct pk_archive_summary *summary, enum pk_archive_key key,
		     const char *text, size_t len)
{
	return htole32((uint32_t)pk_hash_keyed((uint64_t[2]){summary->first, key}, text, len));
}

static void add_key(struct pk_archive_summary *summary, enum pk_archive_key key, const char *text,
		    size_t most)
{
	uint32_t value;

	if (!*text)
		return;
	value = hash(summary, key, text, strnlen(text, most));
	pk_buf_append(&summary->keys, &value, KEY_SIZE);
}

static void add_sandbox(struct pk_archive_summary *summary, enum pk_archive_key key,
			const cJSON *record)
{
	add_key(summary, key, pk_get_text(record, "sandbox.name"), PK_RECORD_MAX);
	add_key(summary, key, pk_get_text(record, "sandbox.id"), PK_RECORD_MAX);
}

void pk_archive_summary_add(struct pk_archive_summary *summary, const struct pk_record *record)
{
	const cJSON *json = record->json;

	summary->broken |= record->seq != (summary->last ? summary->last + 1 : summary->first);
	summary->earliest = summary->last ? MIN(summary->earliest, record->time) : record->time;
	summary->latest = MAX(summary->latest, record->time);
	summary->last = record->seq;
	summary->last_time = record->time;
	summary->types |= 1U << record->type;
	summary->gravest = MAX(summary->gravest, pk_record_severity(record));

	add_sandbox(summary, PK_ARCHIVE_SANDBOX, json);
	add_key(summary, PK_ARCHIVE_RULE, pk_get_text(json, "rule"), PK_RECORD_MAX);
	add_key(summary, PK_ARCHIVE_CALL, pk_get_text(json, "call.id"), PK_RECORD_MAX);
	if (!pk_record_is_verdict(record))
		return;
	add_sandbox(summary, PK_ARCHIVE_JUDGED, json);
	add_key(summary, PK_ARCHIVE_VERDICT, pk_get_text(json, "id"), ID_SHORT);
	add_key(summary, PK_ARCHIVE_VERDICT, pk_get_text(json, "id"), ID_LONG);
	if (record->type == PK_RECORD_KILL && !pk_record_is_call_kill(record))
		add_sandbox(summary, PK_ARCHIVE_KILLED, json);
}

static int compare(const void *left, const void *right)
{
	return memcmp(left, right, KEY_SIZE);
}

static uint32_t checksum(const void *data, size_t len)
{
	return htole32((uint32_t)crc32_z(0, data, len));
}

static size_t page_size(const struct pk_archive_summary *summary, size_t page)
{
	return MIN(summary->key_count - page * PAGE_KEYS, PAGE_KEYS) * KEY_SIZE;
}

static void arrange_keys(struct pk_archive_summary *summary)
{
	uint32_t *keys = (void *)summary->keys.data;
	size_t count = summary->keys.len / KEY_SIZE;
	size_t kept = 0;

	if (count)
		qsort(keys, count, KEY_SIZE, compare);
	for (size_t i = 0; i < count; i++)
		if (!kept || keys[i] != keys[kept - 1])
			keys[kept++] = keys[i];
	summary->too_many_keys = kept > KEYS_MAX || summary->keys.failed;
	summary->key_count = summary->too_many_keys ? 0 : kept;

	for (size_t i = 0; i * PAGE_KEYS < summary->key_count; i++) {
		const uint32_t *start = keys + i * PAGE_KEYS;
		struct page page = {*start, checksum(start, page_size(summary, i))};

		pk_buf_append(&summary->pages, &page, sizeof(page));
	}
}

static void describe(struct pk_codec *codec, struct pk_archive_summary *summary, uint64_t *size)
{
	const void *pages = pk_buf_str(&summary->pages);
	size_t len = summary->pages.len;
	uint32_t other = PK_RECORD_OTHER;

	pk_codec_begin(codec);
	pk_codec_number(codec, size);
	pk_codec_number(codec, &summary->first);
	pk_codec_number(codec, &summary->last);
	pk_codec_number(codec, &summary->last_time);
	pk_codec_number(codec, &summary->broken);
	pk_codec_number(codec, &summary->earliest);
	pk_codec_number(codec, &summary->latest);
	pk_codec_number(codec, &other);
	pk_codec_number(codec, &summary->types);
	pk_codec_number(codec, &summary->gravest);
	pk_codec_number(codec, &summary->too_many_keys);
	pk_codec_number(codec, &summary->key_count);
	pk_codec_bytes(codec, &pages, &len);
	pk_codec_end(codec);
	if (!pk_codec_check(codec, other < 32 && summary->key_count <= KEYS_MAX &&
					   len == (summary->key_count + PAGE_KEYS - 1) / PAGE_KEYS *
							   sizeof(struct page)))
		return;

	pk_buf_append(&summary->pages, pages, len);
	/* A type that only one of its writer and its reader knows may be any. */
	if (other != PK_RECORD_OTHER && summary->types >> MIN(other, PK_RECORD_OTHER)) {
		summary->types = UINT32_MAX;
		summary->gravest = PK_SEVERITY_CRITICAL;
	}
}

static void put_length(struct pk_buf *out, size_t len)
{
	pk_buf_append(out, &(uint16_t){htole16((uint16_t)len)}, sizeof(uint16_t));
}

void pk_archive_summary_write(struct pk_archive_summary *summary, uint64_t size, struct pk_buf *out)
{
	__autobuf struct pk_buf body = {};
	struct ending ending;
	size_t subfield;

	arrange_keys(summary);
	describe(&(struct pk_codec){.out = &body}, summary, &size);
	ending = (struct ending){checksum(body.data, body.len), htole16((uint16_t)body.len), {}};
	memcpy(ending.tail, tail, sizeof(tail));
	subfield = summary->key_count * KEY_SIZE + body.len + offsetof(struct ending, tail);

	pk_buf_append(out, head, sizeof(head));
	put_length(out, subfield + 4);
	pk_buf_puts(out, "Pk");
	put_length(out, subfield);
	pk_buf_append(out, pk_buf_str(&summary->keys), summary->key_count * KEY_SIZE);
	pk_buf_append(out, pk_buf_str(&body), body.len);
	pk_buf_append(out, &ending, sizeof(ending));
	out->failed |= body.failed || summary->pages.failed;
}

int pk_archive_summary_read(int archive, uint64_t first, struct pk_archive_summary *summary)
{
	__cleanup(pk_archive_summary_release) struct pk_archive_summary found = {};
	__autofree char *body = NULL;
	struct pk_codec codec;
	struct ending ending;
	struct stat status;
	uint64_t size = 0;
	size_t len;
	off_t at;

	if (fstat(archive, &status) < 0)
		return -ENODATA;
	at = status.st_size - (off_t)sizeof(ending);
	if (pread(archive, &ending, sizeof(ending), at) != sizeof(ending) ||
	    memcmp(ending.tail, tail, sizeof(tail)) != 0)
		return -ENODATA;

	len = le16toh(ending.len);
	at -= (off_t)len;
	body = malloc(len + 1);
	if (!body || pread(archive, body, len, at) != (ssize_t)len ||
	    checksum(body, len) != ending.crc)
		return -ENODATA;
	codec = (struct pk_codec){.data = body, .len = len};
	describe(&codec, &found, &size);
	if (codec.failed || found.pages.failed || found.first != first ||
	    size + KEYS_START + found.key_count * KEY_SIZE != (uint64_t)at)
		return -ENODATA;

	found.archive = archive;
	found.keys_at = (off_t)(size + KEYS_START);
	found.broken |= found.last < first || found.last >= INT64_MAX;
	*summary = PK_TAKE(found, (struct pk_archive_summary){});
	return 0;
}

bool pk_archive_summary_may_have(const struct pk_archive_summary *summary, enum pk_archive_key key,
				 const char *text)
{
	const struct page *pages = (void *)summary->pages.data;
	size_t page = summary->pages.len / sizeof(*pages);
	uint32_t keys[PAGE_KEYS];
	size_t len = strlen(text);
	uint32_t value;

	if (key == PK_ARCHIVE_VERDICT)
		len = len >= ID_LONG ? ID_LONG : MIN(len, ID_SHORT);
	value = hash(summary, key, text, len);
	while (page && compare(&pages[page - 1].lowest, &value) > 0)
		page--;
	if (!page--)
		return summary->too_many_keys;

	len = page_size(summary, page);
	return pread(summary->archive, keys, len,
		     summary->keys_at + (off_t)(page * sizeof(keys))) != (ssize_t)len ||
	       checksum(keys, len) != pages[page].crc ||
	       bsearch(&value, keys, len / KEY_SIZE, KEY_SIZE, compare);
}
