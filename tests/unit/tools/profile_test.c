#include "engine/rig.h"

#include <stdio.h>

#include "policy/baseline.h"
#include "policy/recorded.h"
#include "tools/learn/profile.h"

#define OPEN "{\"version\": 1, \"network\": {\"allow\": [\"0.0.0.0/0\"], \"loopback\": \"any\"}}"

typedef void task_fn(struct rig *rig, unsigned int run);

struct lesson {
	struct pk_buf text;
	struct pk_buf notes;
	struct rig *rig; /* under the baseline */
};

static void lesson_release(struct lesson *lesson)
{
	pk_buf_release(&lesson->text);
	pk_buf_release(&lesson->notes);
	rig_free(lesson->rig);
}
#define __lesson __cleanup(lesson_release)

static struct rig *recorded_rig(bool with_writes)
{
	struct pk_policy_options options = {.is_recorded = with_writes};
	struct pk_policy *policy = NULL;
	struct pk_error error;
	struct rig *rig;

	assert_int_equal(pk_policy_parse_with("p", OPEN, strlen(OPEN), &options, &policy, &error),
			 0);
	rig = rig_with(policy);
	rig_record(rig);
	return rig;
}

/* The runs come in steps of `stride`. Those from `old` on are recorded without their writes. */
static struct lesson learn_so(task_fn *task, unsigned int runs, unsigned int stride,
			      unsigned int old)
{
	__cleanup(pk_profile_freep) struct pk_profile *profile = NULL;
	__autobuf struct pk_buf members = {};
	struct lesson lesson = {};
	struct pk_error error;

	assert_int_equal(pk_profile_new(runs, &profile, &error), 0);
	for (unsigned int i = 0; i < runs; i++) {
		__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
		__rig struct rig *rig = recorded_rig(i < old);

		task(rig, i * stride % runs);
		recording = rig_recording(rig);
		assert_int_equal(pk_profile_add(profile, recording, &lesson.notes, &error), 0);
	}
	if (pk_profile_write(profile, &lesson.text, &lesson.notes, &error) < 0)
		fail_msg("%s", error.text);
	pk_buf_printf(&members, "'network':{'allow':['0.0.0.0/0'],'loopback':'any'},'baseline':%s",
		      lesson.text.data);
	lesson.rig = rig_new(members.data);
	return lesson;
}

static struct lesson learn(task_fn *task, unsigned int runs)
{
	return learn_so(task, runs, 1, runs);
}

__printf(2, 3) static void write_to(struct rig *rig, const char *format, ...)
{
	char path[512];
	struct pk_event event = {
		.kind = PK_EVENT_FILE,
		.flags = PK_F_WRITE | PK_F_WATCHED,
		.count = 1,
		.act = {.path = path,
			.operation = PK_OP_CREATE,
			.sets = rig->policy->baseline ? "anomalies.written" : PK_RECORDED_SET}};
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	rig_feed(rig, &event);
}

static void start(struct rig *rig, const char *script, const char *program)
{
	rig_play(rig,
		 "{'event':'exec','pid':7,'program':'python3','script':'%s'},"
		 "{'event':'exec','pid':8,'ppid':7,'program':'%s'},"
		 "{'event':'exit','pid':8},{'event':'exit','pid':7}",
		 script, program);
}

static const char *random_name(uint64_t *seed, char name[9])
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_";

	for (size_t i = 0; i < 8; i++)
		name[i] = letters[roll(seed, sizeof(letters) - 1)];
	name[8] = '\0';
	return name;
}

static void usual(struct rig *rig, unsigned int run)
{
	uint64_t seed = run;
	char name[9], space[9];

	start(rig, "pytest", "git");
	snprintf(name, sizeof(name), "check_%u", run % 100);
	start(rig, "pytest", name);
	rig_play(rig,
		 "{'event':'answer','name':'a.example','addr':'192.0.2.%u'},"
		 "{'event':'connect','dest':'192.0.2.%u:443'},"
		 "{'event':'connect','dest':'127.0.0.1:%u'},{'event':'sample','memory':'%uMiB'}",
		 run % 200, run % 200, 40000 + run, 500 + run % 10);
	random_name(&seed, space);
	write_to(rig, "/work/%s/file", space);
	write_to(rig, "/work/%s/build/a.o", space);
	write_to(rig, "/work/%s/.git/objects/%02x/a", space, roll(&seed, 256));
	write_to(rig, "/tmp/tmp%s/a", random_name(&seed, name));
	write_to(rig, "/var/cache/pip-unpack-%s/a", random_name(&seed, name));
}

static void with_an_odd_one(struct rig *rig, unsigned int run)
{
	usual(rig, run);
	if (run != 3)
		return;
	start(rig, "pytest", "netcat");
	rig_play(rig, "{'event':'connect','dest':'198.51.100.1:22'},"
		      "{'event':'sample','memory':'9GiB'}");
	for (unsigned int i = 0; i < 50; i++)
		write_to(rig, "/odd%u/a", i);
}

static void further_runs_with_other_names_raise_nothing(void **state __maybe_unused)
{
	__lesson struct lesson lesson = learn(usual, 30);

	for (unsigned int run = 30; run < 130; run++)
		usual(lesson.rig, run);
	rig_expect(lesson.rig, "");
	assert_has(lesson.text.data, "'pytest > check_#',\n    'pytest > git'");
	assert_has(lesson.text.data, "'127.0.0.1:*',\n    'a.example:443'");
	assert_has(lesson.text.data, "'/var/cache/pip-*'");
	assert_has(lesson.text.data, "'/work/*/build'");
	assert_false(has_text(lesson.text.data, "objects/#"));
}

static void a_pattern_covers_no_more_than_what_varied(void **state __maybe_unused)
{
	static const char *const directories[] = {
		"/work/x/.git/hooks", "/work/.hidden",	"/work", "/tmp/other",
		"/tmp/tmpx/deeper",   "/var/cache/apt", "/",
	};
	__lesson struct lesson lesson = learn(usual, 30);

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		write_to(lesson.rig, "%s/file", directories[i][1] ? directories[i] : "");
		rig_expect(lesson.rig, "alert anomalies.directory;");
	}
	start(lesson.rig, "pytest", "check_x");
	rig_play(lesson.rig, "{'event':'connect','dest':'127.0.0.2:80'},"
			     "{'event':'answer','name':'a.example','addr':'192.0.2.1'},"
			     "{'event':'connect','dest':'192.0.2.1:22'}");
	rig_expect(lesson.rig, "alert anomalies.program;alert anomalies.destination;"
			       "alert anomalies.destination;");
}

static void an_odd_run_stays_out_and_the_sentences_stay_true(void **state __maybe_unused)
{
	__lesson struct lesson lesson = learn(with_an_odd_one, 200);
	struct rig *rig = lesson.rig;

	assert_false(has_text(lesson.text.data, "netcat") || has_text(lesson.text.data, "odd") ||
		     has_text(lesson.text.data, "198.51") || has_text(lesson.text.data, "9 GiB"));
	assert_has(lesson.notes.data, "that fewer than 2 runs did");
	start(rig, "pytest", "curl");
	start(rig, "pytest", "netcat");
	write_to(rig, "/odd7/b");
	rig_play(rig, "{'event':'sample','memory':'2GiB'}");
	assert_has(rig->records.data, "none of 200 runs had pytest start curl");
	assert_has(rig->records.data, "only 1 of 200 runs had pytest start netcat");
	assert_has(rig->records.data, "only 1 of 200 runs wrote in /odd7");
	assert_has(rig->records.data, "only 1 of 200 runs had more than 1018 MiB of memory");
}

static void the_order_of_the_runs_makes_no_difference(void **state __maybe_unused)
{
	__lesson struct lesson first = learn(with_an_odd_one, 31);

	for (unsigned int stride = 2; stride < 31; stride += 7) {
		__lesson struct lesson other = learn_so(with_an_odd_one, 31, stride, 31);

		assert_string_equal(other.text.data, first.text.data);
	}
}

static void one_run_without_writes_leaves_directories_unjudged(void **state __maybe_unused)
{
	__lesson struct lesson lesson = learn_so(usual, 6, 1, 5);

	assert_has(lesson.notes.data, "judges no directories, as 1 of 6");
	assert_has(lesson.text.data, "No directories are judged");
	write_to(lesson.rig, "/etc/passwd");
	start(lesson.rig, "pytest", "curl");
	rig_expect(lesson.rig, "alert anomalies.program;");
}

static void with_hostile_names(struct rig *rig, unsigned int run __maybe_unused)
{
	start(rig, "pytest", "*");
	start(rig, "a > b", "c");
	write_to(rig, "/**/file");
	write_to(rig, "/#/\033[2J\xff\"/file");
}

static void a_name_never_becomes_a_pattern(void **state __maybe_unused)
{
	__lesson struct lesson lesson = learn(with_hostile_names, 2);

	assert_null(strpbrk(lesson.text.data, "*#\033\xff"));
	with_hostile_names(lesson.rig, 0);
	rig_expect(lesson.rig, "");
	start(lesson.rig, "pytest", "curl");
	write_to(lesson.rig, "/etc/file");
	rig_expect(lesson.rig, "alert anomalies.program;alert anomalies.directory;");
}

static void with_a_wide_tree(struct rig *rig, unsigned int run)
{
	for (int i = 0; i < 12 * 12 * 12; i++)
		write_to(rig, "/deep/%c/%c/%c/file", 'a' + i % 12, 'a' + i / 12 % 12,
			 'a' + i / 144);
	for (int i = 0; i < 100; i++)
		write_to(rig, "/wide/%c%c/file", 'a' + i % 10, 'a' + i / 10);
	for (int i = 0; run == 0 && i < 300; i++)
		write_to(rig, "/odd/%d/file", i);
}

static void it_stays_bounded(void **state __maybe_unused)
{
	__lesson struct lesson lesson = learn(with_a_wide_tree, 5);

	assert_true(lesson.text.len < 8192);
	assert_has(lesson.text.data, "'/deep/l/l/**',\n    '/wide/*'");
	assert_has(lesson.notes.data, "only to a depth of 3");
	with_a_wide_tree(lesson.rig, 1);
	rig_expect(lesson.rig, "");
	write_to(lesson.rig, "/new/file");
	assert_has(lesson.rig->records.data, "at most 1 of 5 runs wrote in /new");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(further_runs_with_other_names_raise_nothing),
		cmocka_unit_test(a_pattern_covers_no_more_than_what_varied),
		cmocka_unit_test(an_odd_run_stays_out_and_the_sentences_stay_true),
		cmocka_unit_test(the_order_of_the_runs_makes_no_difference),
		cmocka_unit_test(one_run_without_writes_leaves_directories_unjudged),
		cmocka_unit_test(a_name_never_becomes_a_pattern),
		cmocka_unit_test(it_stays_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
