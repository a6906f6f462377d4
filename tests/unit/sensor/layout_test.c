/* Layouts and conversions, on the hooks' own BTF and on copies of it that are altered. */
#include "engine/rig.h"

#include "loaded.h"
#include "sensor/convert.h"
#include "sensor/internal.h"
#include "sensor/layout.h"
#include "sensor/map_copy.h"
#include "sensor/types.h"

#define __btf __cleanup(btf__freep)
#define __conversion __cleanup(pk_conversion_release)

static struct btf *hooks_btf(void)
{
	struct picket *bpf = picket__open();
	const void *data;
	struct btf *btf;
	uint32_t size;

	assert_non_null(bpf);
	data = btf__raw_data(bpf_object__btf(bpf->obj), &size);
	btf = btf__new(data, size);
	picket__destroy(bpf);
	assert_non_null(btf);
	return btf;
}

static struct btf_member *field(struct btf *btf, const char *type, const char *name)
{
	const struct btf_type *whole = btf__type_by_id(btf, pk_layout_struct(btf, type));

	for (int i = 0; i < btf_vlen(whole); i++)
		if (!strcmp(btf__name_by_offset(btf, btf_members(whole)[i].name_off), name))
			return &btf_members(whole)[i];
	fail_msg("no field %s in %s", name, type);
	return NULL;
}

static void swap(struct btf *btf, const char *type, const char *one, const char *other)
{
	struct btf_member *a = field(btf, type, one), *b = field(btf, type, other);

	a->name_off = PK_TAKE(b->name_off, a->name_off);
}

static void rename_field(struct btf *btf, const char *type, const char *from, const char *to)
{
	int name = btf__add_str(btf, to);

	field(btf, type, from)->name_off = name;
}

static struct btf_enum *constants(struct btf *btf, const char *name)
{
	int id = btf__find_by_name_kind(btf, name, BTF_KIND_ENUM);

	assert_true(id > 0);
	return btf_enum(btf__type_by_id(btf, id));
}

static void swapping_two_fields_changes_that_map_alone(void **state __maybe_unused)
{
	static const char *const rows[][4] = {
		{"slots", "pk_slot", "lost", "denials"},
		{"slots", "pk_cause", "time", "life"},
		{"processes", "pk_wire_process", "ppid", "uid"},
		{"ledger", "ledger_entry", "shared", "in_memory"},
		{"queries", "pending_key", "id", "type"},
		{"ring", "pk_fact", "flags", "count"},
		{"ring", "pk_exec_record", "command", "script"},
		{"ring", "pk_query", "source", "dest"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		__btf struct btf *ours = hooks_btf(), *other = hooks_btf();

		swap(other, rows[i][1], rows[i][2], rows[i][3]);
		for (size_t j = 0; j < ARRAY_SIZE(rows); j++)
			assert_int_equal(pk_layout_of_map(ours, rows[j][0]) !=
						 pk_layout_of_map(other, rows[j][0]),
					 !strcmp(rows[i][0], rows[j][0]));
	}
}

static void a_type_an_offset_and_a_name_each_count(void **state __maybe_unused)
{
	__btf struct btf *ours = hooks_btf(), *sign = hooks_btf(), *moved = hooks_btf(),
			 *named = hooks_btf();
	uint64_t layout = pk_layout_of_map(ours, "slots");

	field(sign, "pk_slot", "lost")->type = field(sign, "pk_slot", "zombies")->type;
	field(moved, "pk_cause", "pid")->offset += 32;
	rename_field(named, "pk_slot", "lost", "dropped");
	assert_int_not_equal(pk_layout_of_map(sign, "slots"), layout);
	assert_int_not_equal(pk_layout_of_map(moved, "slots"), layout);
	assert_int_not_equal(pk_layout_of_map(named, "slots"), layout);
	assert_int_equal(pk_layout_of_map(ours, "no_such_map"), 0);
}

static void a_released_name_of_a_field_is_still_that_field(void **state __maybe_unused)
{
	__btf struct btf *ours = hooks_btf(), *released = hooks_btf();

	rename_field(released, "pk_wire_process", "migrated", "stray");
	assert_int_equal(pk_layout_of_map(ours, "processes"),
			 pk_layout_of_map(released, "processes"));
}

static void a_constant_may_not_change_but_a_count_may(void **state __maybe_unused)
{
	__btf struct btf *ours = hooks_btf(), *longer = hooks_btf(), *other = hooks_btf();

	constants(longer, "pk_event_kind")[PK_EVENT_KINDS].val++;
	constants(other, "pk_event_kind")[PK_EVENT_EXEC].val++;
	assert_int_not_equal(pk_layout_of_enums(ours), pk_layout_of_enums(longer));
	assert_int_not_equal(pk_layout_of_enums(ours), pk_layout_of_enums(other));
	assert_null(pk_layout_renumbered(ours, longer));
	assert_string_equal(pk_layout_renumbered(ours, other), "PK_EVENT_EXEC");
}

static struct pk_conversion planned(struct btf *from, const char *type, const char *arm)
{
	__btf struct btf *ours = hooks_btf();
	struct pk_conversion conversion = {};

	assert_int_equal(pk_conversion_plan(&conversion, from, pk_layout_struct(from, type), ours,
					    pk_layout_struct(ours, type), arm),
			 0);
	return conversion;
}

static void fields_follow_their_names(void **state __maybe_unused)
{
	struct pk_slot old = {.lost = 1, .denials = 2, .written = 3, .zombies = 4, .grants = -5},
		       new;
	__conversion struct pk_conversion conversion = {};
	__btf struct btf *other = hooks_btf();

	swap(other, "pk_slot", "lost", "denials");
	swap(other, "pk_slot", "zombies", "grants");
	swap(other, "pk_slot", "name", "idle");
	rename_field(other, "pk_slot", "written", "gone");
	old.accounts[PK_TOOLS_MAX].used[PK_RES_DISK] = -6;
	old.idle = 7;
	strcpy(old.cause.rule, "rule");
	conversion = planned(other, "pk_slot", "");
	memset(&new, 0xff, sizeof(new));
	pk_convert(&conversion, &old, &new);

	assert_true(new.lost == 2 && new.denials == 1 && new.written == 0);
	assert_true(new.zombies == -5 && new.grants == 4);
	assert_true(new.name[0] == 0 && new.idle == 0);
	assert_int_equal(new.accounts[PK_TOOLS_MAX].used[PK_RES_DISK], -6);
	assert_string_equal(new.cause.rule, "rule");
	assert_int_equal(pk_conversion_source(&conversion, offsetof(struct pk_slot, lost)),
			 offsetof(struct pk_slot, denials));
}

static void bit_fields_move_and_a_cut_text_ends(void **state __maybe_unused)
{
	__conversion struct pk_conversion bits = {}, text = {};
	struct pk_call_guard guard = {.at = 9, .indirect = 1}, new_guard;
	struct pk_exec_record old = {}, new;
	__btf struct btf *other = hooks_btf();

	swap(other, "pk_call_guard", "indirect", "pidfd");
	bits = planned(other, "pk_call_guard", "");
	pk_convert(&bits, &guard, &new_guard);
	assert_true(new_guard.at == 9 && !new_guard.indirect && new_guard.pidfd);

	swap(other, "pk_exec_record", "command", "text");
	text = planned(other, "pk_exec_record", "exec");
	memset(old.text, 'x', 1000);
	pk_convert(&text, &old, &new);
	assert_int_equal(strnlen(new.command, sizeof(new.command)), sizeof(new.command) - 1);
}

static void only_the_chosen_part_of_a_union_is_converted(void **state __maybe_unused)
{
	__conversion struct pk_conversion conversion = {};
	struct pk_fact old = {.pid = 7, .limit = {1, 2, 3, 4}}, new;
	__btf struct btf *ours = hooks_btf();

	conversion = planned(ours, "pk_fact", "exit");
	pk_convert(&conversion, &old, &new);
	assert_true(new.pid == 7 && new.exit.status == 1 && !new.limit.tools && !new.limit.used);
}

static void a_merge_keeps_what_the_new_hooks_wrote(void **state __maybe_unused)
{
	struct pk_slot before = {.idle = 1, .emptied = 1, .execs = 1}, after = before,
		       live = before;
	__conversion struct pk_conversion conversion = {};
	__btf struct btf *ours = hooks_btf();

	conversion = planned(ours, "pk_slot", "");
	after.idle = after.emptied = after.contained = 2;
	live.emptied = live.execs = 3;
	strcpy(after.name, "old");
	strcpy(after.cause.rule, "old");
	strcpy(live.cause.rule, "new");
	pk_conversion_merge(&conversion, &live, &before, &after);
	assert_true(live.idle == 2 && live.contained == 2 && live.emptied == 3 && live.execs == 3);
	assert_string_equal(live.name, "old");
	assert_string_equal(live.cause.rule, "new");
}

/* From a map like this one, but with two fields swapped. */
static void open_copy(struct pk_map_copy *copy, const struct bpf_map *to, const char *type,
		      const char *one, const char *other)
{
	__btf struct btf *ours = hooks_btf(), *old = hooks_btf();
	int from = bpf_map_create(bpf_map__type(to), NULL, bpf_map__key_size(to),
				  bpf_map__value_size(to), 16, NULL);

	swap(old, type, one, other);
	assert_int_equal(pk_map_copy_open(copy, old, from, ours, to), 0);
}

static void put(int map, uint32_t pid, struct pk_wire_process process)
{
	assert_int_equal(bpf_map_update_elem(map, &pid, &process, BPF_ANY), 0);
}

static void a_copy_follows_the_old_map_and_spares_the_new(void **state)
{
	enum {
		CHANGED = 1,
		GONE_FROM_OLD,
		GONE_FROM_NEW,
		LATE
	};
	struct pk_sensor *sensor = loaded_sensor(state);
	int map = sensor->maps.processes;
	struct pk_wire_process found;
	struct pk_map_copy copy;

	open_copy(&copy, sensor->bpf->maps.processes, "pk_wire_process", "ppid", "uid");
	for (uint32_t pid = CHANGED; pid < LATE; pid++)
		put(copy.from, pid, (struct pk_wire_process){.ppid = 7, .threads = 1});
	assert_int_equal(pk_map_copy_pass(&copy, false), 0);

	put(copy.from, CHANGED, (struct pk_wire_process){.ppid = 7, .threads = 2});
	put(map, CHANGED, (struct pk_wire_process){.uid = 7, .threads = 1, .tools = 4});
	put(copy.from, LATE, (struct pk_wire_process){.ppid = 8});
	assert_int_equal(bpf_map_delete_elem(copy.from, &(uint32_t){GONE_FROM_OLD}), 0);
	assert_int_equal(bpf_map_delete_elem(map, &(uint32_t){GONE_FROM_NEW}), 0);
	assert_int_equal(pk_map_copy_pass(&copy, true), 0);
	pk_map_copy_close(&copy);

	assert_int_equal(bpf_map_lookup_elem(map, &(uint32_t){GONE_FROM_OLD}, &found), -ENOENT);
	assert_int_equal(bpf_map_lookup_elem(map, &(uint32_t){GONE_FROM_NEW}, &found), -ENOENT);
	assert_int_equal(bpf_map_lookup_elem(map, &(uint32_t){CHANGED}, &found), 0);
	assert_true(found.uid == 7 && found.threads == 2 && found.tools == 4);
	assert_int_equal(bpf_map_lookup_elem(map, &(uint32_t){LATE}, &found), 0);
	assert_true(found.uid == 8 && found.ppid == 0);
}

static void a_queue_moves_at_the_last_pass(void **state)
{
	struct pk_file_id file = {.inode = 1, .device = 2, .generation = 3};
	struct pk_sensor *sensor = loaded_sensor(state);
	int map = sensor->maps.open_files;
	struct pk_map_copy copy;

	open_copy(&copy, sensor->bpf->maps.open_files, "pk_file_id", "device", "generation");
	assert_int_equal(bpf_map_update_elem(copy.from, NULL, &file, BPF_ANY), 0);
	assert_int_equal(pk_map_copy_pass(&copy, false), 0);
	assert_int_equal(bpf_map_lookup_elem(map, NULL, &file), -ENOENT);
	assert_int_equal(pk_map_copy_pass(&copy, true), 0);
	pk_map_copy_close(&copy);
	assert_int_equal(bpf_map_lookup_elem(map, NULL, &file), 0);
	assert_true(file.inode == 1 && file.device == 3 && file.generation == 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(swapping_two_fields_changes_that_map_alone),
		cmocka_unit_test(a_type_an_offset_and_a_name_each_count),
		cmocka_unit_test(a_released_name_of_a_field_is_still_that_field),
		cmocka_unit_test(a_constant_may_not_change_but_a_count_may),
		cmocka_unit_test(fields_follow_their_names),
		cmocka_unit_test(bit_fields_move_and_a_cut_text_ends),
		cmocka_unit_test(only_the_chosen_part_of_a_union_is_converted),
		cmocka_unit_test(a_merge_keeps_what_the_new_hooks_wrote),
		cmocka_unit_test(a_copy_follows_the_old_map_and_spares_the_new),
		cmocka_unit_test(a_queue_moves_at_the_last_pass),
	};

	return cmocka_run_group_tests(tests, open_sensor, close_sensor);
}
