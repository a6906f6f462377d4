#include "engine/rig.h"

#include "base/fs.h"
#include "gvisor/reader.h"
#include "model/field.h"
#include "points.pb-c.h"

/*
 * What Debian 12's runsc sent for a shell script, each message after its length. The returns of
 * calls were traced without their entries, so they have no process and are losses.
 */
#define CAPTURE "tests/fuzz/gvisor/runsc-20221219"

enum {
	EXEC = 3,
	CALL = 6,
	EXECVE = 11
};

struct session {
	struct pk_trace_reader *reader;
	struct pk_buf lines;
	struct pk_trace_note last;
};

static void on_note(void *context, const struct pk_trace_note *note)
{
	struct session *session = context;
	struct pk_buf *out = &session->lines;
	char dest[PK_ADDR_TEXT];
	struct pk_event event;

	session->last = *note;
	assert_true(pk_trace_note_decode(note, pk_trace_note_size(note), &event));
	pk_buf_printf(out, "%s %s", pk_kinds[event.kind].name, event.program ?: "-");
	if (note->path_len)
		pk_buf_printf(out, " %s", note->text);
	if (*note->script)
		pk_buf_printf(out, " script=%s", note->script);
	if (event.kind == PK_EVENT_CONNECT)
		pk_buf_printf(out, " %s", pk_endpoint_format(&event.net.dest, dest));
	if (event.kind == PK_EVENT_LOSS)
		pk_buf_printf(out, " %u", event.count);
	pk_buf_putc(out, '\n');
}

static int set_up(void **state)
{
	struct session *session = *state = calloc(1, sizeof(*session));

	session->reader = pk_trace_reader_new(on_note, session);
	return 0;
}

static int tear_down(void **state)
{
	struct session *session = *state;

	pk_trace_reader_free(session->reader);
	pk_buf_release(&session->lines);
	free(session);
	return 0;
}

/* Its header is longer than today's, as a later gVisor's may be. */
static const char *say(struct session *session, uint16_t type, uint32_t dropped, void *message)
{
	Pk__Point__Context context = PK__POINT__CONTEXT__INIT;
	Pk__Point__Any any = PK__POINT__ANY__INIT;
	const uint32_t header[] = {12U | (uint32_t)type << 16, dropped, ~0U};
	uint8_t bytes[16384];
	size_t len = sizeof(header);

	context.pid = 5;
	any.context = &context;
	memcpy(bytes, header, len);
	len += pk__point__any__pack(&any, bytes + len);
	len += protobuf_c_message_pack(message, bytes + len);
	pk_buf_reset(&session->lines);
	pk_trace_read(session->reader, bytes, len);
	return pk_buf_str(&session->lines);
}

static const char *say_exec(struct session *session, char *file, char **argv)
{
	Pk__Point__Exec exec = PK__POINT__EXEC__INIT;

	exec.file = file;
	exec.argv = argv;
	while (argv[exec.n_argv])
		exec.n_argv++;
	return say(session, EXEC, 0, &exec);
}

#define RUN(file, ...) say_exec(*state, file, (char *[]){__VA_ARGS__, NULL})

static void a_real_stream_gives_the_acts_of_its_script(void **state)
{
	static const char *const acts[] = {
		"exec sh\n",
		"file sh /tmp/canary\n",
		"exec ln /bin/busybox\n",
		"file cat /tmp/link\nfile cat /tmp/canary\nexit cat\nfork sh\n",
		"exec s.sh /tmp/s.sh\n",
		"connect nc 127.0.0.1:9\nexit nc\n",
		"connect nc 172.17.0.1:9\n",
		"loss - 1\n",
	};
	struct session *session = *state;
	__autobuf struct pk_buf file = {}, answer = {};
	uint32_t len;

	assert_int_equal(pk_fs_read(AT_FDCWD, CAPTURE, 1 << 20, &file), 0);
	for (size_t at = 0; at < file.len; at += sizeof(len) + len) {
		const uint8_t *message = (const uint8_t *)file.data + at + sizeof(len);

		memcpy(&len, file.data + at, sizeof(len));
		if (at)
			pk_trace_read(session->reader, message, len);
		else
			assert_int_equal(pk_trace_greet(message, len, &answer), 0);
	}
	assert_string_equal(answer.data, "\x08\x01");
	for (size_t i = 0; i < ARRAY_SIZE(acts); i++)
		if (!strstr(session->lines.data, acts[i]))
			fail_msg("no %s in\n%s", acts[i], session->lines.data);
	assert_null(strstr(session->lines.data, "/nothing"));
}

static void a_program_is_named_as_the_hooks_would(void **state)
{
	struct session *session = *state;

	assert_string_equal(RUN("/bin/grep", "curl"), "exec grep /bin/grep\n");
	assert_string_equal(RUN("/bin/busybox", "-sh"), "exec sh /bin/busybox\n");
	assert_string_equal(RUN("/bin/busybox", "busybox", "nc"), "exec nc /bin/busybox\n");
	assert_string_equal(RUN("/python3", "python3", "-W", "all", "-u", "/a/b.py"),
			    "exec python3 /python3 script=b.py\n");
	assert_string_equal(RUN("/python3", "python3", "-mpytest"),
			    "exec python3 /python3 script=pytest\n");
	assert_string_equal(RUN("/bash", "bash", "-ec", "ls"), "exec bash /bash\n");
	assert_string_equal(RUN("/tmp/a (deleted)", "a"), "exec a /tmp/a\n");
	assert_int_equal(session->last.flags, PK_F_DELETED);
}

static void long_arguments_are_cut_and_said_to_be(void **state)
{
	struct session *session = *state;
	char word[3000] = {};

	memset(word, 'a', sizeof(word) - 1);
	RUN("/bin/ls", "ls", word, word, word);
	assert_int_equal(session->last.argv_len, PK_NOTE_ARGV_MAX);
	assert_int_equal(session->last.flags, PK_F_TRUNCATED);
}

static void an_exec_that_is_told_after_its_return_is_no_loss(void **state)
{
	Pk__Point__Execve execve = PK__POINT__EXECVE__INIT;
	Pk__Point__Result result = PK__POINT__RESULT__INIT;
	Pk__Point__Call call = PK__POINT__CALL__INIT;
	struct session *session = *state;

	call.number = 59;
	execve.path = "/usr/bin/cc";
	for (int i = 0; i < 2; i++) {
		call.result = NULL;
		say(session, CALL, 0, &call);
		say(session, EXECVE, 0, &execve);
		call.result = &result;
		assert_null(strstr(say(session, CALL, 0, &call), "loss"));
		assert_string_equal(RUN("/usr/bin/gcc", "cc"), "exec gcc /usr/bin/gcc\n");
		assert_string_equal(session->last.command, "cc");
	}
}

static void each_drop_counts_once(void **state)
{
	Pk__Point__Call entry = PK__POINT__CALL__INIT;

	assert_string_equal(say(*state, CALL, 5, &entry), "loss - 5\n");
	assert_string_equal(say(*state, CALL, 4, &entry), "");
	assert_string_equal(say(*state, 999, 6, &entry), "loss - 1\n");
}

static void a_note_cannot_bring_a_verdict_or_an_event_of_the_hosts(void **state)
{
	struct pk_trace_note *note = &((struct session *)*state)->last;
	struct pk_event event;
	size_t size;

	RUN("/bin/ls", "ls");
	size = pk_trace_note_size(note);
	assert_false(pk_trace_note_decode(note, size - 1, &event));
	note->flags = PK_F_ADOPTED;
	assert_false(pk_trace_note_decode(note, size, &event));
	note->flags = 0;
	note->kind = PK_EVENT_ANSWER;
	assert_false(pk_trace_note_decode(note, size, &event));
	note->kind = PK_EVENT_EXEC;
	assert_true(pk_trace_note_decode(note, size, &event));
	note->text[note->path_len - 1] = 'x';
	assert_false(pk_trace_note_decode(note, size, &event));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_real_stream_gives_the_acts_of_its_script),
		TEST(a_program_is_named_as_the_hooks_would),
		TEST(long_arguments_are_cut_and_said_to_be),
		TEST(an_exec_that_is_told_after_its_return_is_no_loss),
		TEST(each_drop_counts_once),
		TEST(a_note_cannot_bring_a_verdict_or_an_event_of_the_hosts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
