#include "engine/rig.h"

#include "base/hash.h"

/* The values are CPython's, whose hash of bytes is SipHash-1-3, with PYTHONHASHSEED=0. */
static void it_is_siphash_1_3(void **state __maybe_unused)
{
	const uint64_t key[2] = {0, 0};

	assert_int_equal(pk_hash_keyed(key, "abc", 3), 0xc03bc3a0042630f2);
	assert_int_equal(pk_hash_keyed(key, "12345678", 8), 0x3489982430560a87);
	assert_int_equal(pk_hash_keyed(key, "picket watches sandboxes!", 25), 0x5958a4402e806d77);
	assert_int_not_equal(pk_hash("abc", 3), pk_hash_keyed(key, "abc", 3));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_is_siphash_1_3),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
