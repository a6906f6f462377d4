/* The lists of programs, as tries of names and paths. */
#include "sensor/lpm.h"

/* Its applet, and not the file, is the program. */
static const char *multi_call[] = {"busybox*", "toybox*", "coreutils"};

/* Its first operand is a script. To find that, we must know its options; see struct pk_options. */
static const struct interpreter {
	const char *names[8];
	const char *valued, *inlined, *module;
} interpreters[] = {
	{{"python*", "pypy*"}, "WX", "c", "m"},
	{{"sh", "bash", "dash", "ash", "ksh", "zsh"}, "oO", "c", ""},
	{{"node", "nodejs"}, "rC", "ep", ""},
	{{"perl*"}, "IMm", "eE", ""},
	{{"ruby*"}, "ICEr", "e", ""},
	{{"php*"}, "cdz", "r", ""},
	{{"lua*"}, "le", "", ""},
};

struct entry {
	struct pk_text_key key;
	struct pk_program program;
	uint32_t tripwires;
	const struct entry *wider; /* the nearest that covers it */
};

static void add_list(struct pk_buf *entries, uint32_t number, struct pk_strings patterns,
		     struct entry entry)
{
	for (size_t i = 0; i < patterns.count; i++) {
		const char *pattern = patterns.items[i];
		size_t len = strlen(pattern);

		entry.key = pk_text_key(number, pattern,
					len && pattern[len - 1] == '*' ? len - 1 : len + 1);
		pk_buf_append(entries, &entry, sizeof(entry));
	}
}

static uint64_t mask_of(const char *letters)
{
	uint64_t mask = 0;

	for (; *letters; letters++)
		mask |= UINT64_C(1) << (*letters - 'A');
	return mask;
}

static void add_interpreter(struct pk_buf *entries, struct interpreter known)
{
	struct pk_options options = {mask_of(known.valued), mask_of(known.inlined),
				     mask_of(known.module)};
	struct pk_strings names = {known.names, 0};

	while (known.names[names.count])
		names.count++;
	add_list(entries, PK_POLICY_BUILT_IN, names,
		 (struct entry){.program = {.interpreter = true, .options = options}});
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

	add_list(&entries, PK_POLICY_BUILT_IN,
		 (struct pk_strings){multi_call, ARRAY_SIZE(multi_call)},
		 (struct entry){.program.multi_call = true});
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++)
		add_interpreter(&entries, interpreters[i]);
	return install(sensor, &entries);
}

int pk_lpm_install_programs(struct pk_sensor *sensor, uint32_t number,
			    const struct pk_policy *policy)
{
	__autobuf struct pk_buf entries = {};

	add_list(&entries, number, policy->exec,
		 (struct entry){.program.allowed = PK_SCOPE_SANDBOX});
	for (size_t i = 0; i < policy->tool_count; i++) {
		add_list(&entries, number, policy->tools[i].entry,
			 (struct entry){.program.enters = 1U << i});
		add_list(&entries, number, policy->tools[i].exec,
			 (struct entry){.program.allowed = 1U << i});
	}
	for (size_t i = 0; i < policy->tripwire_count; i++)
		add_list(&entries, number, policy->tripwires[i].programs,
			 (struct entry){.tripwires = 1U << i});
	return install(sensor, &entries);
}
