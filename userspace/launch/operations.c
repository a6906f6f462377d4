#include "launch/operations.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>

#include "api/ended.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "journal/name.h"
#include "journal/reader.h"
#include "launch/call.h"
#include "launch/hide.h"

#define JOURNAL_PATIENCE (2 * PK_SEC)
#define FOLLOW_INTERVAL_MS 50
#define BATCH (64 << 10)

/* Appends the answer's body, or answers by itself. */
typedef int operation_fn(struct pk_session *session, const char *command, struct pk_buf *result,
			 struct pk_error *error);

static int relay(struct pk_session *session, const char *command, struct pk_buf *result,
		 struct pk_error *error)
{
	__autobuf struct pk_buf members = {};

	pk_json_string(&members, "id", session->request.id);
	return pk_session_ask(session, command, pk_buf_str(&members), result, error);
}

static void write_if_given(struct pk_buf *out, const char *key, const char *text)
{
	if (text)
		pk_json_string(out, key, text);
}

static void write_list(struct pk_buf *out, const char *key, const struct pk_strings *list)
{
	pk_json_array(out, key);
	for (size_t i = 0; i < list->count; i++)
		pk_json_string(out, NULL, list->items[i]);
	pk_json_array_end(out);
}

static void write_first_details(const struct pk_session *session, struct pk_buf *out)
{
	const struct pk_strings *labels = &session->request.labels;
	const struct pk_user *user = &session->peer.user;

	write_list(out, "allow", &session->request.allow);
	pk_json_object(out, "labels");
	for (size_t i = 0; i < labels->count; i++) {
		const char *value = strchr(labels->items[i], '=');
		__autofree char *key =
			strndup(labels->items[i], (size_t)(value - labels->items[i]));

		pk_json_string(out, key ?: "", value + 1);
	}
	pk_json_object_end(out);
	pk_json_uint(out, "gid", user->gid);
	pk_json_array(out, "groups");
	for (size_t i = 0; i < user->group_count; i++)
		pk_json_uint(out, NULL, user->groups[i]);
	pk_json_array_end(out);
}

/* What is large goes by a file, so that a worker of the daemon's reads it, and not its loop. */
static int ask_with_details(struct pk_session *session, const char *command, struct pk_buf *members,
			    struct pk_buf *result, struct pk_error *error)
{
	const struct pk_api_request *request = &session->request;
	__autoclose int file = memfd_create("details", MFD_CLOEXEC);
	__autobuf struct pk_buf details = {};
	char path[64];
	int r;

	pk_json_object(&details, NULL);
	write_if_given(&details, "policy", request->policy);
	write_if_given(&details, "policy_name", request->policy_name);
	write_list(&details, "hide", &request->hide);
	write_list(&details, "sources", &request->sources);
	if (request->operation == PK_API_CREATE)
		write_first_details(session, &details);
	pk_json_object_end(&details);
	if (details.failed || pk_fs_write_all(file, details.data, details.len) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), file);
	pk_json_string(members, "details", path);
	write_if_given(members, "phase", request->phase);
	r = pk_session_ask(session, command, pk_buf_str(members), result, error);
	return r < 0 || !request->hide.count ? r : pk_hide_everywhere(session, error);
}

static int create(struct pk_session *session, const char *command, struct pk_buf *result,
		  struct pk_error *error)
{
	struct pk_api_request *request = &session->request;
	__autobuf struct pk_buf members = {};
	uint64_t random;
	char token[24];

	if (getrandom(&random, sizeof(random), 0) < 0)
		return pk_fail_errno(error, -errno, "cannot get random bytes");
	snprintf(token, sizeof(token), "s-%016" PRIx64, random);
	request->name = request->name ?: pk_arena_strdup(&request->arena, token);
	pk_json_string(&members, "token", token);
	pk_json_double(&members, "lease", (double)request->lease / (double)PK_SEC);
	pk_json_bool(&members, "record", request->record);
	write_if_given(&members, "cgroup", request->cgroup);
	write_if_given(&members, "container", request->container);
	write_if_given(&members, "interface", request->interface);
	return ask_with_details(session, command, &members, result, error);
}

static int set(struct pk_session *session, const char *command, struct pk_buf *result,
	       struct pk_error *error)
{
	__autobuf struct pk_buf members = {};

	return ask_with_details(session, command, &members, result, error);
}

/* The daemon says null if it has no such sandbox, and false if the journal is yet to have it. */
static int report(struct pk_session *session, const char *command, struct pk_buf *result,
		  struct pk_error *error)
{
	uint64_t deadline = pk_clock_now() + JOURNAL_PATIENCE;
	int r = relay(session, command, result, error);

	while (r == 0 && pk_streq(result->data, "false") && pk_clock_now() < deadline) {
		usleep(5000);
		pk_buf_reset(result);
		r = relay(session, command, result, error);
	}
	if (r < 0 || result->data[0] == '{')
		return r;
	pk_buf_reset(result);
	return pk_ended_report(session->state_dir, session->request.name, session->peer.user.uid,
			       result, error);
}

static int remove_sandbox(struct pk_session *session, const char *command, struct pk_buf *result,
			  struct pk_error *error)
{
	int r = relay(session, command, result, error);

	return r == -ESRCH && session->was_cut_off ? report(session, "report", result, error) : r;
}

static int act(struct pk_session *session, const char *command, struct pk_buf *result,
	       struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *row = NULL;
	__autobuf struct pk_buf members = {};
	int r;

	pk_json_string(&members, "reason", session->request.reason);
	r = pk_session_ask(session, command, pk_buf_str(&members), result, error);
	if (r < 0 || pk_streq(command, "thaw"))
		return r == -EINVAL ? -EBUSY : r;
	row = cJSON_Parse(pk_buf_str(result));
	if (!pk_cgroup_await(pk_get_text(row, "cgroup"), pk_streq(command, "kill")))
		return pk_fail(error, -EIO,
			       "the request stands, but a task of %s is stuck in the kernel",
			       session->request.name);
	/* For its state now, which a sandbox that has gone with its cgroup no longer has. */
	pk_buf_reset(&members);
	if (pk_session_ask(session, "renew", "\"settled\":true", &members, error) == 0)
		members = PK_TAKE(*result, members);
	return 0;
}

static int call(struct pk_session *session, const char *command __maybe_unused,
		struct pk_buf *result __maybe_unused, struct pk_error *error)
{
	return pk_call_run(session, error);
}

static int send_recording(struct pk_session *session, const char *command,
			  struct pk_buf *result __maybe_unused, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *where = NULL;
	__autobuf struct pk_buf path = {};
	__autoclose int file = -1;
	char asker[32];
	ssize_t sent;
	size_t left;
	int r;

	snprintf(asker, sizeof(asker), "\"asker\":%" PRIu64, pk_clock_now() / PK_USEC);
	r = pk_session_ask_json(session, command, asker, &where, error);
	if (r < 0)
		return r;
	left = pk_get_count(where, "size");
	pk_buf_printf(&path, "%s/%s", session->state_dir, pk_get_text(where, "file"));
	file = open(pk_buf_str(&path), O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return pk_fail(error, -EIO, "cannot open the recording: %s", strerror(errno));
	session->has_answered = true;
	pk_answer_begin(session->connection, 200, "application/octet-stream", left);
	while (left && (sent = sendfile(session->connection, file, NULL, left)) > 0)
		left -= (size_t)sent;
	return 0;
}

/* A gap that is of no one sandbox may have cost anyone some records, but its reason is root's. */
static void write_record(const struct pk_session *session, const struct pk_record *record,
			 struct pk_buf *out)
{
	const cJSON *sandbox = pk_get(record->json, "sandbox");
	const char *name = session->request.name;
	uid_t user = session->peer.user.uid;

	if (record->type == PK_RECORD_GAP && !sandbox && user) {
		pk_record_write_gap(out, record->seq, record->time,
				    record->synthetic ? pk_get_text(record->json, "reason")
						      : "the daemon had a gap of its own",
				    record->synthetic ? pk_get_count(record->json, "lost") : 0);
	} else if (pk_record_is_for(record, user) &&
		   (!name || !sandbox || pk_name_matches(sandbox, name))) {
		pk_buf_append(out, record->line, record->len);
		pk_buf_putc(out, '\n');
	}
}

static int stream(struct pk_session *session, const char *command __maybe_unused,
		  struct pk_buf *out, struct pk_error *error)
{
	const struct pk_cursor after = {.seq = session->request.after};
	__autoclose int dir = pk_reader_open_dir(session->state_dir, error);
	__cleanup(pk_reader_freep) struct pk_reader *reader = NULL;
	struct pollfd hangup = {.fd = session->connection};
	const struct pk_record *record;
	int r;

	if (dir < 0 || pk_reader_new(dir, after.seq ? &after : NULL, &reader) < 0)
		return pk_fail(error, -EIO, "cannot read the journal");
	session->has_answered = true;
	r = pk_answer_begin(session->connection, 200, "application/x-ndjson", SIZE_MAX);
	while (r >= 0) {
		r = pk_reader_next(reader, &record);
		if (r > 0)
			write_record(session, record, out);
		if (r > 0 && out->len < BATCH)
			continue;
		if (out->failed || pk_fs_write_all(session->connection, out->data, out->len) < 0 ||
		    (r == 0 && (!session->request.follow || poll(&hangup, 1, FOLLOW_INTERVAL_MS))))
			break;
		pk_buf_reset(out);
		if (r == 0)
			pk_reader_reopen_dir(dir, session->state_dir, error);
	}
	return 0;
}

static const struct {
	operation_fn *carry_out;
	const char *command;
} operations[PK_API_OPERATIONS] = {
	[PK_API_LIST] = {relay, "ps"},
	[PK_API_CREATE] = {create, "create"},
	[PK_API_REPORT] = {report, "report"},
	[PK_API_SET] = {set, "set"},
	[PK_API_REMOVE] = {remove_sandbox, "remove"},
	[PK_API_RENEW] = {relay, "renew"},
	[PK_API_KILL] = {act, "kill"},
	[PK_API_FREEZE] = {act, "freeze"},
	[PK_API_THAW] = {act, "thaw"},
	[PK_API_CALL] = {call, NULL},
	[PK_API_CALL_REPORT] = {relay, "call_report"},
	[PK_API_RECORDING] = {send_recording, "recording"},
	[PK_API_RECORDS] = {stream, NULL},
};

int pk_operations_carry_out(struct pk_session *session, struct pk_error *error)
{
	enum pk_api_operation operation = session->request.operation;
	__autobuf struct pk_buf result = {};
	int r = operations[operation].carry_out(session, operations[operation].command, &result,
						error);

	if (r == 0 && !PK_TAKE(session->has_answered, true))
		pk_answer_json(session->connection, operation == PK_API_CREATE ? 201 : 200,
			       &result);
	return r;
}
