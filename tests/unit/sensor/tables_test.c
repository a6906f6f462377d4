/* On the real kernel. The hooks are loaded but never put in force, and no cgroup is touched. */
#include "engine/rig.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "loaded.h"
#include "sensor/internal.h"
#include "sensor/paths.h"
#include "sensor/tables.h"

#define __tables __cleanup(pk_tables_unrefp)
#define THREADS 4

static const struct pk_resolv resolv = {.server_count = 1};

static struct pk_sensor *sensor_of(void **state)
{
	pk_tables_sweep(loaded_sensor(state));
	return *state;
}

static size_t entries_in(int map)
{
	char key[sizeof(struct pk_text_key)];
	size_t count = 0;

	for (void *previous = NULL; bpf_map_get_next_key(map, previous, key) == 0; previous = key)
		count++;
	return count;
}

/* In all the tries, and with each call that the hooks take for named. */
static size_t entries(const struct pk_sensor *sensor)
{
	size_t count = 0;
	struct bpf_map *map;

	bpf_object__for_each_map(map, sensor->bpf->obj)
		if (bpf_map__type(map) == BPF_MAP_TYPE_LPM_TRIE)
			count += entries_in(bpf_map__fd(map));
	for (size_t i = 0; i < 2 * PK_SYSCALLS; i++)
		count += !!(sensor->shared->calls[i / 2].guard[i % 2] & PK_GUARD_NAMED);
	return count;
}

/* With something for every table. */
static struct pk_policy *nth_policy(unsigned int n)
{
	__autobuf struct pk_buf members = {};

	pk_buf_printf(&members,
		      "'network':{'allow':['[::]:%u','a.test']},'exec':{'allow':['x*','xy']},"
		      "'files':{'read':{'deny':'/dev/null'}},'rules':[{'id':'r','on':'syscall',"
		      "'action':'kill','where':{'syscall':['read','sync'],'program':'x'}}]",
		      n + 1);
	return make_policy(members.data);
}

static struct pk_tables *nth_tables(struct pk_sensor *sensor, unsigned int n)
{
	__policy struct pk_policy *policy = nth_policy(n);
	struct pk_tables *tables = NULL;

	assert_int_equal(pk_tables_get(sensor, policy, &resolv, &tables), 0);
	return tables;
}

static void tables_last_while_they_are_held_or_named(void **state)
{
	struct pk_sensor *sensor = sensor_of(state);
	size_t none = entries(sensor), one, two;
	struct pk_tables *before = nth_tables(sensor, 0), *middle, *after;

	one = entries(sensor);
	middle = nth_tables(sensor, 1);
	two = entries(sensor);
	after = nth_tables(sensor, 2);
	assert_true(none < one && one < two);
	assert_int_not_equal(pk_tables_digest(before), pk_tables_digest(after));
	assert_ptr_equal(nth_tables(sensor, 0), before);
	pk_tables_unref(before);

	pk_tables_unref(middle);
	pk_tables_sweep(sensor);
	assert_int_equal(entries(sensor), two);

	sensor->shared->slots_used = 1;
	pk_sensor_slot(sensor, 0)->policy = pk_tables_number(after);
	pk_tables_unref(before);
	pk_tables_unref(after);
	pk_tables_sweep(sensor);
	assert_int_equal(entries(sensor), one);

	pk_sensor_slot(sensor, 0)->policy = 0;
	pk_tables_sweep(sensor);
	assert_int_equal(entries(sensor), none);
}

/* The last steps of an install need descriptors. */
static void a_failed_install_leaves_nothing(void **state)
{
	struct pk_sensor *sensor = sensor_of(state);
	__policy struct pk_policy *policy = nth_policy(0);
	__tables struct pk_tables *tables = NULL;
	size_t none = entries(sensor);
	struct rlimit limit;
	int r;

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
	r = pk_tables_get(sensor, policy, &resolv, &tables);
	setrlimit(RLIMIT_NOFILE, &limit);
	assert_int_equal(r, -EMFILE);
	assert_int_equal(entries(sensor), none);
	assert_int_equal(pk_tables_get(sensor, policy, &resolv, &tables), 0);
}

struct worker {
	struct pk_sensor *sensor;
	struct pk_policy **policies;
	struct pk_tables *kept[PK_POLICY_PAGE + 44];
	pthread_t thread;
	int error;
};

/* Keeps most of the policies, and takes and drops the last three over and over. */
static void *work(void *context)
{
	struct worker *worker = context;

	for (size_t i = 0; !worker->error && i < ARRAY_SIZE(worker->kept); i++) {
		struct pk_tables *passing = NULL;

		worker->error =
			pk_tables_get(worker->sensor, worker->policies[i], &resolv,
				      &worker->kept[i])
				?: pk_tables_get(worker->sensor,
						 worker->policies[ARRAY_SIZE(worker->kept) + i % 3],
						 &resolv, &passing);
		pk_tables_unref(passing);
		if (i % 32 == 0)
			pk_tables_sweep(worker->sensor);
	}
	return NULL;
}

static void workers_that_ask_at_once_share_and_leave_each_other_whole(void **state)
{
	struct pk_sensor *sensor = sensor_of(state);
	struct worker workers[THREADS] = {};
	struct pk_policy *policies[ARRAY_SIZE(workers->kept) + 3];
	size_t none = entries(sensor), count = ARRAY_SIZE(workers->kept), one, each;
	struct pk_tables *first = nth_tables(sensor, 0), *second;

	one = entries(sensor);
	second = nth_tables(sensor, 1);
	each = entries(sensor) - one;
	pk_tables_unref(first);
	pk_tables_unref(second);

	for (unsigned int i = 0; i < ARRAY_SIZE(policies); i++)
		policies[i] = nth_policy(i);
	for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
		*worker = (struct worker){.sensor = sensor, .policies = policies};
		assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	pk_tables_sweep(sensor);
	assert_int_equal(entries(sensor), one + (count - 1) * each);

	for (size_t i = 0; i < THREADS; i++) {
		assert_int_equal(workers[i].error, 0);
		assert_memory_equal(workers[i].kept, workers->kept, sizeof(workers->kept));
		for (size_t j = 0; j < count; j++)
			pk_tables_unref(workers[i].kept[j]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
		pk_policy_unref(policies[i]);
	pk_tables_sweep(sensor);
	assert_int_equal(entries(sensor), none);
}

static void a_users_tables_are_its_own_and_mark_what_it_can_see(void **state)
{
	struct pk_credentials user = {.uid = 61000, .gid = 61000};
	struct pk_sensor *sensor = sensor_of(state);
	__policy struct pk_policy *written = nth_policy(0);
	__policy struct pk_policy *policy = NULL;
	__tables struct pk_tables *roots = nth_tables(sensor, 0);
	__tables struct pk_tables *users = NULL;
	size_t marks = entries_in(sensor->maps.file_marks);
	struct pk_error error;

	assert_int_equal(pk_policy_parse_with("p", written->json, strlen(written->json),
					      &(struct pk_policy_options){.reader = &user}, &policy,
					      &error),
			 0);
	assert_int_equal(pk_tables_get(sensor, policy, &resolv, &users), 0);
	assert_ptr_not_equal(users, roots);
	assert_int_not_equal(pk_tables_digest(users), pk_tables_digest(roots));
	assert_true(marks > 0);
	assert_int_equal(entries_in(sensor->maps.file_marks), 2 * marks);
}

static void a_set_of_marks_lasts_until_its_slot_has_a_later_one(void **state)
{
	struct pk_sensor *sensor = sensor_of(state);
	__policy struct pk_policy *policy = nth_policy(0);
	__autoclose int root = open("/", O_PATH | O_CLOEXEC);
	__autobuf struct pk_buf identities = {};
	struct pk_slot *slot = pk_sensor_slot(sensor, 1);
	int marks = sensor->maps.file_marks;
	const size_t each = 2; /* a mark and the summary */
	uint64_t first, second;

	slot->cgroup = 1;
	assert_int_equal(
		pk_paths_identify(sensor, &policy->files, root, &(struct pk_buf){}, &identities),
		0);
	assert_int_equal(entries_in(marks), 0);
	assert_int_equal(pk_paths_mark(sensor, 1, &policy->files, &identities, &first), 0);
	assert_int_equal(pk_paths_mark(sensor, 1, &policy->files, &identities, &second), 0);
	pk_tables_sweep(sensor);
	assert_int_equal(entries_in(marks), 2 * each);

	slot->marks = first;
	pk_tables_sweep(sensor);
	assert_int_equal(entries_in(marks), 2 * each);
	slot->marks = second;
	pk_tables_sweep(sensor);
	assert_int_equal(entries_in(marks), each);

	*slot = (struct pk_slot){.cgroup = 2};
	pk_tables_sweep(sensor);
	assert_int_equal(entries_in(marks), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tables_last_while_they_are_held_or_named),
		cmocka_unit_test(a_failed_install_leaves_nothing),
		cmocka_unit_test(workers_that_ask_at_once_share_and_leave_each_other_whole),
		cmocka_unit_test(a_users_tables_are_its_own_and_mark_what_it_can_see),
		cmocka_unit_test(a_set_of_marks_lasts_until_its_slot_has_a_later_one),
	};

	return cmocka_run_group_tests(tests, open_sensor, close_sensor);
}
