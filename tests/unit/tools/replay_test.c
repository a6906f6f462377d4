#include "engine/rig.h"

#include <sys/mman.h>

#include "base/fs.h"

#define OBSERVE "'mode':'observe'"
#define ON_DENIAL \
	"'rules':[{'id':'denied','on':['connect','lookup'],'where':{'denied':true},'action':'kill'}]"
#define ANSWER \
	"{'event':'lookup','name':'a.example'},{'event':'answer','name':'a.example','addr':'192.0.2.1','ttl':60},"
#define ALLOW(list) "'network':{'allow':[" list "]}," ON_DENIAL

static void its_own_policy_gives_the_very_same_records(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new(
		OBSERVE ",'tools':{'t':{'entry':'pytest','exec':[],'limits':{'cpu':'1s'}}}");
	__autobuf struct pk_buf live = {};

	rig_record(rig);
	rig_play(rig, ANSWER
		 "{'event':'exec','program':'python3','script':'pytest','uid':7,"
		 "'argv':['p','--token=secret','']},{'event':'fork','pid':9,'ppid':100},"
		 "{'event':'exec','pid':9,'program':'git','after':'1ms'},"
		 "{'event':'connect','pid':9,'dest':'192.0.2.1:1','repeat':3000,'every':'1ms'},"
		 "{'event':'failure','dest':'[2001:db8::1]:{n}','error':'ETIMEDOUT','repeat':100},"
		 "{'event':'socket','family':'packet','packet':true},{'event':'exit','status':9},"
		 "{'event':'sample','tool':'t','cpu':'2s'},"
		 "{'event':'limit','resource':'disk','used':'11GiB'}");
	rig_feed(rig, &(struct pk_event){.kind = PK_EVENT_LOSS, .time = 5, .count = 4});
	pk_engine_add_verdict(rig->engine, PK_ACTION_KILL, "operator", "asked", NULL);
	pk_buf_puts(&live, rig->records.data);

	assert_string_equal(rig_replay(rig, NULL), "4 events were lost during the run\n");
	assert_string_equal(rig->records.data, live.data);
	rig_expect(rig,
		   "would kill tool-scope;would kill denied-connection-burst;would kill port-scan;"
		   "would kill packet-socket;would kill cpu-limit;would kill disk-growth;"
		   "alert event-loss;kill operator;");
}

static void another_policy_judges_each_act_anew(void **state __maybe_unused)
{
	static const char *const cases[][3] = {
		{ANSWER "{'event':'connect','dest':'192.0.2.1:443','after':'659s'}",
		 ALLOW("'a.example:443'"), ""},
		{ANSWER "{'event':'connect','dest':'192.0.2.1:443','after':'660s'}",
		 ALLOW("'a.example:443'"), "kill denied;"},
		{ANSWER "{'event':'connect','dest':'192.0.2.1:80'}", ALLOW("'a.example:443'"),
		 "kill denied;"},
		{ANSWER "{'event':'answer','name':'b.example','addr':'192.0.2.1'},"
			"{'event':'connect','dest':'192.0.2.1:443'}",
		 ALLOW("'a.example','b.example:1'"), ""},
		{ANSWER "{'event':'connect','dest':'192.0.2.1:443'}",
		 "'network':{'allow':'a.example','deny':'192.0.2.0/24'}," ON_DENIAL,
		 "kill denied;"},
		{"{'event':'connect','dest':'169.254.169.254:80'}", ALLOW("'0.0.0.0/0'"),
		 "kill denied;alert metadata-access;"},
		{"{'event':'lookup','name':'a.example.corp.example'}", ALLOW("'a.example'"), ""},
		{"{'event':'lookup','name':'b.example.corp.example'}", ALLOW("'a.example'"),
		 "kill denied;"},
		{"{'event':'connect','dest':'127.0.0.1:80','own':true}", ON_DENIAL, ""},
		{"{'event':'connect','dest':'127.0.0.1:80','own':true}",
		 "'network':{'loopback':'none'}," ON_DENIAL, "kill denied;"},
		{"{'event':'connect','dest':'127.0.0.1:80'}",
		 "'network':{'loopback':'any'}," ON_DENIAL, ""},
		{"{'event':'limit','resource':'processes','used':1025}",
		 "'limits':{'processes':1025}", ""},
		{"{'event':'sample','processes':9}", "'limits':{'processes':8}",
		 "kill fork-storm;"},
		{"{'event':'exec','program':'a'},{'event':'exec','program':'b'},{'event':'exec','program':'c'}",
		 "'tools':{'a':{'entry':'a','exec':['b']},'b':{'entry':'b','exec':['c']}}",
		 "kill tool-scope;"},
		{"{'event':'exec','program':'a'},{'event':'exec','program':'b'},{'event':'exec','program':'c'}",
		 "'tools':{'a':{'entry':'/usr/bin/a','exec':['b','c']},'b':{'entry':'b','exec':['c']}}",
		 ""},
		{"{'event':'exec','program':'dash','script':'x','shebang':true}",
		 "'exec':{'allow':'x'}", ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__policy struct pk_policy *policy = make_policy(cases[i][1]);
		__rig struct rig *rig = rig_new(OBSERVE);

		rig_record(rig);
		rig_play(rig, "%s", cases[i][0]);
		assert_string_equal(rig_replay(rig, policy), "");
		if (!pk_streq(pk_buf_str(&rig->verdicts), cases[i][2]))
			fail_msg("case %zu gave \"%s\"", i, pk_buf_str(&rig->verdicts));
	}
}

static void it_says_what_it_lacks(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy(
		"'network':{'allow':'192.0.2.1'},'tools':{'t':{'entry':'x','limits':{'cpu':'1s'}}},"
		"'rules':[{'id':'r','on':'exec','where':{'arg':'secret'},'action':'kill'}]");
	__rig struct rig *rig = rig_new("'network':{'loopback':'any'}");
	const char *lacks;

	rig_record(rig);
	rig_play(
		rig,
		"{'event':'exec','program':'y','argv':['--token','secret']},"
		"{'event':'connect','dest':'192.0.2.1:1','count':2},{'event':'connect','dest':'127.0.0.1:1'}");
	pk_engine_add_verdict(rig->engine, PK_ACTION_KILL, "wall-limit", "", NULL);
	lacks = rig_replay(rig, policy);
	rig_expect(rig, "");
	assert_has(lacks, "killed for wall-limit");
	assert_has(lacks, "refused 2 acts");
	assert_has(lacks, "1 loopback connections");
	assert_has(lacks, "masked, and rule r tests arguments");
	assert_has(lacks, "did not measure tool t");
}

static int read_bytes(const void *bytes, size_t len, struct pk_recording_facts *facts,
		      struct pk_error *error)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	int fd = memfd_create("bytes", MFD_CLOEXEC);
	int r;

	assert_int_equal(pwrite(fd, bytes, len, 0), len);
	r = pk_recording_from_fd(fd, "x.rec", &recording, error);
	while (!r && pk_recording_next(recording))
		;
	*facts = r ? (struct pk_recording_facts){} : *pk_recording_facts(recording);
	return r;
}

static void a_cut_anywhere_replays_up_to_the_cut(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("'extends':null");
	__autobuf struct pk_buf file = {};
	struct pk_recording_facts facts;
	struct pk_error error;
	uint64_t most = 0;

	rig_record(rig);
	rig_play(rig, "{'event':'exec','program':'p{n}','repeat':30,'every':'2s'}");
	pk_recording_free(rig_recording(rig));
	lseek(rig->recording, 0, SEEK_SET);
	assert_int_equal(pk_fs_read_fd(rig->recording, 1 << 20, &file), 0);

	for (size_t len = 0; len < file.len - 12; len++) {
		if (read_bytes(file.data, len, &facts, &error) < 0)
			assert_true(len < 800);
		assert_false(facts.complete || facts.damaged);
		assert_in_range(facts.events, most, most + 2);
		most = facts.events;
	}
	assert_int_equal(most, 30);
	assert_int_equal(read_bytes(file.data, file.len, &facts, &error), 0);
	assert_true(facts.complete);
	file.data[file.len - 6] ^= 1;
	assert_true(read_bytes(file.data, file.len, &facts, &error) < 0 || facts.damaged);
}

/* Written by hand, so that a change to the format cannot pass unseen. */
static void a_later_builds_fields_and_kinds_are_passed_over(void **state __maybe_unused)
{
	static const char bytes[] =
		"picket recording 1\n"
		"{\"start\":\"0\",\"clock_offset\":\"0\",\"sandbox\":{},\"policy\":\"p\","
		"\"events\":[{\"novel\":\"text\",\"pid\":\"number\"}]}\n"
		"{\"version\":1}\n"
		"\077\001\002"					/* a kind of the future */
		"\000\012\002\000\001\000\000\002x\000\254\002" /* a fork by process 300 */
		"\102\001\000";
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	int fd = memfd_create("bytes", MFD_CLOEXEC);
	const struct pk_entry *entry;
	struct pk_error error;

	assert_int_equal(pwrite(fd, bytes, sizeof(bytes) - 1, 0), sizeof(bytes) - 1);
	assert_int_equal(pk_recording_from_fd(fd, "x.rec", &recording, &error), 0);
	entry = pk_recording_next(recording);
	assert_int_equal(entry->event.pid, 300);
	assert_int_equal(entry->event.time, 2);
	assert_null(pk_recording_next(recording));
	assert_int_equal(pk_recording_facts(recording)->unknown, 1);
	assert_true(pk_recording_facts(recording)->complete);
}

static void other_files_are_refused_by_name(void **state __maybe_unused)
{
	struct pk_recording_facts facts;
	struct pk_error error;

	assert_true(read_bytes("{}\n", 3, &facts, &error) < 0);
	assert_has(error.text, "x.rec is not a recording");
	assert_true(read_bytes("picket recording 2\n", 19, &facts, &error) < 0);
	assert_has(error.text, "of version 2");
}

static void a_full_disk_is_reported(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy("");
	__autoclose int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
	struct pk_recorder *recorder;

	assert_int_equal(
		pk_recorder_new(fd, &(struct pk_recorded_run){policy, .sandbox = ""}, &recorder),
		-ENOSPC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(its_own_policy_gives_the_very_same_records),
		cmocka_unit_test(another_policy_judges_each_act_anew),
		cmocka_unit_test(it_says_what_it_lacks),
		cmocka_unit_test(a_cut_anywhere_replays_up_to_the_cut),
		cmocka_unit_test(a_later_builds_fields_and_kinds_are_passed_over),
		cmocka_unit_test(other_files_are_refused_by_name),
		cmocka_unit_test(a_full_disk_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
