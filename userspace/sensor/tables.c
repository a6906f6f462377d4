#include "sensor/tables.h"

#include "base/hash.h"
#include "sensor/decode.h"
#include "sensor/guards.h"
#include "sensor/lpm.h"
#include "sensor/marks.h"
#include "sensor/own.h"
#include "sensor/paths.h"
#include "sensor/patterns.h"
#include "sensor/slots.h"
#include "sensor/trie.h"
#include "sensor/wire_policy.h"

#define INSTALLING 1

struct pk_tables {
	struct pk_registry *registry;
	unsigned int references;
	uint32_t number;
	int status; /* INSTALLING, and then how that ended */
	uint64_t digest;
	bool seccomp_refusals;
	uint32_t tool_ids[PK_TOOLS_MAX];
	struct pk_buf calls;   /* a struct pk_call_key for each that its rules name */
	struct pk_buf content; /* empty unless it is in the index, where others can find it */
	UT_hash_handle hh;
};

/* The lock is for workers, and is never held across a call to the kernel. */
struct pk_registry {
	pthread_mutex_t lock;
	pthread_cond_t installed;
	pthread_mutex_t sweeping;
	bool sweep_due;
	struct pk_tables *index;
	uint32_t lowest_free; /* or a number below that */
	uint32_t end;	      /* no number from here up has been used */
	uint32_t namers[2][PK_SYSCALLS];
	struct pk_tables *by_number[PK_POLICY_NUMBERS];
};

static struct pk_tables *add_tables(struct pk_registry *registry, uint32_t number)
{
	struct pk_tables *tables = calloc(1, sizeof(*tables));

	if (!tables)
		return NULL;
	*tables = (struct pk_tables){.registry = registry, .number = number};
	registry->by_number[number] = tables;
	registry->end = MAX(registry->end, number + 1);
	return tables;
}

static void unindex(struct pk_tables *tables)
{
	if (PK_HASH_ADDED(tables->hh))
		HASH_DELETE(hh, tables->registry->index, tables);
	tables->hh.tbl = NULL;
	pk_buf_release(&tables->content);
}

static void free_tables(struct pk_tables *tables)
{
	struct pk_registry *registry = tables->registry;

	unindex(tables);
	registry->by_number[tables->number] = NULL;
	registry->lowest_free = MIN(registry->lowest_free, tables->number);
	pk_buf_release(&tables->calls);
	free(tables);
}

/* A call that no policy names costs nothing again. */
static void count_calls(struct pk_sensor *sensor, const struct pk_tables *tables, int change)
{
	const struct pk_call_key *calls = (const struct pk_call_key *)tables->calls.data;

	for (size_t i = 0; i < tables->calls.len / sizeof(*calls); i++) {
		uint32_t *namers =
			&sensor->registry->namers[calls[i].abi % 2][calls[i].number % PK_SYSCALLS];

		*namers += (uint32_t)change;
		pk_guards_set_named(sensor->shared, &calls[i], *namers);
	}
}

/* The fixed part comes first and goes last, so that a later daemon knows what to remove. */
static int install(struct pk_sensor *sensor, struct pk_tables *tables,
		   const struct pk_policy *policy, const struct pk_resolvers *resolvers)
{
	struct pk_wire_policy encoded = {.resolvers = *resolvers};
	int r;

	pk_wire_policy_encode(policy, &encoded);
	memcpy(tables->tool_ids, encoded.tool_ids, sizeof(tables->tool_ids));
	r = pk_wire_policy_store(sensor, tables->number, &encoded);
	r = r ?: pk_lpm_install_network(sensor, tables->number, policy);
	r = r ?: pk_lpm_install_programs(sensor, tables->number, policy);
	r = r ?: pk_paths_install(sensor, tables->number, &policy->files);
	r = r ?: pk_patterns_install(sensor, tables->number, &policy->files);
	return r ?: pk_guards_name(sensor, tables->number, policy, &tables->calls);
}

/* Every trie's key starts with its length and then the policy, whose low half comes first. */
static int erase(struct pk_sensor *sensor, uint32_t number)
{
	const int tries[] = {
		sensor->maps.addresses,	  sensor->maps.names,	      sensor->maps.ports,
		sensor->maps.programs,	  sensor->maps.paths,	      sensor->maps.trip_programs,
		sensor->maps.named_calls, sensor->maps.pattern_pages, sensor->maps.pattern_notes};
	struct pk_text_key prefix = pk_text_key(number, "", 0);
	int r = pk_marks_erase(sensor, number, 0);

	for (size_t i = 0; i < ARRAY_SIZE(tries); i++)
		r = pk_trie_erase(tries[i], &prefix, 0) ?: r;
	return r ?: pk_wire_policy_store(sensor, number, NULL);
}

/* If even the erasing fails, a sweep tries again. */
static void install_and_tell(struct pk_sensor *sensor, struct pk_tables *tables,
			     const struct pk_policy *policy, const struct pk_resolvers *resolvers)
{
	int r = install(sensor, tables, policy, resolvers);

	if (r < 0) {
		erase(sensor, tables->number);
		pk_buf_release(&tables->calls);
	}
	pthread_mutex_lock(&sensor->registry->lock);
	count_calls(sensor, tables, 1);
	if (r < 0)
		unindex(tables);
	tables->status = r;
	pthread_cond_broadcast(&sensor->registry->installed);
	pthread_mutex_unlock(&sensor->registry->lock);
}

/* The lowest number, so that the kernel needs few pages. Takes `content` over. */
static int claim(struct pk_sensor *sensor, struct pk_buf *content, struct pk_tables **result)
{
	uint32_t limit = sensor->config.only_policy ? PK_POLICY_PAGE : PK_POLICY_RESERVED;
	struct pk_registry *registry = sensor->registry;
	struct pk_tables *tables;

	while (registry->lowest_free < limit && registry->by_number[registry->lowest_free])
		registry->lowest_free++;
	if (registry->lowest_free == limit)
		return -ENOSPC;
	tables = add_tables(registry, registry->lowest_free);
	if (!tables)
		return -ENOMEM;
	tables->content = PK_TAKE(*content, (struct pk_buf){});
	HASH_ADD_KEYPTR(hh, registry->index, tables->content.data, tables->content.len, tables);
	if (!PK_HASH_ADDED(tables->hh)) {
		free_tables(tables);
		return -ENOMEM;
	}
	*result = pk_tables_ref(tables);
	return tables->status = INSTALLING;
}

/* Returns INSTALLING if that is up to the caller. Even an error may come with a reference. */
static int find_or_claim(struct pk_sensor *sensor, struct pk_buf *content,
			 struct pk_tables **result)
{
	struct pk_registry *registry = sensor->registry;
	struct pk_tables *tables;
	int r;

	pthread_mutex_lock(&registry->lock);
	HASH_FIND(hh, registry->index, content->data, content->len, tables);
	*result = pk_tables_ref(tables);
	while (tables && tables->status == INSTALLING)
		pthread_cond_wait(&registry->installed, &registry->lock);
	r = tables ? tables->status : claim(sensor, content, result);
	pthread_mutex_unlock(&registry->lock);
	return r;
}

static struct pk_resolvers resolvers_of(const struct pk_policy *policy,
					const struct pk_resolv *resolv)
{
	struct pk_resolvers resolvers = {};

	if (policy->network.resolver_count)
		pk_encode_resolvers(policy->network.resolvers, policy->network.resolver_count,
				    &resolvers);
	else
		pk_encode_resolvers(resolv->servers, resolv->server_count, &resolvers);
	return resolvers;
}

int pk_tables_get(struct pk_sensor *sensor, const struct pk_policy *policy,
		  const struct pk_resolv *resolv, struct pk_tables **result)
{
	__cleanup(pk_tables_unrefp) struct pk_tables *tables = NULL;
	struct pk_resolvers resolvers = resolvers_of(policy, resolv);
	__autobuf struct pk_buf content = {};
	int r;

	pk_buf_append(&content, &resolvers, sizeof(resolvers));
	pk_buf_append(&content, policy->json, strlen(policy->json) + 1);
	pk_buf_putc(&content, policy->is_recorded);
	if (policy->reader)
		pk_buf_append(&content, policy->reader, pk_credentials_size(policy->reader));
	r = content.failed ? -ENOMEM : find_or_claim(sensor, &content, &tables);
	if (r == -ENOSPC && !tables) {
		pk_tables_sweep(sensor);
		r = find_or_claim(sensor, &content, &tables);
	}
	if (r == INSTALLING) {
		tables->digest = policy->digest;
		tables->seccomp_refusals = policy->seccomp_refusals;
		install_and_tell(sensor, tables, policy, &resolvers);
		r = tables->status;
	}
	r = r ?: pk_own_policy(sensor, policy);
	if (r == 0)
		*result = TAKE_PTR(tables);
	return r;
}

int pk_tables_require_hooks(struct pk_sensor *sensor, const struct pk_tables *tables)
{
	const struct pk_call_key *calls = (const struct pk_call_key *)tables->calls.data;
	int r = 0;

	for (size_t i = 0; r == 0 && i < tables->calls.len / sizeof(*calls); i++)
		r = pk_narrow_require(sensor, &calls[i]);
	return r == 0 && tables->seccomp_refusals ? pk_narrow_require_seccomp(sensor) : r;
}

struct pk_tables *pk_tables_ref(struct pk_tables *tables)
{
	if (tables)
		PK_ADD(tables->references, 1);
	return tables;
}

/* A sweep may free them as soon as the count is down. */
void pk_tables_unref(struct pk_tables *tables)
{
	struct pk_registry *registry = tables ? tables->registry : NULL;

	if (tables && PK_ADD(tables->references, -1U) == 0)
		PK_STORE(registry->sweep_due, true);
}

uint32_t pk_tables_number(const struct pk_tables *tables)
{
	return tables->number;
}

uint64_t pk_tables_digest(const struct pk_tables *tables)
{
	return tables->digest;
}

const uint32_t *pk_tables_tool_ids(const struct pk_tables *tables)
{
	return tables->tool_ids;
}

/* Once out of the index, these cannot be held again, and so cannot be put in a slot. */
static void list_unheld(struct pk_registry *registry, struct pk_buf *unheld)
{
	pthread_mutex_lock(&registry->lock);
	for (uint32_t number = 0; number < registry->end; number++) {
		struct pk_tables *tables = registry->by_number[number];

		if (!tables || PK_LOAD(tables->references))
			continue;
		unindex(tables);
		pk_buf_append(unheld, &tables, sizeof(void *));
	}
	pthread_mutex_unlock(&registry->lock);
	if (unheld->failed)
		PK_STORE(registry->sweep_due, true);
}

/* Those that a slot or a watch names are left for a later sweep. */
static void drop_named(struct pk_sensor *sensor, struct pk_buf *unheld)
{
	struct pk_tables **list = (struct pk_tables **)unheld->data;
	__autofree bool *named = unheld->len ? calloc(PK_POLICY_NUMBERS, sizeof(*named)) : NULL;
	size_t kept = 0;

	if (named)
		pk_slots_policies_in_use(sensor, named);
	for (size_t i = 0; i < unheld->len / sizeof(void *); i++) {
		if (!named || named[list[i]->number])
			PK_STORE(sensor->registry->sweep_due, true);
		else
			list[kept++] = list[i];
	}
	pk_buf_truncate(unheld, kept * sizeof(void *));
}

static void remove_tables(struct pk_sensor *sensor, struct pk_tables *tables)
{
	struct pk_registry *registry = sensor->registry;

	pthread_mutex_lock(&registry->lock);
	count_calls(sensor, tables, -1);
	pthread_mutex_unlock(&registry->lock);
	pk_buf_release(&tables->calls);
	if (erase(sensor, tables->number) < 0) {
		PK_STORE(registry->sweep_due, true);
		return;
	}
	pthread_mutex_lock(&registry->lock);
	free_tables(tables);
	pthread_mutex_unlock(&registry->lock);
}

/*
 * A hook that read a slot just before it changed is still using the old tables and marks, and one
 * that read a watch may be about to put the old number in a new slot.
 */
void pk_tables_sweep(struct pk_sensor *sensor)
{
	struct pk_registry *registry = sensor->registry;
	__autobuf struct pk_buf unheld = {};
	__autobuf struct pk_buf marks = {};

	pthread_mutex_lock(&registry->sweeping);
	if (__atomic_exchange_n(&registry->sweep_due, false, __ATOMIC_SEQ_CST))
		list_unheld(registry, &unheld);
	drop_named(sensor, &unheld);
	pk_marks_take_unused(sensor, &marks);
	if (unheld.len || marks.len)
		pk_wire_policy_wait_for_hooks(sensor);
	drop_named(sensor, &unheld);

	pk_marks_remove(sensor, &marks);
	for (size_t i = 0; i < unheld.len / sizeof(void *); i++)
		remove_tables(sensor, ((struct pk_tables **)unheld.data)[i]);
	pthread_mutex_unlock(&registry->sweeping);
}

/* Nobody holds what earlier daemons installed, so it lasts for as long as it is named. */
static int inherit(struct pk_sensor *sensor)
{
	struct pk_registry *registry = sensor->registry;
	struct pk_call_key key;
	int r = 0;

	for (uint32_t number = registry->lowest_free; r >= 0; number++) {
		r = pk_wire_policy_exists(sensor, number);
		if (r > 0 && !add_tables(registry, number))
			r = -ENOMEM;
	}
	if (r != -ERANGE)
		return r;
	for (void *previous = NULL;
	     (r = bpf_map_get_next_key(sensor->maps.named_calls, previous, &key)) == 0;
	     previous = &key) {
		struct pk_tables *tables = registry->by_number[key.policy];

		if (tables)
			pk_buf_append(&tables->calls, &key, sizeof(key));
		if (tables && tables->calls.failed)
			return -ENOMEM;
	}
	for (uint32_t number = 0; number < registry->end; number++)
		if (registry->by_number[number])
			count_calls(sensor, registry->by_number[number], 1);
	registry->sweep_due = true;
	sensor->marks.last_inherited = PK_LOAD(sensor->shared->lives);
	return r == -ENOENT ? 0 : r;
}

int pk_tables_open(struct pk_sensor *sensor)
{
	struct pk_registry *registry = sensor->registry = calloc(1, sizeof(*registry));
	int r;

	if (!registry)
		return -ENOMEM;
	pthread_mutex_init(&registry->lock, NULL);
	pthread_mutex_init(&registry->sweeping, NULL);
	pthread_cond_init(&registry->installed, NULL);
	pthread_mutex_init(&sensor->pages.lock, NULL);
	pthread_mutex_init(&sensor->marks.lock, NULL);
	pthread_mutex_init(&sensor->own_files.lock, NULL);
	registry->lowest_free = PK_POLICY_BUILT_IN + 1;

	r = pk_wire_policy_open(sensor);
	r = r ?: pk_lpm_install_built_in(sensor);
	r = r ?: pk_paths_install_built_in(sensor);
	return r ?: sensor->config.pins ? inherit(sensor) : 0;
}

void pk_tables_close(struct pk_sensor *sensor)
{
	struct pk_registry *registry = sensor->registry;

	for (uint32_t number = 0; registry && number < registry->end; number++)
		if (registry->by_number[number])
			free_tables(registry->by_number[number]);
	free(registry);
	pk_buf_release(&sensor->marks.sets);
	pk_wire_policy_close(sensor);
}
