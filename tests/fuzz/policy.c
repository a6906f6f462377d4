/* A policy that loads must load again from its merged text, in each phase, and must run. */
#include "fuzz.h"

#include "base/text.h"
#include "policy/lint.h"

static void on_verdict(void *engine, const struct pk_verdict *verdict)
{
	check_verdict(*(struct pk_engine **)engine, verdict);
}

/* What is allowed from outside must hold there. */
static void enter_phase(const struct pk_policy *policy, const char *phase)
{
	struct pk_policy_options options = {.allow = {(const char *[]){"fuzz.example"}, 1}};
	__cleanup(pk_policy_unrefp) struct pk_policy *allowing = NULL;
	__cleanup(pk_policy_unrefp) struct pk_policy *phased = NULL;
	struct pk_error error;

	REQUIRE(pk_policy_parse_with("fuzz", policy->json, strlen(policy->json), &options,
				     &allowing, &error) == 0,
		error.text);
	REQUIRE(pk_policy_in_phase(allowing, phase, &phased, &error) == 0, error.text);
	REQUIRE(pk_dests_cover_name(&phased->network.allow, "fuzz.example"), phased->json);
	pk_policy_lint(phased);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	__cleanup(pk_policy_unrefp) struct pk_policy *again = NULL;
	__cleanup(pk_engine_freep) struct pk_engine *engine = NULL;
	struct pk_error error;

	if (pk_policy_parse("fuzz", (const char *)data, size, &policy, &error) < 0)
		return 0;
	REQUIRE(pk_policy_parse("fuzz", policy->json, strlen(policy->json), &again, &error) == 0,
		error.text);
	REQUIRE(pk_streq(again->json, policy->json), again->json);
	if (policy->phases.count)
		enter_phase(policy, policy->phases.items[size % policy->phases.count]);
	pk_policy_lint(policy);
	pk_policy_list_unprevented(policy);

	if (pk_engine_new(policy, on_verdict, &engine, &engine) < 0)
		return 0;
	for (uint32_t i = 0; i < 2 * PK_EVENT_KINDS; i++)
		pk_engine_feed(engine, &(struct pk_event){.kind = i / 2,
							  .flags = i % 2 * PK_F_DENIED,
							  .count = 1 + i,
							  .pid = 1,
							  .call = i % 3 ? "c" : NULL,
							  .program = "curl"});
	return 0;
}
