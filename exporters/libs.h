/*
 * libcurl brings some thirty libraries with it, and none of them belongs in a root process. So
 * picket is not linked to it, and the exporter loads it once it is no longer root.
 */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <openssl/hmac.h>

#include "base/error.h"

/* clang-format off */
#define PK_CURL_FUNCTIONS(X) \
	X(global_init) X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_cleanup) \
	X(easy_strerror) X(easy_send) X(easy_recv) X(slist_append) X(slist_free_all)
/* clang-format on */

struct pk_libs {
#define MEMBER(name) __typeof__(curl_##name) *(name);
	PK_CURL_FUNCTIONS(MEMBER)
#undef MEMBER
	__typeof__(HMAC) *hmac;
	__typeof__(EVP_sha256) *sha256;
};

/* Each may be called again, but not once there are threads. Both refuse to work for root. */
int pk_libs_load_curl(struct pk_libs *libs, struct pk_error *error);
int pk_libs_load_crypto(struct pk_libs *libs, struct pk_error *error);
