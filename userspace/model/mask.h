/*
 * Hides tokens and passwords in a command line before it is written anywhere. It goes by shape:
 * the values of options, variables, headers and URL parameters with telling names, the password of
 * a URL, and tokens with a known prefix. A secret of no known shape gets through.
 */
#pragma once

#include "base/buf.h"

#define PK_MASK "***"

/*
 * Appends the arguments, each ended by a NUL, as they came. It may stop once `out` is longer than
 * `enough`: what it has written by then is the same as if it had gone on.
 */
void pk_mask_argv(const char *argv, size_t len, size_t enough, struct pk_buf *out);
