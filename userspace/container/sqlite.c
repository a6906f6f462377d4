#include "container/sqlite.h"

#include <dlfcn.h>
#include <sqlite3.h>

#define BUSY_MS 3000

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

void *pk_sqlite_load(void)
{
	return dlopen("libsqlite3.so.0", RTLD_NOW | RTLD_LOCAL);
}

int pk_sqlite_get(void *library, const char *file, const char *query, const char *parameter,
		  struct pk_buf *out)
{
	sqlite3_stmt *statement = NULL;
	sqlite3 *database = NULL;
	int r;

	if (access(file, R_OK) < 0)
		return -errno;
	if (!library)
		return -ELIBACC;
	r = CALL(sqlite3_open_v2, file, &database, SQLITE_OPEN_READONLY, NULL);
	r = r ?: CALL(sqlite3_busy_timeout, database, BUSY_MS);
	r = r ?: CALL(sqlite3_prepare_v2, database, query, -1, &statement, NULL);
	r = r ?: CALL(sqlite3_bind_text, statement, 1, parameter, -1, SQLITE_STATIC);
	r = r ?: CALL(sqlite3_step, statement);
	if (r == SQLITE_ROW)
		pk_buf_puts(out, (const char *)CALL(sqlite3_column_text, statement, 0) ?: "");
	CALL(sqlite3_finalize, statement);
	CALL(sqlite3_close, database);

	if (r == SQLITE_ROW)
		return 0;
	if (r == SQLITE_BUSY)
		return -EBUSY;
	return r == SQLITE_DONE ? -ENOENT : -EBADMSG;
}
