/* The lists of programs, as tries of names and paths. */
#include "sensor/lpm.h"

struct entry {
	struct pk_text_key key;
	struct pk_program program;
	uint32_t tripwires;
	const struct entry *wider; /* the nearest that covers it */
};

static void add_pattern(struct pk_buf *entries, uint32_t number, const char *pattern,
			struct entry entry)
{
	size_t len = strlen(pattern);

	entry.key =
		pk_text_key(number, pattern, len && pattern[len - 1] == '*' ? len - 1 : len + 1);
	pk_buf_append(entries, &entry, sizeof(entry));
}

static void add_built_in(struct pk_buf *entries, const char *const *patterns,
			 struct pk_program program)
{
	for (; *patterns; patterns++)
		add_pattern(entries, PK_POLICY_BUILT_IN, *patterns,
			    (struct entry){.program = program});
}

/* `enters` and `allows` are the scopes that the list does that for. */
static void add_keys(struct pk_buf *entries, uint32_t number, const struct pk_program_keys *keys,
		     uint32_t enters, uint32_t allows)
{
	for (const struct pk_listed_key *key = keys->items; key < keys->items + keys->count; key++)
		add_pattern(
			entries, number, key->text,
			(struct entry){
				.program = {
					.enters = key->uses & PK_KEY_ENTERS ? enters : 0,
					.allowed = key->uses & PK_KEY_FILE ? allows : 0,
					.allowed_if_old = key->uses & PK_KEY_OLD_FILE ? allows : 0,
					.allowed_as_script = key->uses & PK_KEY_SCRIPT ? allows : 0,
					.may_be_script =
						key->uses & PK_KEY_MAY_BE_SCRIPT ? allows : 0,
				}});
}

static uint64_t mask_of(const char *letters)
{
	uint64_t mask = 0;

	for (; *letters; letters++)
		mask |= UINT64_C(1) << (*letters - 'A');
	return mask;
}

static int install_sum(struct pk_sensor *sensor, const struct entry *sum)
{
	/* The tripwires' keys are shorter, but begin alike. */
	if (sum->tripwires &&
	    sum->key.bits <= (sizeof(struct pk_program_key) - sizeof(sum->key.bits)) * 8 &&
	    bpf_map_update_elem(sensor->maps.trip_programs, &sum->key, &sum->tripwires, BPF_ANY) <
		    0)
		return -errno;
	return bpf_map_update_elem(sensor->maps.programs, &sum->key, &sum->program, BPF_ANY);
}

/* Each key comes directly before those that it covers. */
static int by_key(const void *left, const void *right)
{
	const struct pk_text_key *a = left, *b = right;

	return memcmp(a->text, b->text, MIN(a->bits, b->bits) / 8 - sizeof(a->policy))
		       ?: (int)a->bits - (int)b->bits;
}

static int install(struct pk_sensor *sensor, const struct pk_buf *list)
{
	struct entry *entries = (struct entry *)list->data;
	size_t count = list->len / sizeof(*entries);
	int r = list->failed ? -ENOMEM : 0;

	if (count)
		qsort(entries, count, sizeof(*entries), by_key);
	for (size_t i = 0; r == 0 && i < count; i++) {
		const struct entry *wider = i ? &entries[i - 1] : NULL;
		struct entry *sum = &entries[i];

		while (wider && !pk_text_key_covers(&wider->key, &sum->key))
			wider = wider->wider;
		if (wider) {
			sum->program.enters |= wider->program.enters;
			sum->program.allowed |= wider->program.allowed;
			sum->program.allowed_if_old |= wider->program.allowed_if_old;
			sum->program.allowed_as_script |= wider->program.allowed_as_script;
			sum->program.may_be_script |= wider->program.may_be_script;
			sum->tripwires |= wider->tripwires;
		}
		sum->wider = wider;
		if (i + 1 == count || by_key(sum, sum + 1) != 0)
			r = install_sum(sensor, sum);
	}
	return r;
}

int pk_lpm_install_built_in(struct pk_sensor *sensor)
{
	__autobuf struct pk_buf entries = {};

	add_built_in(&entries, pk_multi_call_binaries, (struct pk_program){.multi_call = true});
	add_built_in(&entries, pk_launchers, (struct pk_program){.runs_scripts = true});
	for (const struct pk_interpreter *known = pk_interpreters; known->valued; known++)
		add_built_in(&entries, known->names,
			     (struct pk_program){.interpreter = true,
						 .runs_scripts = true,
						 .options = {mask_of(known->valued),
							     mask_of(known->inlined),
							     mask_of(known->module)}});
	return install(sensor, &entries);
}

int pk_lpm_install_programs(struct pk_sensor *sensor, uint32_t number,
			    const struct pk_policy *policy)
{
	__autobuf struct pk_buf entries = {};

	add_keys(&entries, number, &policy->exec_keys, 0, PK_SCOPE_SANDBOX);
	for (size_t i = 0; i < policy->tool_count; i++) {
		add_keys(&entries, number, &policy->tools[i].entry_keys, 1U << i, 0);
		add_keys(&entries, number, &policy->tools[i].exec_keys, 0, 1U << i);
	}
	for (size_t i = 0; i < policy->tripwire_count; i++)
		for (size_t j = 0; j < policy->tripwires[i].programs.count; j++)
			add_pattern(&entries, number, policy->tripwires[i].programs.items[j],
				    (struct entry){.tripwires = 1U << i});
	return install(sensor, &entries);
}
