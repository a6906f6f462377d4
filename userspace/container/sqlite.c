#include "container/sqlite.h"

#include <sqlite3.h>

#define BUSY_MS 3000

int pk_sqlite_get(const char *file, const char *query, const char *parameter, struct pk_buf *out)
{
	sqlite3_stmt *statement = NULL;
	sqlite3 *database = NULL;
	int r;

	if (access(file, R_OK) < 0)
		return -errno;
	r = sqlite3_open_v2(file, &database, SQLITE_OPEN_READONLY, NULL);
	r = r ?: sqlite3_busy_timeout(database, BUSY_MS);
	r = r ?: sqlite3_prepare_v2(database, query, -1, &statement, NULL);
	r = r ?: sqlite3_bind_text(statement, 1, parameter, -1, SQLITE_STATIC);
	r = r ?: sqlite3_step(statement);
	if (r == SQLITE_ROW)
		pk_buf_puts(out, (const char *)sqlite3_column_text(statement, 0) ?: "");
	sqlite3_finalize(statement);
	sqlite3_close(database);

	if (r == SQLITE_ROW)
		return 0;
	if (r == SQLITE_BUSY)
		return -EBUSY;
	return r == SQLITE_DONE ? -ENOENT : -EBADMSG;
}
