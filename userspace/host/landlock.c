#include "host/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "host/realpath.h"

/* Newer than the headers of Linux 6.1. */
#ifndef LANDLOCK_ACCESS_FS_TRUNCATE
#define LANDLOCK_ACCESS_FS_TRUNCATE (1ULL << 14)
#endif

#define READS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITES                                                            \
	(LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_TRUNCATE |    \
	 LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE | \
	 LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_DIR |     \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |     \
	 LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK |   \
	 LANDLOCK_ACCESS_FS_MAKE_SYM)

int pk_landlock_abi(struct pk_error *error)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	if (abi > 0)
		return (int)abi;
	if (errno == EOPNOTSUPP)
		return pk_fail(error, -errno,
			       "Landlock is switched off: add landlock to the kernel's lsm= list");
	if (errno == ENOSYS)
		return pk_fail(
			error, -errno,
			"Landlock is absent: it takes a kernel with CONFIG_SECURITY_LANDLOCK, "
			"and no seccomp filter that hides it");
	return pk_fail_errno(error, -errno, "Landlock cannot be used");
}

static uint64_t rights_of(uint32_t access)
{
	return (access & PK_ACCESS_READ ? READS : 0) | (access & PK_ACCESS_WRITE ? WRITES : 0);
}

static int add_rule(int ruleset, int root, const char *path, bool is_directory, uint64_t rights)
{
	__autoclose int fd =
		pk_real_path_open(root, path, O_PATH | (is_directory ? O_DIRECTORY : 0));
	struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = fd};

	/* It has gone since the plan was made. */
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
		return 0;
	if (fd < 0)
		return fd;
	/* EBADFD is for such as a namespace's file, which Landlock always allows. */
	if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return errno == EBADFD ? 0 : -errno;
	return 0;
}

int pk_landlock_build(const struct pk_grant_plan *plan, int root, int abi, struct pk_error *error)
{
	static const uint64_t of_extent[] = {
		[PK_GRANT_TREE] = READS | WRITES,
		[PK_GRANT_FILE] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
				  LANDLOCK_ACCESS_FS_TRUNCATE,
		[PK_GRANT_LISTING] = LANDLOCK_ACCESS_FS_READ_DIR,
	};
	/* Unless it is granted, no file may change its directory. It never gains a right by that.
	 */
	uint64_t moves = abi >= PK_LANDLOCK_MOVES ? LANDLOCK_ACCESS_FS_REFER : 0;
	uint64_t handled = rights_of(plan->refuses) &
			   ~(abi >= PK_LANDLOCK_TRUNCATES ? 0 : LANDLOCK_ACCESS_FS_TRUNCATE);
	struct landlock_ruleset_attr attributes = {.handled_access_fs = handled | moves};
	__autoclose int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
	int r = ruleset < 0 ? -errno : moves ? add_rule(ruleset, root, "", true, moves) : 0;

	if (r < 0)
		return pk_fail_errno(error, r, "cannot make Landlock's rules");
	for (const struct pk_file_grant *grant = plan->grants; grant < plan->grants + plan->count;
	     grant++) {
		uint64_t rights = handled & rights_of(grant->access) & of_extent[grant->extent];

		r = rights ? add_rule(ruleset, root, grant->path, grant->extent != PK_GRANT_FILE,
				      rights)
			   : 0;
		if (r < 0)
			return pk_fail_errno(error, r, "cannot have Landlock grant %s",
					     *grant->path ? grant->path : "/");
	}
	return TAKE_FD(ruleset);
}

int pk_landlock_enter(int ruleset)
{
	return ruleset >= 0 && syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? -errno : 0;
}
