/* Any recording must replay under its own policy and another, and teach a policy that loads, and a
 * baseline. */
#include "fuzz.h"

#include <sys/mman.h>
#include <zlib.h>

#include "base/text.h"
#include "tools/learn/draft.h"
#include "tools/learn/profile.h"

#define OWN                                                                                         \
	"{\"version\":1,\"extends\":null,\"limits\":{\"tasks\":9},\"tools\":{\"t\":{\"entry\":"     \
	"\"a*\"}},\"rules\":[{\"id\":\"r\",\"on\":[\"limit\",\"connect\"],\"action\":\"freeze\"}]," \
	"\"phases\":{\"a\":{\"tools\":{\"t\":null,\"v\":{\"entry\":\"c*\"}}},\"b\":{\"rules\":null}}}"
#define OTHER                                                                                    \
	"{\"version\":1,\"mode\":\"observe\",\"network\":{\"allow\":[\"*.a\",\"[::/1]:1-99\"]}," \
	"\"tools\":{\"u\":{\"entry\":\"b*\",\"exec\":[],\"network\":[]}},\"rules\":[{\"id\":"    \
	"\"r\",\"on\":\"exec\",\"where\":{\"arg\":\"*\"},\"score\":9,\"reason\":\"{argv}\"}],"   \
	"\"phases\":{\"a\":{\"mode\":null,\"tools\":null,\"rules\":[{\"id\":\"r\","              \
	"\"action\":\"kill\",\"scope\":\"call\"}]}}}"

static struct pk_policy *own;
static struct pk_policy *other;
/* A real one, unpacked. */
static struct pk_buf header;

static void set_up(void)
{
	__cleanup(pk_recorder_freep) struct pk_recorder *recorder = NULL;
	__autoclose int fd = memfd_create("header", MFD_CLOEXEC);
	struct pk_error error = {};
	gzFile file;

	REQUIRE(pk_policy_parse("own", OWN, strlen(OWN), &own, &error) == 0, error.text);
	REQUIRE(pk_policy_parse("other", OTHER, strlen(OTHER), &other, &error) == 0, error.text);
	REQUIRE(pk_recorder_new(fd, &(struct pk_recorded_run){own, "", .search = "a "},
				&recorder) == 0,
		"");
	lseek(fd, 0, SEEK_SET);
	file = gzdopen(dup(fd), "rb");
	pk_buf_reserve(&header, 1 << 16);
	pk_buf_truncate(&header, gzread(file, header.data, 1 << 16));
	gzclose(file);
}

/* zlib reads a plain file as it is. Input that starts like no recording is taken as frames. */
static struct pk_recording *open_input(const uint8_t *data, size_t size)
{
	size_t prefix = size && (*data == 'p' || *data == 0x1f) ? 0 : header.len;
	int fd = memfd_create("input", MFD_CLOEXEC);
	struct pk_recording *recording = NULL;
	struct pk_error error;

	REQUIRE(pwrite(fd, header.data, prefix, 0) >= 0 && pwrite(fd, data, size, prefix) >= 0, "");
	pk_recording_from_fd(fd, "fuzz", &recording, &error);
	return recording;
}

static void on_verdict(struct pk_replay *replay, const struct pk_verdict *verdict)
{
	check_verdict(replay->engine, verdict);
}

static void learn(struct pk_recording *recording)
{
	__cleanup(pk_survey_release) struct pk_survey survey = {.policy = pk_policy_ref(own)};
	__cleanup(pk_policy_unrefp) struct pk_policy *learned = NULL;
	__autobuf struct pk_buf notes = {};
	__autobuf struct pk_buf text = {};
	struct pk_error error;

	pk_survey_add(&survey, recording, NULL, &notes, &error);
	REQUIRE(pk_draft_write(&survey, true, &text, &notes, &error) == 0, error.text);
	REQUIRE(pk_policy_parse("learned", text.data, text.len, &learned, &error) == 0, error.text);
	for (size_t i = 0; i < learned->network.allow.count; i++)
		REQUIRE(!learned->network.allow.items[i].wildcard, text.data);
}

/* It reads its own text, and fails if that is no baseline. */
static void sum_up(struct pk_recording *recording)
{
	__cleanup(pk_profile_freep) struct pk_profile *profile = NULL;
	__autobuf struct pk_buf notes = {};
	__autobuf struct pk_buf text = {};
	struct pk_error error;
	int r = pk_profile_new(1, &profile, &error);

	r = r ?: pk_profile_add(profile, recording, &notes, &error);
	r = r ?: pk_profile_write(profile, &text, &notes, &error);
	REQUIRE(r == 0 || r == -E2BIG, error.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(pk_recording_freep) struct pk_recording *recording = NULL;
	struct pk_replay replay = {.on_verdict = on_verdict};
	__autobuf struct pk_buf lacks = {};
	struct pk_error error;

	if (!own)
		set_up();
	replay.recording = recording = open_input(data, size);
	replay.policy = size % 2 ? other : NULL;
	/* Learning loads every shipped policy, which is slow. */
	if (recording && size % 16 == 0)
		learn(recording);
	else if (recording && size % 16 == 1)
		sum_up(recording);
	else if (recording)
		pk_replay_run(&replay, &lacks, &error);
	return 0;
}
