/* How a failure travels: a negative errno, and a sentence written where the context is known. */
#pragma once

#include "base/macro.h"

struct pk_error {
	char text[1024];
};

/* Both write `error` and return `code`; the second appends strerror(-code). */
int pk_fail(struct pk_error *error, int code, const char *format, ...) __printf(3, 4);
int pk_fail_errno(struct pk_error *error, int code, const char *format, ...) __printf(3, 4);

/* Writes "picket: ...\n" to stderr, made safe for a terminal. */
void pk_log(const char *format, ...) __printf(1, 2);
