#include "engine/rig.h"

#include <fcntl.h>
#include <math.h>

#include "base/codec.h"
#include "base/fs.h"

#define POLICY "tests/fuzz/state.json"
#define BOTH (PK_ENGINE_TALLIES | PK_ENGINE_PROCESSES)
#define PIDS 12
#define DENIED "{'event':'connect','program':'curl','dest':'192.0.2.1:443'"
#define PICK(seed, ...) \
	((const char *[]){__VA_ARGS__})[roll(seed, ARRAY_SIZE(((const char *[]){__VA_ARGS__})))]

struct source {
	uint64_t seed;
	uint64_t time;
	uint64_t sampled;
	uint64_t failed_forks;
	uint64_t images[PIDS + 1];
};

static struct pk_policy *full_policy(void)
{
	struct pk_policy *policy = NULL;
	struct pk_error error;

	if (pk_policy_load(POLICY, NULL, &policy, &error) < 0)
		fail_msg("%s", error.text);
	return policy;
}

static void fill_sample(struct source *source, struct pk_event *event, uint32_t tools)
{
	*event =
		(struct pk_event){PK_EVENT_SAMPLE, .time = event->time, .count = 1, .tools = tools};
	for (size_t i = 0; i < PK_RESOURCES; i++)
		event->sample.of[i] = roll(&source->seed, i == PK_RES_MEMORY ? 70 : 50);
	event->sample.of[PK_RES_FAILED_FORKS] = source->failed_forks += roll(&source->seed, 2);
	if (!tools)
		source->sampled = event->time;
}

static struct pk_event next_event(struct source *source)
{
	static const char argv[] = "sh\0-x\0--token\0hunter2\0\xff\n";
	uint64_t *seed = &source->seed;
	struct pk_event event = {
		.kind = roll(seed, 3) ? roll(seed, roll(seed, 3) ? PK_EVENT_KINDS : PK_EVENT_EXIT)
				      : PK_EVENT_CONNECT,
		.flags = roll(seed, 2) ? PK_F_DENIED : 0,
		.time = source->time += roll(seed, roll(seed, 5) ? 50 : 1500) * PK_MSEC,
		.count = 1 + !roll(seed, 8),
		.pid = 1 + roll(seed, PIDS),
		.ppid = 1 + roll(seed, PIDS),
		.tools = roll(seed, 2) * roll(seed, 3),
		.program = PICK(seed, "npm", "sh", "make", NULL),
	};

	if (event.time > source->sampled + 8 * PK_SEC || event.kind == PK_EVENT_SAMPLE) {
		fill_sample(source, &event,
			    event.time > source->sampled + 8 * PK_SEC ? 0 : event.tools);
		return event;
	}
	if (event.kind == PK_EVENT_FORK)
		source->images[event.pid] = source->images[event.ppid];
	if (event.kind == PK_EVENT_EXEC)
		source->images[event.pid] = *seed;
	event.image = source->images[event.pid];

	switch (event.kind) {
	case PK_EVENT_EXEC:
		event.exec.exe = PICK(seed, "/bin/sh", "/usr/bin/\xc3", "");
		event.exec.script = PICK(seed, "install.js", NULL);
		event.exec.command = PICK(seed, "sh", NULL);
		event.exec.argv = argv;
		event.exec.argv_len = roll(seed, sizeof(argv) + 1);
		break;
	case PK_EVENT_CONNECT ... PK_EVENT_SOCKET:
		pk_endpoint_parse(PICK(seed, "192.0.2.1", "192.0.2.2", "2001:db8::1"),
				  1 + roll(seed, 2) * roll(seed, 6), &event.net.dest);
		event.net.name =
			event.kind < PK_EVENT_LOOKUP ? NULL : PICK(seed, "a.example", "b.test");
		event.net.protocol = 6;
		event.error = ECONNREFUSED;
		break;
	case PK_EVENT_LIMIT:
		event.limit.resource = roll(seed, PK_RESOURCES);
		event.limit.used = *seed;
		break;
	case PK_EVENT_SYSCALL ... PK_EVENT_TAMPER:
		event.act.syscall = "mount";
		event.act.path = PICK(seed, "/etc/a", "/etc/b\033", NULL);
		event.act.args[roll(seed, PK_ARGUMENTS)] = UINT64_MAX;
		event.act.operation = roll(seed, PK_OP_BPF);
		break;
	case PK_EVENT_MISMATCH:
		event.mismatch.expected = "no_route";
		event.mismatch.found = "has a route";
		break;
	default:
		break;
	}
	return event;
}

static void feed_some(struct rig *rig, struct source *source, size_t count)
{
	while (count--) {
		struct pk_event event = next_event(source);

		rig_feed(rig, &event);
	}
}

static void on_stream(void *rig, uint64_t time __maybe_unused, const char *type,
		      const char *members)
{
	pk_buf_printf(&((struct rig *)rig)->records, "%s %s\n", type, members);
}

/* From a block of just that size, so that ASan sees a read past it or a pointer kept into it. */
static int load(struct rig *rig, enum pk_engine_part part, const void *data, size_t len)
{
	__autofree void *copy = memcpy(malloc(len + !len), data, len);

	return pk_engine_load(rig->engine, part, copy, len);
}

static void restart(struct rig *rig, struct pk_policy *policy, unsigned int parts)
{
	__autobuf struct pk_buf saved = {};
	size_t split;

	pk_engine_save(rig->engine, PK_ENGINE_TALLIES, &saved);
	split = saved.len;
	pk_engine_save(rig->engine, PK_ENGINE_PROCESSES, &saved);
	assert_int_equal(pk_engine_changed(rig->engine), 0);
	rig_reset(rig, policy);
	if (parts & PK_ENGINE_PROCESSES)
		assert_int_equal(
			load(rig, PK_ENGINE_PROCESSES, saved.data + split, saved.len - split), 0);
	if (parts & PK_ENGINE_TALLIES)
		assert_int_equal(load(rig, PK_ENGINE_TALLIES, saved.data, split), 0);
}

static void assert_same_text(const char *a, const char *b)
{
	size_t at = 0;

	while (a[at] && a[at] == b[at])
		at++;
	if (a[at] != b[at])
		fail_msg("after %.*s\none has %.200s\nthe other %.200s", (int)MIN(at, 200),
			 a + at - MIN(at, 200), a + at, b + at);
}

static void assert_alike(struct rig *a, struct rig *b)
{
	struct rig *rigs[] = {a, b};

	for (size_t i = 0; i < 2; i++) {
		pk_engine_flush_stream(rigs[i]->engine);
		pk_engine_write_kill_evidence(rigs[i]->engine, 0, &rigs[i]->records);
	}
	assert_same_text(pk_buf_str(&a->verdicts), pk_buf_str(&b->verdicts));
	assert_same_text(a->records.data, b->records.data);
	assert_same_text(rig_report(a, 1 << 20), rig_report(b, 1 << 20));
	for (size_t i = 0; pk_policy_rule_id(a->policy, i); i++)
		assert_int_equal(pk_engine_has_fired(a->engine, pk_policy_rule_id(a->policy, i)),
				 pk_engine_has_fired(b->engine, pk_policy_rule_id(a->policy, i)));
}

/* With a change of policy too: one engine is given it, and the other is loaded under it. */
static void an_engine_that_restarts_acts_as_one_that_did_not(void **state __maybe_unused)
{
	__policy struct pk_policy *full = full_policy();
	__policy struct pk_policy *other = NULL;
	__autobuf struct pk_buf text = {};
	__autobuf struct pk_buf seen = {};
	static const char *const edits[][2] = {{"20s", "90s"}, {"build", "other"}, {"10s", "12s"}};
	struct pk_error error;

	pk_buf_puts(&text, full->json);
	for (size_t i = 0; i < ARRAY_SIZE(edits); i++)
		memcpy(strstr(text.data, edits[i][0]), edits[i][1], strlen(edits[i][1]));
	assert_int_equal(pk_policy_parse("other", text.data, text.len, &other, &error), 0);

	for (uint64_t seed = 1; seed <= 8; seed++) {
		__rig struct rig *steady = rig_with(pk_policy_ref(full));
		__rig struct rig *restarted = rig_with(pk_policy_ref(full));
		struct source a = {.seed = seed}, b = a;
		struct pk_policy *policy = full;
		uint64_t dice = ~seed;

		pk_engine_stream_to(steady->engine, on_stream);
		for (int round = 0; round < 60; round++) {
			size_t count = roll(&dice, 16);

			pk_engine_stream_to(restarted->engine, on_stream);
			feed_some(steady, &a, count);
			feed_some(restarted, &b, count);
			if (round == 58 && seed % 2) {
				pk_engine_add_verdict(steady->engine, PK_ACTION_KILL, "operator",
						      "", NULL);
				pk_engine_add_verdict(restarted->engine, PK_ACTION_KILL, "operator",
						      "", NULL);
			}
			if (!roll(&dice, 12)) {
				policy = policy == full ? other : full;
				assert_int_equal(pk_engine_set_policy(steady->engine, policy), 0);
			}
			restart(restarted, policy, BOTH);
		}
		pk_engine_stream_to(restarted->engine, on_stream);
		assert_alike(steady, restarted);
		pk_buf_puts(&seen, steady->records.data);
	}
	for (size_t i = 0; pk_policy_rule_id(full, i); i++) {
		pk_buf_reset(&text);
		pk_buf_printf(&text, "'rule':'%s'", pk_policy_rule_id(full, i));
		if (!has_text(seen.data, text.data))
			fail_msg("no run has %s", text.data);
	}
	assert_true(has_text(seen.data, "'held_back'") && has_text(seen.data, "'over_budget'"));
}

static void only_what_matters_makes_a_part_worth_saving(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_with(full_policy());
	static const struct {
		const char *event;
		unsigned int changed;
		bool counted;
	} cases[] = {
		{"'event':'sample','processes':3,'memory':9,'repeat':50,'every':'4s'", 0, false},
		{"'event':'exec','pid':5,'program':'sh'", PK_ENGINE_PROCESSES, false},
		{"'event':'answer','name':'a.test','addr':'192.0.2.7'", PK_ENGINE_TALLIES, false},
		{"'event':'answer','name':'a.test','addr':'192.0.2.7'", 0, false},
		{"'event':'lookup','name':'b.test','denied':true", PK_ENGINE_TALLIES, true},
		{"'event':'exit','pid':5", BOTH, true},
		{"'event':'sample','failed_forks':1", PK_ENGINE_TALLIES, false},
		{"'event':'sample','failed_forks':1,'processes':41", PK_ENGINE_TALLIES, true},
		{"'event':'sample','failed_forks':1,'processes':42", 0, false},
		{"'event':'sample','failed_forks':1,'processes':2", PK_ENGINE_TALLIES, false},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rig_play(rig, "{%s}", cases[i].event);
		if (pk_engine_changed(rig->engine) != cases[i].changed ||
		    pk_engine_counted(rig->engine) != cases[i].counted)
			fail_msg("%s", cases[i].event);
		restart(rig, rig->policy, BOTH);
		assert_int_equal(pk_engine_changed(rig->engine), 0);
	}
}

static void growth_while_stopped_is_not_sudden(void **state __maybe_unused)
{
	for (int seconds = 6; seconds <= 600; seconds *= 100) {
		__rig struct rig *rig = rig_with(full_policy());

		rig_play(rig, "{'event':'sample','memory':1}");
		restart(rig, rig->policy, BOTH);
		rig_play(rig, "{'event':'sample','memory':900,'after':'%ds'}", seconds);
		rig_expect(rig, seconds == 6 ? "alert growth;" : "");
	}
}

static void each_part_loads_alone_and_tools_go_by_name(void **state __maybe_unused)
{
#define RULES \
	"'extends':null,'rules':[{'id':'r','on':'connect','count':2,'action':'kill'},{'id':'a','on':'exit','where':{'ancestor':'npm'},'action':'alert'}]"
	__policy struct pk_policy *reordered =
		make_policy("'tools':{'b':{'entry':'b'},'a':{'entry':'a'}}," RULES);

	for (unsigned int part = PK_ENGINE_TALLIES; part <= PK_ENGINE_PROCESSES; part++) {
		__rig struct rig *rig =
			rig_new("'tools':{'a':{'entry':'a'},'b':{'entry':'b'}}," RULES);

		rig_play(
			rig,
			"{'event':'exec','pid':5,'program':'npm'},{'event':'fork','pid':6,'ppid':5},{'event':'exec','pid':7,'program':'a'}," DENIED
			",'pid':7}");
		restart(rig, reordered, part);
		rig_play(rig, "{'event':'exit','pid':6}," DENIED "}");
		rig_expect(rig, part == PK_ENGINE_TALLIES ? "kill r;" : "alert a;");
		assert_int_equal(has_text(rig->records.data, "'tool':['a']"),
				 part == PK_ENGINE_TALLIES);
	}
}

static void feed_as(struct rig *rig, enum pk_event_kind kind, uint32_t pid)
{
	struct pk_event event = {kind, .count = 1, .pid = pid, .ppid = 1, .image = pid};

	event.program = pid == 1 ? "npm" : "sh";
	if (kind == PK_EVENT_CONNECT)
		memcpy(&event.net.dest.addr, &pid, sizeof(pid));
	rig_feed(rig, &event);
}

static void a_large_engine_is_saved_in_steps_while_it_changes(void **state __maybe_unused)
{
#define COUNTS(id) "{'id':'" id "','on':'connect','count':9,'by':'addr','action':'alert'},"
	__rig struct rig *rig = rig_new("'extends':null,'rules':[" COUNTS("a") COUNTS("b") COUNTS(
		"c") "{'id':'npm','on':'file','where':{'ancestor':'npm'},'action':'alert'}]");
	__rig struct rig *copy = rig_with(pk_policy_ref(rig->policy));
	__autobuf struct pk_buf processes = {};
	__autobuf struct pk_buf tallies = {};
	uint32_t steps = 0;

	for (uint32_t pid = 1; pid <= 6000; pid++) {
		feed_as(rig, PK_EVENT_EXEC, pid);
		feed_as(rig, PK_EVENT_CONNECT, pid);
	}
	/* The first to end are those that the save is about to come to. New ones outnumber a
	 * step's. */
	for (; !pk_engine_save_step(rig->engine, PK_ENGINE_PROCESSES, &processes); steps++) {
		for (uint32_t i = 0; i < 1500; i++) {
			feed_as(rig, PK_EVENT_EXIT, steps ? 0 : 500 + i);
			feed_as(rig, PK_EVENT_EXEC, 10000 + 1500 * steps + i);
		}
	}
	assert_in_range(steps, 2, 6);
	assert_false(pk_engine_save_step(rig->engine, PK_ENGINE_TALLIES, &tallies));
	assert_int_equal(pk_engine_set_policy(rig->engine, rig->policy), 0);
	while (!pk_engine_save_step(rig->engine, PK_ENGINE_TALLIES, &tallies))
		;
	assert_int_equal(pk_engine_changed(rig->engine), PK_ENGINE_PROCESSES);

	assert_int_equal(load(copy, PK_ENGINE_TALLIES, tallies.data, tallies.len), 0);
	assert_int_equal(load(copy, PK_ENGINE_PROCESSES, processes.data, processes.len), 0);
	/* One key has a window of its own, and the other shares one. */
	for (int i = 0; i < 16; i++) {
		feed_as(rig, PK_EVENT_CONNECT, i % 2 ? 7 : 6000);
		feed_as(copy, PK_EVENT_CONNECT, i % 2 ? 7 : 6000);
	}
	feed_as(rig, PK_EVENT_FILE, 6000);
	feed_as(copy, PK_EVENT_FILE, 6000);
	assert_alike(rig, copy);
	rig_expect(copy, "alert a;alert b;alert c;alert a;alert b;alert c;alert npm;");
}

static void bad_data_fails_and_leaves_its_part_empty(void **state __maybe_unused)
{
	for (enum pk_engine_part part = PK_ENGINE_TALLIES; part <= PK_ENGINE_PROCESSES; part++) {
		__rig struct rig *rig = rig_with(full_policy());
		__autobuf struct pk_buf empty = {};
		__autobuf struct pk_buf saved = {};
		struct source source = {.seed = 3};
		size_t refused = 0;

		pk_engine_save(rig->engine, part, &empty);
		feed_some(rig, &source, 30);
		pk_engine_save(rig->engine, part, &saved);
		rig_reset(rig, rig->policy);
		assert_int_equal(load(rig, BOTH ^ part, saved.data, saved.len), -EBADMSG);
		assert_int_equal(load(rig, part, saved.data, saved.len + 1), -EBADMSG);

		for (size_t round = 0; round < saved.len + 600; round++) {
			char *byte = &saved.data[roll(&source.seed, saved.len)];
			char was = *byte;
			int r;

			if (round >= saved.len)
				*byte = (char)(roll(&source.seed, 2)
						       ? (int)roll(&source.seed, 256)
						       : was ^ 1 << roll(&source.seed, 8));
			r = load(rig, part, saved.data, MIN(round, saved.len));
			*byte = was;
			/* A changed number is as good as another: to tell takes a checksum. */
			if (r == 0 && round >= saved.len) {
				feed_some(rig, &source, 3);
				rig_report(rig, 4096);
				rig_reset(rig, rig->policy);
				continue;
			}
			assert_int_equal(r, -EBADMSG);
			refused += round >= saved.len;
			pk_buf_reset(&rig->scratch);
			pk_engine_save(rig->engine, part, &rig->scratch);
			assert_int_equal(rig->scratch.len, empty.len);
			assert_memory_equal(rig->scratch.data, empty.data, empty.len);
		}
		assert_true(refused > 100);
	}
}

/*
 * The files are never made anew. In their run npm started sh, which was denied 192.0.2.1:443
 * fifteen times, and cache.example gave 192.0.2.9.
 */
static void version_1_loads_and_so_does_a_later_record(void **state __maybe_unused)
{
	static const char *const files[] = {NULL, "tests/fuzz/state/tallies-1",
					    "tests/fuzz/state/processes-1"};
	__rig struct rig *rig = rig_with(full_policy());
	struct pk_event event = {PK_EVENT_CONNECT, PK_F_DENIED, 9 * PK_SEC, 4,
				 .pid = 6,	   .image = 2};
	struct pk_addr addr = {};

	for (enum pk_engine_part part = PK_ENGINE_TALLIES; part <= PK_ENGINE_PROCESSES; part++) {
		__autobuf struct pk_buf data = {};
		struct pk_codec later = {.out = &data};

		assert_int_equal(pk_fs_read(AT_FDCWD, files[part], 1 << 20, &data), 0);
		pk_buf_truncate(&data, data.len - 1);
		pk_codec_begin(&later);
		pk_codec_u64(&later, 1000);
		pk_codec_array(&later, addr.bytes);
		pk_codec_end(&later);
		pk_codec_end(&later);
		assert_int_equal(load(rig, part, data.data, data.len), 0);
	}
	assert_int_equal(lround(pk_engine_score(rig->engine, 0)), 8);
	assert_true(pk_engine_has_fired(rig->engine, "installer"));
	pk_addr_parse("192.0.2.9", &addr);
	assert_string_equal(pk_engine_name_of(rig->engine, &addr), "cache.example");

	pk_endpoint_parse("192.0.2.1:443", 0, &event.net.dest);
	event.program = "sh";
	rig_feed(rig, &event);
	rig_expect(rig, "");
	event.count = 1;
	rig_feed(rig, &event);
	rig_expect(rig, "kill retries;");
	assert_has(rig->records.data, "'ancestors':[{'pid':5,'program':'npm'");
	assert_has(rig->records.data, "'summary':'sh opened /etc/shadow'");
	assert_has(rig_report(rig, 4096), "'count':20}");
	assert_has(rig->scratch.data, "'reason':'npm ran sh -x'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_engine_that_restarts_acts_as_one_that_did_not),
		cmocka_unit_test(only_what_matters_makes_a_part_worth_saving),
		cmocka_unit_test(growth_while_stopped_is_not_sudden),
		cmocka_unit_test(each_part_loads_alone_and_tools_go_by_name),
		cmocka_unit_test(a_large_engine_is_saved_in_steps_while_it_changes),
		cmocka_unit_test(bad_data_fails_and_leaves_its_part_empty),
		cmocka_unit_test(version_1_loads_and_so_does_a_later_record),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
