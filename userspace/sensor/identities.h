/*
 * The files that a policy's paths led to, from one root directory. They are kept in a byte string
 * with a checksum, by path, so that they can be saved, and can serve under another policy.
 */
#pragma once

#include "base/buf.h"
#include "bpf/wire.h"
#include "policy/files.h"

#define PK_IDENTITIES_MAX (8U << 20) /* bytes */

typedef int pk_identify_fn(void *context, int fd, struct pk_file_id *file);
/* With `linked`, the file lies elsewhere, and a link in the entry's directory leads to it. */
typedef int pk_identity_fn(void *context, const struct pk_file_entry *entry,
			   const struct pk_file_id *file, bool linked);

/* As pk_paths_identify(). */
int pk_identities_resolve(const struct pk_files *files, int root, const struct pk_buf *known,
			  struct pk_buf *identities, pk_identify_fn *identify, void *context);

/*
 * Visits each file that an entry of `files` stands for, those of entries that deny last, until
 * `visit` fails. -EBADMSG if the string is damaged.
 */
int pk_identities_for_each(const struct pk_buf *identities, const struct pk_files *files,
			   pk_identity_fn *visit, void *context);
