#include "engine/rig.h"

#include "base/syscalls.h"

static bool has(const char *name, enum pk_abi abi, uint16_t number)
{
	for (const struct pk_syscall *call = NULL; (call = pk_syscall_next(name, call));)
		if (call->abi == abi && call->number == number)
			return true;
	return false;
}

static void a_name_has_its_number_in_each_abi(void **state __maybe_unused)
{
	assert_true(has("execve", PK_ABI_64, 59) && has("execve", PK_ABI_32, 11));
	assert_true(has("execve", PK_ABI_64, 520));
	assert_true(has("pwritev2", PK_ABI_64, 547));
	assert_true(has("open_tree_attr", PK_ABI_64, 467) && has("open_tree_attr", PK_ABI_32, 467));
	assert_false(has("execve", PK_ABI_32, 59));
	assert_null(pk_syscall_next("exec", NULL));
}

/* Asked by name, libseccomp gives these a number of its own, as calls of socketcall() and ipc(). */
static void the_32_bit_calls_with_two_ways_in_have_the_kernels_numbers(void **state __maybe_unused)
{
	assert_true(has("connect", PK_ABI_32, 362) && has("shmget", PK_ABI_32, 395));
	assert_string_equal(pk_syscall_name(PK_ABI_32, 102), "socketcall");
	assert_null(pk_syscall_name(PK_ABI_64, 400));
}

static void calls_newer_than_libseccomp_have_names(void **state __maybe_unused)
{
	for (enum pk_abi abi = PK_ABI_64; abi <= PK_ABI_32; abi++) {
		assert_true(has("cachestat", abi, 451) && has("statmount", abi, 457));
		assert_true(has("mseal", abi, 462) && has("setxattrat", abi, 463));
		assert_true(has("file_setattr", abi, 469) && has("fchroot", abi, 472));
		assert_true(has("syscall_473", abi, 473) && has("syscall_511", abi, 511));
	}
	assert_true(has("uretprobe", PK_ABI_64, 335));
	assert_null(pk_syscall_next("syscall_472", NULL));
}

static void a_call_of_the_other_architecture_has_a_name_but_no_number(void **state __maybe_unused)
{
	size_t found = 0;

	for (const struct pk_syscall *call = NULL; (call = pk_syscall_anywhere_after(call));)
		found += !strcmp(call->name, "arm_fadvise64_64");
	assert_int_equal(found, 1);
	assert_null(pk_syscall_next("arm_fadvise64_64", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_has_its_number_in_each_abi),
		cmocka_unit_test(the_32_bit_calls_with_two_ways_in_have_the_kernels_numbers),
		cmocka_unit_test(calls_newer_than_libseccomp_have_names),
		cmocka_unit_test(a_call_of_the_other_architecture_has_a_name_but_no_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
