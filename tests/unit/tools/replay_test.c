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

#define PHASES(setup, agent) "'phase':'setup','phases':{'setup':{" setup "},'agent':{" agent "}}"
#define NO_FIND(scope)                                                                                    \
	"'rules':[{'id':'no-find','on':'exec','where':{'program':'find'},'action':'kill','scope':'" scope \
	"'}]"
#define DIAL "{'event':'connect','dest':'192.0.2.1:443'}"

static void it_follows_the_recorded_phases(void **state __maybe_unused)
{
	__policy struct pk_policy *open = make_policy(ALLOW("'a.example:443'") "," PHASES("", ""));
	__policy struct pk_policy *late = make_policy(
		ALLOW("'a.example:443'") "," PHASES("", "'network':{'allow':[]},'mode':'observe'"));
	__policy struct pk_policy *lacking = make_policy("'phases':{'setup':{},'grade':{}}");
	__rig struct rig *rig =
		rig_new(ON_DENIAL "," PHASES("'network':{'allow':'a.example:443'}", ""));
	__autobuf struct pk_buf live = {};

	rig_record(rig);
	rig_play(rig, ANSWER DIAL);
	rig_expect(rig, "");
	rig_play(rig, "{'phase':'agent'}," DIAL);
	pk_buf_puts(&live, rig->records.data);
	rig_expect(rig, "kill denied;");

	assert_string_equal(rig_replay(rig, NULL), "");
	assert_string_equal(rig->records.data, live.data);
	assert_has(rig_replay(rig, open), "refused 1 acts that this policy allows");
	rig_expect(rig, "");
	rig_replay(rig, late);
	rig_expect(rig, "would kill denied;");
	assert_has(rig_replay(rig, lacking),
		   "under p: unknown phase 'agent'; the policy has: setup, grade");
}

static void a_process_stays_in_its_tool_when_a_phase_renumbers_them(void **state __maybe_unused)
{
	__policy struct pk_policy *policy =
		make_policy("'tools':{'a':{'entry':'a'},'b':{'entry':'b','exec':[]}}," PHASES(
			"", "'tools':{'a':null}"));
	__rig struct rig *rig = rig_new(PHASES("", ""));

	rig_record(rig);
	rig_play(rig, "{'event':'exec','program':'a','pid':7},{'event':'exec','program':'b'},"
		      "{'phase':'agent'},{'event':'exec','program':'c','pid':7},"
		      "{'event':'exec','program':'d'}");
	rig_replay(rig, policy);
	rig_expect(rig, "kill tool-scope;");
	assert_has(rig->records.data, "'program':'d'");
}

static void a_new_policy_of_any_size_takes_force(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("");
	__policy struct pk_policy *first = make_policy("");
	__policy struct pk_policy *policy = NULL;
	__autobuf struct pk_buf members = {};

	pk_buf_printf(&members, "'description':'%0200000d'," NO_FIND("sandbox"), 0);
	policy = make_policy(members.data);
	rig_record(rig);
	rig_play(rig, "{'event':'exec','program':'find','uid':1}");
	rig_set_policy(rig, policy);
	rig_play(rig, "{'event':'exec','program':'find','uid':2}");
	assert_string_equal(rig_replay(rig, NULL), "");
	rig_expect(rig, "kill no-find;");
	assert_has(rig->records.data, "'uid':2");
	assert_has(rig_replay(rig, first), "killed for no-find");
	rig_expect(rig, "");
}

static void feed_exec(struct rig *rig, const char *call, uint64_t number, const char *program,
		      uint32_t tools)
{
	rig_feed(rig, &(struct pk_event){.kind = PK_EVENT_EXEC,
					 .count = 1,
					 .pid = 100 + number,
					 .program = program,
					 .call = call,
					 .call_number = number,
					 .tools = tools,
					 .exec.exe = program});
}

static void a_killed_call_does_no_more_and_the_sandbox_lives(void **state __maybe_unused)
{
	__policy struct pk_policy *policy = make_policy(
		"'rules':[{'id':'no-find','on':'exec','where':{'program':'find'},'action':'kill','scope':'call'},"
		"{'id':'no-nc','on':'exec','where':{'program':'nc'},'action':'kill'}]");
	__rig struct rig *rig = rig_new("");

	rig_record(rig);
	feed_exec(rig, "c", 1, "find", 0);
	feed_exec(rig, "c", 1, "nc", 0);
	feed_exec(rig, "c", 2, "find", 0);
	feed_exec(rig, "d", 3, "nc", 0);
	assert_has(rig_replay(rig, policy), "1 events came after their call's kill");
	rig_expect(rig, "kill call no-find;kill call no-find;kill no-nc;");
}

static void the_kills_of_calls_replay_as_they_were(void **state __maybe_unused)
{
	struct pk_event lost = {.kind = PK_EVENT_LOSS, .count = 1, .call = "d", .call_number = 2};
	__policy struct pk_policy *lenient = make_policy("");
	__rig struct rig *rig = rig_new(NO_FIND("call"));
	__autobuf struct pk_buf live = {};

	rig_record(rig);
	pk_recorder_add_call(rig->recorder, pk_tool_calls_add(pk_engine_calls(rig->engine), 1, "c",
							      "\"tool\":\"search\""));
	feed_exec(rig, "c", 1, "find", 0);
	feed_exec(rig, "d", 2, "ls", 0);
	pk_engine_add_call_kill(rig->engine, "no-find", "its event was lost", &lost);
	pk_buf_puts(&live, rig->records.data);

	assert_string_equal(rig_replay(rig, NULL), "");
	rig_expect(rig, "kill call no-find;kill call no-find;");
	assert_string_equal(rig->records.data, live.data);
	assert_has(live.data, "'call':{'id':'c','tool':'search'}");
	assert_string_equal(rig_replay(rig, lenient),
			    "the run killed 2 calls that this policy spares, so what they would "
			    "have done next is unknown\n");
}

static void a_call_that_was_started_in_a_tool_is_judged_in_it(void **state __maybe_unused)
{
	__policy struct pk_policy *policy =
		make_policy("'tools':{'t':{'entry':'t','exec':['ls']}}");
	__rig struct rig *rig = rig_new("'tools':{'t':{'entry':'t'}}");

	rig_record(rig);
	feed_exec(rig, "c", 1, "git", 0);
	feed_exec(rig, "d", 2, "ls", 1);
	feed_exec(rig, "e", 3, "git", 1);
	rig_replay(rig, policy);
	rig_expect(rig, "kill tool-scope;");
	assert_has(rig->records.data, "'call':{'id':'e'}");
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

static void a_copy_is_whole_where_it_was_flushed(void **state __maybe_unused)
{
	__rig struct rig *rig = rig_new("'extends':null");
	__autobuf struct pk_buf file = {};
	struct pk_recording_facts facts;
	struct pk_error error;
	off_t sizes[3];

	rig_record(rig);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_int_equal(pk_recorder_flush(rig->recorder), 0);
		sizes[i] = lseek(rig->recording, 0, SEEK_CUR);
		assert_int_equal(pk_recorder_flush(rig->recorder), 0);
		assert_int_equal(lseek(rig->recording, 0, SEEK_CUR), sizes[i]);
		rig_play(rig, "{'event':'exec','program':'p{n}','repeat':10}");
	}
	pk_recording_free(rig_recording(rig));
	lseek(rig->recording, 0, SEEK_SET);
	assert_int_equal(pk_fs_read_fd(rig->recording, 1 << 20, &file), 0);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_int_equal(read_bytes(file.data, (size_t)sizes[i], &facts, &error), 0);
		assert_true(facts.complete && facts.so_far);
		assert_int_equal(facts.events, 10 * i);
		assert_int_equal(read_bytes(file.data, (size_t)sizes[i] + 12, &facts, &error), 0);
		assert_false(facts.complete || facts.damaged);
	}
	assert_int_equal(read_bytes(file.data, file.len, &facts, &error), 0);
	assert_true(facts.complete && !facts.so_far);
	assert_int_equal(facts.events, 30);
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
		cmocka_unit_test(it_follows_the_recorded_phases),
		cmocka_unit_test(a_process_stays_in_its_tool_when_a_phase_renumbers_them),
		cmocka_unit_test(a_new_policy_of_any_size_takes_force),
		cmocka_unit_test(a_killed_call_does_no_more_and_the_sandbox_lives),
		cmocka_unit_test(the_kills_of_calls_replay_as_they_were),
		cmocka_unit_test(a_call_that_was_started_in_a_tool_is_judged_in_it),
		cmocka_unit_test(a_copy_is_whole_where_it_was_flushed),
		cmocka_unit_test(a_cut_anywhere_replays_up_to_the_cut),
		cmocka_unit_test(a_later_builds_fields_and_kinds_are_passed_over),
		cmocka_unit_test(other_files_are_refused_by_name),
		cmocka_unit_test(a_full_disk_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
