/* Any bytes as a journal's files: through the reader, and on to all that shows or sends records. */
#include "fuzz.h"

#include "base/fs.h"
#include "base/text.h"
#include "exporters/lib/truncate.h"
#include "journal/format.h"
#include "journal/reader.h"
#include "tools/explain/explanation.h"

/* The input is cut in two at its first form feed. zlib reads a plain file as it is. */
static const char *const names[] = {"00000000000000000001.jsonl.gz", "00000000000000000005.jsonl"};

static void write_file(int dir, const char *name, const void *data, size_t len)
{
	__autoclose int fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	REQUIRE(pk_fs_write_all(fd, data, len) == 0, name);
}

static void read_all(int dir)
{
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	const struct pk_record *record;
	uint64_t seq = 0;

	REQUIRE(pk_reader_new(dir, NULL, &reader) == 0, "no reader");
	while (pk_reader_next(reader, &record) > 0) {
		__autobuf struct pk_buf text = {};

		REQUIRE(record->synthetic ? record->seq > seq : record->seq == seq + 1,
			"seq jumps");
		seq = record->seq;
		pk_truncate_record(record, 256, &text);
		REQUIRE(text.len <= 256, pk_buf_str(&text));
		pk_format_record(&text, record);
		require_inert(&text);
	}
}

static void explain(int dir)
{
	__cleanup(pk_explanation_release) struct pk_explanation explanation = {};
	__autobuf struct pk_buf text = {};
	struct pk_error error;

	if (pk_explain_find(dir, "job", NULL, &explanation, &error) < 0)
		return;
	pk_explain_write_text(&explanation, &text);
	pk_explain_write_json(&explanation, &text);
	require_inert(&text);
	pk_buf_reset(&text);
	pk_explain_write_page(&explanation, &text);
	require_inert(&text);
	REQUIRE(!strstr(text.data, "<img"), pk_buf_str(&text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *cut = memchr(data, '\f', size);
	size_t first = cut ? (size_t)(cut - data) : size;
	char path[] = "/dev/shm/picket-fuzz-XXXXXX";
	__autoclose int dir = open(mkdtemp(path) ?: "", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	write_file(dir, names[0], data, first);
	if (cut)
		write_file(dir, names[1], cut + 1, size - first - 1);
	read_all(dir);
	explain(dir);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		unlinkat(dir, names[i], 0);
	rmdir(path);
	return 0;
}
