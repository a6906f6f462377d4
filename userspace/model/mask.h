/*
 * Hides tokens and passwords in a command line before it is written anywhere. It goes by shape:
 * the values of options, variables, headers and URL parameters with telling names, the password of
 * a URL, and tokens with a known prefix. A secret of no known shape gets through.
 */
#pragma once

#include "base/buf.h"

#define PK_MASK "***"

/* Appends the arguments, each ended by a NUL, as they came. */
void pk_mask_argv(const char *argv, size_t len, struct pk_buf *out);
