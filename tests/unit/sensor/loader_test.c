#include "engine/rig.h"

#include "sensor/loader.h"

/* A fall-back to the base tier or to the wide hook loads everything again. */
static void one_loader_can_follow_another(void **state __maybe_unused)
{
	for (int i = 0; i < 3; i++) {
		__cleanup(pk_loader_freep) struct pk_loader *loader = NULL;

		assert_int_equal(pk_loader_new(&loader), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_loader_can_follow_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
