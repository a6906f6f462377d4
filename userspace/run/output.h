/* A file that root writes for the harness, in a place where the sandbox may be able to write too.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

struct pk_output {
	int fd;
	int dir; /* -1 for a stream, such as /dev/stdout */
	char name[NAME_MAX + 1];
};

#define PK_OUTPUT_CLOSED            \
	{                           \
		.fd = -1, .dir = -1 \
	}

/* Makes or empties the file. It follows no link, hard or soft, that a sandbox could have planted.
 */
int pk_output_open(const char *path, struct pk_output *output, struct pk_error *error);
/* Once the sandbox is dead: makes the name hold just this, whatever the sandbox did to it. */
int pk_output_replace(struct pk_output *output, const void *data, size_t len);
/* Likewise, but with what was written to `fd`. */
int pk_output_keep(struct pk_output *output);
void pk_output_close(struct pk_output *output);
