#include "run/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "base/units.h"

#define NOBODY 65534

static bool parse_id(const char *text, unsigned int *id)
{
	uint64_t number;

	if (!text || pk_units_parse_count(text, UINT32_MAX - 1, &number) < 0)
		return false;
	*id = (unsigned int)number;
	return true;
}

static int find_groups(const struct passwd *account, struct pk_user *user, struct pk_error *error)
{
	int count = 0;

	if (!account)
		return 0;
	getgrouplist(account->pw_name, user->gid, NULL, &count);
	user->groups = calloc((size_t)count + 1, sizeof(gid_t));
	if (!user->groups || getgrouplist(account->pw_name, user->gid, user->groups, &count) < 0)
		return pk_fail(error, -ENOMEM, "cannot list the groups of %s", account->pw_name);
	user->group_count = (size_t)count;
	return 0;
}

int pk_user_find(const char *spec, struct pk_user *user, struct pk_error *error)
{
	const struct passwd *account;
	__autofree char *name = NULL;
	const struct group *entry;
	char *group;

	/* Root calling sudo has not asked for the command to run as root. */
	if (!spec && parse_id(getenv("SUDO_UID"), &user->uid) && user->uid != 0) {
		account = getpwuid(user->uid);
		if (!parse_id(getenv("SUDO_GID"), &user->gid))
			user->gid = account ? account->pw_gid : user->uid;
		return find_groups(account, user, error);
	}

	name = strdup(spec ?: "nobody");
	if (!name)
		return pk_fail(error, -ENOMEM, "out of memory");
	group = strchr(name, ':');
	if (group)
		*group++ = '\0';

	account = getpwnam(name);
	if (!account && !spec)
		user->uid = NOBODY;
	else if (!account && parse_id(name, &user->uid))
		account = getpwuid(user->uid);
	else if (!account)
		return pk_fail(error, -ENOENT, "there is no user '%s'", name);
	if (account)
		user->uid = account->pw_uid;
	user->gid = account ? account->pw_gid : user->uid;
	if (!group)
		return find_groups(account, user, error);

	entry = getgrnam(group);
	if (entry)
		user->gid = entry->gr_gid;
	else if (!parse_id(group, &user->gid))
		return pk_fail(error, -ENOENT, "there is no group '%s'", group);
	return 0;
}

void pk_user_release(struct pk_user *user)
{
	free(TAKE_PTR(user->groups));
}

int pk_user_become(const struct pk_user *user)
{
	if (setgroups(user->group_count, user->groups) < 0 ||
	    setresgid(user->gid, user->gid, user->gid) < 0 ||
	    setresuid(user->uid, user->uid, user->uid) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	return 0;
}
