#include "api/request.h"

#include <ctype.h>
#include <limits.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/text.h"
#include "bpf/events.h"
#include "model/traceparent.h"
#include "policy/policy.h"

#define NAME_LEN_MAX 64
#define WORD_MAX 512
#define LABELS_MAX 32
#define HIDDEN_AT_ONCE 256
#define HIDDEN_BYTES_AT_ONCE (32 << 10)
#define LEASE_MIN (100 * PK_MSEC)

static const struct status {
	int status;
	int error;
	const char *text;
} statuses[] = {
	{200, 0, "OK"},
	{201, 0, "Created"},
	{400, EINVAL, "Bad Request"},
	{403, EPERM, "Forbidden"},
	{404, ESRCH, "Not Found"},
	{405, EOPNOTSUPP, "Method Not Allowed"},
	{408, ETIME, "Request Timeout"},
	{409, EBUSY, "Conflict"},
	{409, EEXIST, "Conflict"},
	{409, ENOTUNIQ, "Conflict"},
	{413, E2BIG, "Content Too Large"},
	{429, EDQUOT, "Too Many Requests"},
	{429, EUSERS, "Too Many Requests"},
	{503, EAGAIN, "Service Unavailable"},
	{500, EIO, "Internal Server Error"},
};

static const struct status *find_status(int status, int error)
{
	const struct status *row = statuses;

	while (row < statuses + ARRAY_SIZE(statuses) - 1 && row->status != status &&
	       row->error != error)
		row++;
	return row;
}

int pk_api_status_of(int error)
{
	return find_status(0, -error)->status;
}

int pk_api_error_of(int status)
{
	return -find_status(status, -1)->error;
}

const char *pk_api_status_text(int status)
{
	return find_status(status, -1)->text;
}

void pk_api_request_release(struct pk_api_request *request)
{
	pk_arena_release(&request->arena);
}

/* A reader's list ends with NULL. */
static void code_strings(struct pk_codec *codec, struct pk_arena *arena, struct pk_strings *list)
{
	pk_codec_number(codec, &list->count);
	if (pk_codec_check(codec, list->count <= codec->len))
		list->items = PK_ARENA_NEW(arena, const char *, list->count + 1);
	pk_codec_check(codec, list->items);
	for (size_t i = 0; i < list->count && !codec->failed; i++) {
		pk_codec_text(codec, &list->items[i]);
		pk_codec_check(codec, list->items[i]);
	}
}

static void code_request(struct pk_codec *codec, struct pk_api_request *it, unsigned int *error,
			 const char **text)
{
	const char **const texts[] = {
		text,	     &it->name,	     &it->policy,      &it->policy_name, &it->phase,
		&it->cgroup, &it->container, &it->reason,      &it->id,		 &it->tool,
		&it->user,   &it->cwd,	     &it->traceparent, &it->interface};
	struct pk_strings *const lists[] = {&it->allow, &it->labels, &it->hide,
					    &it->argv,	&it->env,    &it->sources};
	uint64_t *const numbers[] = {&it->lease, &it->timeout, &it->umask, &it->max_output,
				     &it->after};
	bool *const switches[] = {&it->record, &it->base64, &it->follow};

	pk_codec_begin(codec);
	pk_codec_number(codec, error);
	pk_codec_number(codec, &it->operation);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		pk_codec_text(codec, texts[i]);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		code_strings(codec, &it->arena, lists[i]);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		pk_codec_number(codec, numbers[i]);
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
		pk_codec_number(codec, switches[i]);
	pk_codec_bytes(codec, &it->input, &it->input_len);
	pk_codec_end(codec);
}

void pk_api_request_encode(struct pk_api_request *request, int r, const struct pk_error *error,
			   struct pk_buf *out)
{
	code_request(&(struct pk_codec){.out = out}, r < 0 ? &(struct pk_api_request){} : request,
		     &(unsigned int){(unsigned int)-MIN(r, 0)},
		     &(const char *){r < 0 ? error->text : NULL});
}

static bool is_name(const char *name)
{
	size_t len = 0;

	while (isalnum((unsigned char)name[len]) || (len && name[len] && strchr("_.-", name[len])))
		len++;
	return len && len <= NAME_LEN_MAX && !name[len];
}

static bool is_call_id(const char *id)
{
	size_t len = 0;

	while (isgraph((unsigned char)id[len]))
		len++;
	return len && len < PK_CALL_ID_MAX && !id[len];
}

static bool is_path(const char *path)
{
	return !path || (*path == '/' && strlen(path) < PATH_MAX);
}

static bool are_pairs(const struct pk_strings *list, size_t longest)
{
	for (size_t i = 0; i < list->count; i++)
		if (*list->items[i] == '=' || !strchr(list->items[i], '=') ||
		    strlen(list->items[i]) > longest)
			return false;
	return true;
}

static const char *fault_of_sandbox(const struct pk_api_request *it)
{
	if (it->operation == PK_API_CREATE && it->name && !is_name(it->name))
		return "a sandbox's name has up to 64 letters, digits, '_', '.' and '-', and starts with a letter or digit";
	/* The daemon would read a file of that name as root. */
	if (it->policy_name && !it->policy && pk_policy_names_a_file(it->policy_name))
		return "\"policy\" is a policy's name, or the policy itself: the daemon reads no file of yours";
	if (it->labels.count > LABELS_MAX || !are_pairs(&it->labels, WORD_MAX / 2))
		return "a sandbox has up to 32 labels, each a KEY=VALUE of up to 256 bytes";
	if (it->lease && it->lease < LEASE_MIN)
		return "a lease lasts at least 0.1 s";
	if (it->cgroup && it->container)
		return "give a cgroup or a container, and not both";
	if (it->sources.count && !it->interface)
		return "sources are the addresses behind an interface: name that too";
	if (it->operation == PK_API_SET && !it->phase && !it->policy && !it->policy_name &&
	    !it->hide.count)
		return "there is nothing to change: give a phase or a policy";
	return NULL;
}

static const char *fault_of_call(const struct pk_api_request *it)
{
	if (!it->argv.count || !*it->argv.items[0])
		return "a call needs \"argv\": the command and its arguments";
	if (it->id && !is_call_id(it->id))
		return "a call's id has 1 to 128 printable ASCII characters, and no blank";
	if (it->traceparent && !pk_traceparent_is_valid(it->traceparent))
		return "\"traceparent\" must be as the W3C has it: 00-TRACE-SPAN-FLAGS, in lower-case hex";
	if (!are_pairs(&it->env, SIZE_MAX))
		return "each of \"env\" needs a name";
	return it->max_output > PK_API_OUTPUT_MAX ? "\"max_output\" is at most 16 MiB" : NULL;
}

static const char *fault_of(const struct pk_api_request *it)
{
	const char *const words[] = {it->name,	    it->policy_name, it->phase,
				     it->container, it->reason,	     it->id,
				     it->tool,	    it->user,	     it->interface};
	bool are_paths = is_path(it->cwd) && is_path(it->cgroup);
	size_t hidden_bytes = 0;

	if (it->operation >= PK_API_OPERATIONS ||
	    (!it->name && it->operation > PK_API_CREATE && it->operation != PK_API_RECORDS))
		return "the request names no sandbox";
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (words[i] && strlen(words[i]) > WORD_MAX)
			return "a name, an id or a reason may have at most 512 bytes";
	for (size_t i = 0; i < it->hide.count; i++) {
		are_paths &= is_path(it->hide.items[i]);
		hidden_bytes += strlen(it->hide.items[i]);
	}
	if (!are_paths)
		return "\"cwd\", \"cgroup\" and \"hide\" take absolute paths, of less than 4,096 bytes";
	if (it->hide.count > HIDDEN_AT_ONCE || hidden_bytes > HIDDEN_BYTES_AT_ONCE)
		return "one request may hide at most 256 paths, of 32 KiB in all";
	return it->operation == PK_API_CALL ? fault_of_call(it) : fault_of_sandbox(it);
}

int pk_api_request_decode(const void *data, size_t len, struct pk_api_request *request,
			  struct pk_error *error)
{
	struct pk_codec codec = {.data = data, .len = len};
	const char *text = NULL;
	unsigned int code = 0;

	code_request(&codec, request, &code, &text);
	if (codec.failed || !len)
		return pk_fail(error, -EINVAL, "the request could not be parsed");
	if (code)
		return pk_fail(error, -(int)MIN(code, 4095), "%s", text ?: "");
	text = fault_of(request);
	return text ? pk_fail(error, -EINVAL, "%s", text) : 0;
}
