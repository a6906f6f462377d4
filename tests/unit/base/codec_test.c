#include "engine/rig.h"

#include "base/codec.h"

struct job {
	int32_t offset;
	uint8_t small;
	char tag[4];
	char *name;
	/* The later release's. */
	uint16_t ports[2];
	double share;
	/* After the list. */
	bool last;
};

static void code_job(struct pk_codec *codec, struct job *job, bool later)
{
	pk_codec_begin(codec);
	pk_codec_begin(codec);
	pk_codec_number(codec, &job->offset);
	pk_codec_number(codec, &job->small);
	pk_codec_chars(codec, job->tag, sizeof(job->tag));
	pk_codec_string(codec, &job->name);
	if (later) {
		pk_codec_array(codec, job->ports);
		pk_codec_double(codec, &job->share);
	}
	pk_codec_end(codec);
	pk_codec_number(codec, &job->last);
	pk_codec_end(codec);
}

static void each_release_reads_what_the_other_wrote(void **state __maybe_unused)
{
	for (int i = 0; i < 4; i++) {
		struct job written = {-7, 255, "abc", "\xff\n", {1, 65535}, 0.1, true};
		struct job read = {.ports = {9, 9}, .share = 9};
		__autobuf struct pk_buf data = {};
		struct pk_codec codec = {.out = &data};

		code_job(&codec, &written, i & 1);
		codec = (struct pk_codec){.data = data.data, .len = data.len};
		code_job(&codec, &read, i & 2);
		assert_false(codec.failed || codec.len);
		assert_true(read.offset == -7 && read.small == 255 && read.last);
		assert_string_equal(read.tag, "abc");
		assert_string_equal(read.name, "\xff\n");
		assert_int_equal(read.ports[1], i == 3 ? 65535 : 9);
		assert_true(read.share == (i == 3 ? 0.1 : 9));
		free(read.name);
	}
}

static void a_value_that_does_not_fit_is_refused(void **state __maybe_unused)
{
#define CASE(values, fails)                                             \
	{                                                               \
		"\x9f\x9f" values "\xff\xff", sizeof(values) + 3, fails \
	}
	static const struct {
		const char *data;
		size_t len;
		bool fails;
	} cases[] = {
		CASE("\x01\x18\xff\x44xyz\0\x40", false),
		CASE("\x01\x19\x01\x00", true),				    /* 256 in a byte */
		CASE("\x01\x01\x45wxyz\0", true),			    /* too long */
		CASE("\x01\x01\x42xy", true),				    /* no NUL */
		CASE("\x01\x01\x40", true),				    /* NULL in an array */
		CASE("\x01\x01\x01", true),				    /* not text */
		CASE("\x01\x01\x5b\xff\xff\xff\xff\xff\xff\xff\xff", true), /* past the end */
		CASE("\x01\x01\x41\0\x40\x81\x01", true),		    /* cannot be skipped */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pk_codec codec = {.data = cases[i].data, .len = cases[i].len};
		struct job job = {};

		code_job(&codec, &job, false);
		assert_int_equal(codec.failed, cases[i].fails);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_release_reads_what_the_other_wrote),
		cmocka_unit_test(a_value_that_does_not_fit_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
