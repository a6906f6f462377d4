#include "exporters/privileges.h"

#include <fnmatch.h>
#include <grp.h>
#include <linux/landlock.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/units.h"

#define ACCESS_FS_TRUNCATE (1ULL << 14) /* Landlock 3, which is newer than our headers */

/*
 * Ids that neither adduser, nor subordinate ranges, nor systemd hand out. The second range is for
 * a user namespace that maps only 16 bits.
 */
static const struct {
	uid_t first;
	uid_t count;
} spare[] = {{0x70000000, 0x0ffe0000}, {60706, 478}};

struct account {
	uid_t uid;
	gid_t gid;
};

static int look_up(const char *user, struct account *account, struct pk_error *error)
{
	const struct passwd *entry = getpwnam(user);
	uint64_t id;

	if (entry)
		*account = (struct account){entry->pw_uid, entry->pw_gid};
	else if (pk_units_parse_count(user, INT32_MAX, &id) == 0)
		*account = (struct account){(uid_t)id, (gid_t)id};
	else
		return pk_fail(error, -ENOENT, "the exporter's user '%s' does not exist", user);
	if (!account->uid || !account->gid || account->uid == 65534)
		return pk_fail(error, -EINVAL,
			       "the exporter needs a user of its own, which '%s' is not", user);
	return 0;
}

int pk_privileges_check(const char *user, struct pk_error *error)
{
	struct account account;

	return user ? look_up(user, &account, error) : 0;
}

/* The id is drawn once, so that no image can come with it, and the directory's owner keeps it. */
static int invent(int cursors, struct account *account)
{
	struct stat status;

	if (fstat(cursors, &status) < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(spare); i++) {
		uid_t id = status.st_uid;

		while (id - spare[i].first >= spare[i].count || getpwuid(id) || getgrgid(id)) {
			if (getrandom(&id, sizeof(id), 0) < 0)
				return -errno;
			id = spare[i].first + id % spare[i].count;
		}
		*account = (struct account){id, id};
		if (fchown(cursors, id, id) == 0)
			return 0;
	}
	return -errno;
}

/* A directory that is given away must be the exporter's alone, and not some /etc or /tmp. */
static bool is_dedicated(int cursors)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(cursors, ".");
	struct stat status;

	for (struct dirent *entry; listing && (entry = pk_fs_next(listing));)
		if (fnmatch("@(*.cursor|metrics.*|lost+found)", entry->d_name, FNM_EXTMATCH) != 0)
			return false;
	return fstat(cursors, &status) == 0 && !(status.st_mode & S_ISVTX);
}

/* The directory was another user's, so nothing in it is followed, and no hard link is touched. */
static int hand_over(int cursors, const struct account *account)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(cursors, ".");

	if (!listing || fchown(cursors, account->uid, account->gid) < 0)
		return -errno;
	for (struct dirent *entry; (entry = pk_fs_next(listing));) {
		__autoclose int fd =
			openat(cursors, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;

		if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
		    status.st_nlink == 1 &&
		    fchownat(fd, "", account->uid, account->gid, AT_EMPTY_PATH) < 0)
			return -errno;
	}
	return 0;
}

/* A group that an administrator gave the journal stays, and the exporter joins it. */
static int join_readers(int journal, gid_t own)
{
	struct stat status;

	if (fstat(journal, &status) < 0)
		return -errno;
	if (!status.st_gid && fchown(journal, (uid_t)-1, own) < 0)
		return -errno;
	if ((status.st_mode & 0050) != 0050 && fchmod(journal, status.st_mode | 0050) < 0)
		return -errno;
	return setgroups(!!status.st_gid, &status.st_gid) < 0 ? -errno : 0;
}

static int leave_root(const char *user, int journal, int cursors, struct pk_error *error)
{
	struct account to = {};
	int r;

	if (!is_dedicated(cursors))
		return pk_fail(error, -ENOTEMPTY, "the cursors' directory must hold nothing else");
	r = user ? look_up(user, &to, error) : invent(cursors, &to);
	if (r < 0 && user)
		return r;
	if (r == 0)
		r = hand_over(cursors, &to);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot give the exporter its cursors' directory");
	r = join_readers(journal, to.gid);
	if (r < 0)
		return pk_fail_errno(error, r, "cannot let the exporter read the journal");
	if (setresgid(to.gid, to.gid, to.gid) < 0 || setresuid(to.uid, to.uid, to.uid) < 0)
		return pk_fail_errno(error, -errno, "cannot become user %u", to.uid);
	return 0;
}

static void confine_writes(int cursors)
{
	const uint64_t all = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
	const uint64_t reads = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	struct landlock_ruleset_attr barred = {
		.handled_access_fs = (all & ~reads) | (version >= 3 ? ACCESS_FS_TRUNCATE : 0),
	};
	struct landlock_path_beneath_attr allowed = {
		.allowed_access = barred.handled_access_fs & ~LANDLOCK_ACCESS_FS_EXECUTE,
		.parent_fd = cursors,
	};
	__autoclose int rules =
		(int)syscall(SYS_landlock_create_ruleset, &barred, sizeof(barred), 0);

	if (rules >= 0 &&
	    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &allowed, 0) == 0)
		syscall(SYS_landlock_restrict_self, rules, 0);
}

int pk_privileges_drop(const char *user, int journal, int cursors, struct pk_error *error)
{
	int r = geteuid() == 0 ? leave_root(user, journal, cursors, error) : 0;

	if (r < 0)
		return r;
	/* It holds the sinks' secrets. */
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return pk_fail_errno(error, -errno, "cannot give up privileges");
	confine_writes(cursors);
	return 0;
}
