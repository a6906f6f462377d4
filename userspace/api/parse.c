#include "api/parse.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <resolv.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/read.h"

#define SEGMENTS_MAX 5
#define DURATION_MAX (366 * 86400.0) /* seconds */

struct body {
	struct pk_api_request request;
	bool is_escaped; /* argv, env and cwd are percent-encoded */
};

#define AT(member) offsetof(struct body, request.member)

static int read_duration(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	if (node->type != PK_NODE_NUMBER)
		return pk_read_period(reader, node, target);
	if (!(node->number >= 0.001 && node->number <= DURATION_MAX))
		return pk_read_mismatch(reader, node, "from 0.001 seconds to a year");
	*(uint64_t *)target = (uint64_t)(node->number * (double)PK_SEC);
	return 0;
}

/* Unlike a policy's, a command's words may be empty. */
static int read_text(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	*(const char **)target = node->text;
	return pk_read_expect(reader, node, PK_NODE_STRING);
}

static int read_texts(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *list = target;

	return pk_read_expect(reader, node, PK_NODE_LIST)
		       ?: pk_read_list(reader, node, read_text, sizeof(*list->items), &list->items,
				       &list->count);
}

/* An object, or a list of KEY=VALUE. */
static int read_pairs(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *list = target;

	if (node->type != PK_NODE_OBJECT)
		return read_texts(reader, node, target);
	list->items = PK_ARENA_NEW(reader->arena, const char *, node->count + 1);
	pk_node_for_each(member, node) {
		__autobuf struct pk_buf pair = {};

		if (member->type != PK_NODE_STRING || strchr(member->key, '='))
			return pk_read_mismatch(reader, member, "text, under a key with no '='");
		pk_buf_printf(&pair, "%s=%s", member->key, member->text);
		if (!list->items || pair.failed ||
		    !(list->items[list->count++] = pk_arena_strdup(reader->arena, pair.data)))
			return pk_read_no_memory(reader);
	}
	return 0;
}

/* Only as far as the daemon can be spared: the phase and `allow` are checked there. */
static int compile(struct pk_doc_reader *reader, const struct pk_strings *texts,
		   struct pk_api_request *request)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	struct pk_policy_options options = {.bases = {texts->items + 1, texts->count - 1}};
	int r;

	request->policy_name = request->policy_name ?: "inline";
	r = pk_policy_parse_with(request->policy_name, texts->items[0], strlen(texts->items[0]),
				 &options, &policy, reader->error);
	if (r < 0)
		return r;
	request->policy = pk_arena_strdup(reader->arena, policy->json);
	return request->policy ? 0 : pk_read_no_memory(reader);
}

static int read_policy(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_api_request *request = target;
	__autobuf struct pk_buf text = {};
	struct pk_strings texts = {};

	if (node->type == PK_NODE_STRING)
		return pk_read_string(reader, node, &request->policy_name);
	if (node->type == PK_NODE_LIST && node->count)
		return read_texts(reader, node, &texts) ?: compile(reader, &texts, request);
	if (node->type != PK_NODE_OBJECT)
		return pk_read_mismatch(reader, node,
					"a name, a policy, or the texts of its files");
	pk_node_write(node, &text);
	return compile(reader, &(struct pk_strings){&(const char *){pk_buf_str(&text)}, 1},
		       request);
}

static int read_encoding(struct pk_doc_reader *reader, const struct pk_node *node, void *base64)
{
	static const char *const encodings[] = {"text", "base64"};
	int r = pk_read_choice(reader, node, "encoding", encodings, ARRAY_SIZE(encodings));

	*(bool *)base64 = r == 1;
	return MIN(r, 0);
}

static int read_input(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_api_request *request = target;
	int len = pk_read_expect(reader, node, PK_NODE_STRING);
	unsigned char *bytes;

	if (len < 0)
		return len;
	request->input = node->text;
	request->input_len = strlen(node->text);
	if (!request->base64)
		return 0;
	bytes = PK_ARENA_NEW(reader->arena, unsigned char, request->input_len + 1);
	if (!bytes)
		return pk_read_no_memory(reader);
	len = b64_pton(node->text, bytes, request->input_len + 1);
	if (len < 0)
		return pk_read_fail(reader, node, "\"stdin\" is not base64");
	request->input = bytes;
	request->input_len = (size_t)len;
	return 0;
}

static int read_umask(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 0, 0777, target);
}

/* A key may rely on those above it. */
static const struct pk_key create_keys[] = {
	{"name", read_text, AT(name)},
	{"policy_name", pk_read_string, AT(policy_name)},
	{"policy", read_policy, 0},
	{"allow", pk_read_strings, AT(allow)},
	{"labels", read_pairs, AT(labels)},
	{"phase", pk_read_string, AT(phase)},
	{"lease", read_duration, AT(lease)},
	{"hide", pk_read_strings, AT(hide)},
	{"record", pk_read_bool, AT(record)},
	{"cgroup", pk_read_string, AT(cgroup)},
	{"container", pk_read_string, AT(container)},
	{"interface", pk_read_string, AT(interface)},
	{"sources", pk_read_strings, AT(sources)},
	{},
};

static const struct pk_key set_keys[] = {
	{"policy_name", pk_read_string, AT(policy_name)},
	{"policy", read_policy, 0},
	{"phase", pk_read_string, AT(phase)},
	{"hide", pk_read_strings, AT(hide)},
	{},
};

static const struct pk_key action_keys[] = {{"reason", read_text, AT(reason)}, {}};
static const struct pk_key no_keys[] = {{}};

static const struct pk_key call_keys[] = {
	{"argv", read_texts, AT(argv)},
	{"env", read_pairs, AT(env)},
	{"cwd", pk_read_string, AT(cwd)},
	{"percent_encoded", pk_read_bool, offsetof(struct body, is_escaped)},
	{"id", read_text, AT(id)},
	{"tool", pk_read_string, AT(tool)},
	{"timeout", read_duration, AT(timeout)},
	{"user", pk_read_string, AT(user)},
	{"umask", read_umask, AT(umask)},
	{"traceparent", pk_read_string, AT(traceparent)},
	{"hide", pk_read_strings, AT(hide)},
	{"max_output", pk_read_size, AT(max_output)},
	{"encoding", read_encoding, AT(base64)},
	{"stdin", read_input, 0},
	{},
};

/* The first "*" is the sandbox's name, and the second a call's id. */
static const struct route {
	const char *method;
	const char *segments[SEGMENTS_MAX];
	enum pk_api_operation operation;
	const struct pk_key *keys;
} routes[] = {
	{"GET", {"v1", "sandboxes"}, PK_API_LIST, no_keys},
	{"POST", {"v1", "sandboxes"}, PK_API_CREATE, create_keys},
	{"GET", {"v1", "sandboxes", "*"}, PK_API_REPORT, no_keys},
	{"PATCH", {"v1", "sandboxes", "*"}, PK_API_SET, set_keys},
	{"DELETE", {"v1", "sandboxes", "*"}, PK_API_REMOVE, no_keys},
	{"POST", {"v1", "sandboxes", "*", "renew"}, PK_API_RENEW, no_keys},
	{"POST", {"v1", "sandboxes", "*", "kill"}, PK_API_KILL, action_keys},
	{"POST", {"v1", "sandboxes", "*", "freeze"}, PK_API_FREEZE, action_keys},
	{"POST", {"v1", "sandboxes", "*", "thaw"}, PK_API_THAW, action_keys},
	{"POST", {"v1", "sandboxes", "*", "calls"}, PK_API_CALL, call_keys},
	{"GET", {"v1", "sandboxes", "*", "calls", "*"}, PK_API_CALL_REPORT, no_keys},
	{"GET", {"v1", "sandboxes", "*", "recording"}, PK_API_RECORDING, no_keys},
	{"GET", {"v1", "records"}, PK_API_RECORDS, no_keys},
};

static int unescape(struct pk_doc_reader *reader, const char **text)
{
	size_t len = 0;
	__autofree char *plain = *text ? evhttp_uridecode(*text, false, &len) : NULL;

	if (!*text)
		return 0;
	if (plain && strlen(plain) != len)
		return pk_fail(reader->error, -EINVAL,
			       "%%00 cannot be part of a name or an argument");
	*text = plain ? pk_arena_strdup(reader->arena, plain) : NULL;
	return *text ? 0 : pk_read_no_memory(reader);
}

static int unescape_all(struct pk_doc_reader *reader, struct pk_strings *list)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < list->count; i++)
		r = unescape(reader, &list->items[i]);
	return r;
}

static bool leads_to(const struct route *route, const char *const segments[SEGMENTS_MAX])
{
	for (size_t i = 0; i < SEGMENTS_MAX; i++)
		if (!route->segments[i] != !segments[i] ||
		    (segments[i] && !pk_streq(route->segments[i], "*") &&
		     !pk_streq(route->segments[i], segments[i])))
			return false;
	return true;
}

static int find_route(struct pk_doc_reader *reader, const char *method, char *path,
		      struct pk_api_request *request, const struct route **result)
{
	const char *segments[SEGMENTS_MAX];
	__autobuf struct pk_buf others = {};
	char *rest = path;
	bool is_longer;

	for (size_t i = 0; i < SEGMENTS_MAX; i++)
		segments[i] = strtok_r(i ? NULL : path, "/", &rest);
	is_longer = strtok_r(NULL, "/", &rest);
	for (const struct route *route = routes; !is_longer && route < routes + ARRAY_SIZE(routes);
	     route++) {
		if (!leads_to(route, segments))
			continue;
		pk_buf_printf(&others, "%s%s", others.len ? ", " : "", route->method);
		if (!pk_streq(route->method, method))
			continue;
		*result = route;
		request->operation = route->operation;
		request->name = segments[2];
		request->id = segments[4];
		return unescape(reader, &request->name) ?: unescape(reader, &request->id);
	}
	if (others.len)
		return pk_fail(reader->error, -EOPNOTSUPP, "this path takes only %s", others.data);
	return pk_fail(reader->error, -ESRCH, "there is no such path; see docs/openapi.json");
}

static int read_parameter(struct pk_doc_reader *reader, const struct evkeyval *given,
			  struct pk_api_request *request)
{
	int choice = pk_choice_index("false|true|0|1", given->value);

	if (request->operation != PK_API_RECORDS)
		return pk_fail(reader->error, -EINVAL, "this path takes no parameters");
	if (pk_streq(given->key, "sandbox")) {
		request->name = pk_arena_strdup(reader->arena, given->value);
		return request->name ? 0 : pk_read_no_memory(reader);
	}
	if (pk_streq(given->key, "follow") && choice >= 0) {
		request->follow = choice % 2;
		return 0;
	}
	if (pk_streq(given->key, "after") &&
	    pk_units_parse_count(given->value, UINT64_MAX, &request->after) == 0)
		return 0;
	return pk_fail(
		reader->error, -EINVAL,
		"the parameters are after=SEQ, follow=true and sandbox=NAME, and not %.80s=%.80s",
		given->key, given->value);
}

static int read_query(struct pk_doc_reader *reader, const char *query,
		      struct pk_api_request *request)
{
	__cleanup(evhttp_clear_headers) struct evkeyvalq all = TAILQ_HEAD_INITIALIZER(all);
	const struct evkeyval *given;
	int r = 0;

	if (evhttp_parse_query_str(query, &all) < 0)
		return pk_fail(reader->error, -EINVAL, "each parameter must be KEY=VALUE");
	TAILQ_FOREACH(given, &all, next)
		r = r ?: read_parameter(reader, given, request);
	return r;
}

int pk_api_parse(const char *method, const char *target, const char *text, size_t len,
		 struct pk_api_request *request, struct pk_error *error)
{
	struct body body = {.request = {.umask = 022, .max_output = PK_API_OUTPUT_DEFAULT}};
	struct pk_doc_reader reader = {.arena = &body.request.arena, .error = error};
	char *query = pk_arena_strdup(reader.arena, target);
	char *path = strsep(&query, "?");
	const struct route *route = routes;
	struct pk_node *node = NULL;
	int r = path ? find_route(&reader, method, path, &body.request, &route)
		     : pk_read_no_memory(&reader);

	if (r == 0 && query)
		r = read_query(&reader, query, &body.request);
	if (r == 0 && len && pk_doc_parse(reader.arena, "the request", text, len, &node, error) < 0)
		r = -EINVAL;
	if (r == 0 && node && pk_read_object(&reader, node, route->keys, &body) < 0)
		r = -EINVAL;
	if (r == 0 && body.is_escaped)
		r = unescape_all(&reader, &body.request.argv)
			    ?: unescape_all(&reader, &body.request.env)
				       ?: unescape(&reader, &body.request.cwd);
	*request = body.request;
	return r;
}
