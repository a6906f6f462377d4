/*
 * Any bytes as a connection to the API, and as what a parser that was taken over hands on. Each
 * gives a clear error, or a request that can be carried out.
 */
#include "fuzz.h"

#include <sys/socket.h>

#include "api/http.h"
#include "base/fs.h"
#include "base/text.h"
#include "policy/policy.h"

/* What a socket holds with nobody reading. */
#define SENT_MAX (128 << 10)

static int check(const void *data, size_t size)
{
	__cleanup(pk_api_request_release) struct pk_api_request request = {};
	struct pk_error error = {};
	int r = pk_api_request_decode(data, size, &request, &error);

	if (r < 0)
		return r;
	REQUIRE(request.operation < PK_API_OPERATIONS, "operation");
	if (request.operation == PK_API_CREATE && request.name)
		REQUIRE(!strchr(request.name, '/') && *request.name != '.', request.name);
	if (request.operation == PK_API_CALL)
		REQUIRE(request.name && request.argv.count &&
				!request.argv.items[request.argv.count],
			"argv");
	else if (request.policy_name && !request.policy)
		REQUIRE(!pk_policy_names_a_file(request.policy_name), request.policy_name);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(pk_api_request_release) struct pk_api_request request = {};
	__autobuf struct pk_buf parsed = {};
	struct pk_error error = {};
	int pair[2], r;

	check(data, size);
	if (size > SENT_MAX)
		return 0;
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0, "socketpair");
	REQUIRE(pk_fs_write_all(pair[0], data, size) == 0, "write");
	shutdown(pair[0], SHUT_WR);
	r = pk_http_read(pair[1], &request, &error);
	close(pair[0]);
	REQUIRE(r == 0 || (*error.text && pk_api_status_of(r) < 500), error.text);

	pk_api_request_encode(&request, r, &error, &parsed);
	r = check(parsed.data, parsed.len) ?: r;
	REQUIRE(r == 0 || pk_api_status_of(r) < 500, "a fault of the client's");
	return 0;
}
