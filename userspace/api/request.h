/* One request to the API, as the parser hands it to the process that carries it out. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "policy/arena.h"
#include "policy/string_list.h"

/* In the state directory. The first is a link to the second, whose directory calls cannot see. */
#define PK_API_SOCKET "api.sock"
#define PK_API_DIR "api"
#define PK_API_SOCKET_FILE PK_API_DIR "/socket"
#define PK_API_HELPER "picket-api"

#define PK_API_BODY_MAX (1U << 20)
#define PK_API_OUTPUT_DEFAULT (1U << 20)
#define PK_API_OUTPUT_MAX (16U << 20)
#define PK_API_SEND_SECONDS 10

/* On a call's fourth descriptor: with a signal's number, it is for the whole process group. */
#define PK_API_SIGNAL_GROUP 0x80

enum pk_api_operation {
	PK_API_LIST,
	PK_API_CREATE,
	PK_API_REPORT,
	PK_API_SET,
	PK_API_REMOVE,
	PK_API_RENEW,
	PK_API_KILL,
	PK_API_FREEZE,
	PK_API_THAW,
	PK_API_CALL,
	PK_API_CALL_REPORT,
	PK_API_RECORDING,
	PK_API_RECORDS,
	PK_API_OPERATIONS,
};

/* docs/openapi.json says what each means. Text that was not given is NULL. */
struct pk_api_request {
	enum pk_api_operation operation;
	const char *name;

	const char *policy; /* merged, and known to compile */
	const char *policy_name;
	const char *phase;
	struct pk_strings allow;
	struct pk_strings labels; /* KEY=VALUE */
	struct pk_strings hide;
	uint64_t lease;
	bool record;
	const char *cgroup;
	const char *container;
	const char *interface;
	struct pk_strings sources;
	const char *reason;

	struct pk_strings argv;
	struct pk_strings env; /* KEY=VALUE */
	const char *id;
	const char *tool;
	const char *user;
	const char *cwd;
	const char *traceparent;
	uint64_t timeout;
	uint64_t umask;
	uint64_t max_output;
	bool base64;
	const void *input;
	size_t input_len;

	uint64_t after;
	bool follow;

	struct pk_arena arena;
};

void pk_api_request_release(struct pk_api_request *request);

/* Appends the request; or if `r` is an error, that. */
void pk_api_request_encode(struct pk_api_request *request, int r, const struct pk_error *error,
			   struct pk_buf *out);
/*
 * Returns the error that was encoded, or checks the request: the parser is not trusted. Text
 * points into `data`.
 */
int pk_api_request_decode(const void *data, size_t len, struct pk_api_request *request,
			  struct pk_error *error);

/* The HTTP status that stands for an error, and back. */
int pk_api_status_of(int error);
int pk_api_error_of(int status);
const char *pk_api_status_text(int status);
