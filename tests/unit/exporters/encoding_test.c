#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/json.h"
#include "base/text.h"
#include "exporters/lib/proto.h"
#include "exporters/lib/truncate.h"

static void nested_lengths_are_right_at_each_width(void **state __maybe_unused)
{
	static const size_t sizes[] = {0, 122, 123, 124, 125, 126, 127, 128, 16380, 16384, 3000000};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		__autofree char *text = calloc(sizes[i] + 1, 1);
		__autobuf struct pk_buf out = {};
		struct pk_proto proto = {.out = &out};
		struct pk_proto_field outer;
		struct pk_proto_field inner;

		memset(text, 'x', sizes[i]);
		pk_proto_begin(&proto, 3, "outer");
		pk_proto_string(&proto, 20, "text", text);
		pk_proto_end(&proto);
		pk_proto_int64(&proto, 4, "after", -1);

		assert_true(pk_proto_find(out.data, out.len, 3, &outer));
		assert_true(pk_proto_find(outer.data, outer.len, 20, &inner));
		assert_int_equal(inner.len, sizes[i]);
		assert_true(pk_proto_find(out.data, out.len, 4, &inner));
		assert_int_equal(inner.number, UINT64_MAX);
	}
}

static void an_answer_of_noise_is_never_overrun(void **state __maybe_unused)
{
	unsigned int seed = 1;

	for (int round = 0; round < 20000; round++) {
		size_t len = 1 + rand_r(&seed) % 16;
		__autofree char *noise = malloc(len);
		struct pk_proto_field field;

		for (size_t i = 0; i < len; i++)
			noise[i] = (char)(rand_r(&seed) % 3 ? rand_r(&seed) % 16 : rand_r(&seed));
		if (pk_proto_find(noise, len, 1, &field))
			assert_true(field.data + field.len <= noise + len);
	}
}

static void write_noise(struct pk_buf *out, const char *key, unsigned int *seed, int depth)
{
	int kind = depth ? rand_r(seed) % 3 : 0;
	__autobuf struct pk_buf text = {};

	if (!kind) {
		for (int i = rand_r(seed) % 200; i > 0; i--)
			pk_buf_puts(&text, (const char *[]){"a", "\"", "é", "😀", "\n"}[i % 5]);
		pk_json_string(out, key, pk_buf_str(&text));
		return;
	}
	pk_json_raw(out, key, kind == 1 ? "[" : "{");
	for (int i = rand_r(seed) % 5; i > 0; i--)
		write_noise(out, kind == 1 ? NULL : &"abcde"[i], seed, depth - 1);
	pk_buf_putc(out, kind == 1 ? ']' : '}');
}

static void a_shrunken_record_fits_and_is_still_the_record(void **state __maybe_unused)
{
	unsigned int seed = 2;

	for (int round = 0; round < 200; round++) {
		__cleanup(pk_record_release) struct pk_record record = {};
		__cleanup(pk_record_release) struct pk_record small = {};
		size_t max = 256 + rand_r(&seed) % 3000;
		__autobuf struct pk_buf members = {};
		__autobuf struct pk_buf line = {};
		__autobuf struct pk_buf out = {};

		pk_json_string(&members, "rule", "canary");
		write_noise(&members, "process", &seed, 3);
		write_noise(&members, "evidence", &seed, 3);
		pk_record_write(&line, 9, 0, "kill", members.data);
		assert_int_equal(pk_record_parse(line.data, line.len - 1, &record), 0);

		pk_truncate_record(&record, max, &out);
		assert_true(out.len <= max);
		assert_int_equal(pk_record_parse(out.data, out.len, &small), 0);
		assert_string_equal(pk_get_text(small.json, "rule"), "canary");
		assert_true(pk_get(small.json, "truncated") ||
			    cJSON_Compare(record.json, small.json, true));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nested_lengths_are_right_at_each_width),
		cmocka_unit_test(an_answer_of_noise_is_never_overrun),
		cmocka_unit_test(a_shrunken_record_fits_and_is_still_the_record),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
