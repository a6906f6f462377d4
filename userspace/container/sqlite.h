/* Podman's database, from version 4.8 on. The library is loaded only by the process that needs it.
 */
#pragma once

#include "base/buf.h"

/* Returns the library, or NULL. Podman depends on it. Call this before changing root. */
void *pk_sqlite_load(void);

/* Appends the first column of the first row. The query has one parameter. */
int pk_sqlite_get(void *library, const char *file, const char *query, const char *parameter,
		  struct pk_buf *out);
