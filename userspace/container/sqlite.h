/* Podman's database, from version 4.8 on. Only picket-start-gate can link this. */
#pragma once

#include "base/buf.h"

/* Appends the first column of the first row. The query has one parameter. */
int pk_sqlite_get(const char *file, const char *query, const char *parameter, struct pk_buf *out);
