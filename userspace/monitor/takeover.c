#include "monitor/takeover.h"

#include "base/fs.h"
#include "base/units.h"
#include "monitor/registry.h"

/* An empty file, which is there only between an orderly stop and the next start. */
#define ALL_SAVED "all-saved"
#define SAVE_PATIENCE (3 * PK_SEC)

int pk_takeover_open(struct pk_monitor *monitor, struct pk_error *error)
{
	struct pk_sandbox_env *env = &monitor->env;
	int state_dir = monitor->config.state_dir;

	monitor->had_saved_dir = mkdirat(state_dir, PK_SAVED_DIR, 0700) < 0 && errno == EEXIST;
	env->saved_dir = openat(state_dir, PK_SAVED_DIR, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	/* A full disk is no reason not to enforce. Each sandbox will say that it is not saved. */
	if (env->saved_dir < 0 && errno != ENOENT)
		return pk_fail_errno(error, -errno,
				     "cannot open " PK_SAVED_DIR " in the state directory");
	env->all_was_saved = faccessat(env->saved_dir, ALL_SAVED, F_OK, 0) == 0;
	return 0;
}

void pk_takeover_report(struct pk_monitor *monitor)
{
	struct pk_sandbox_env *env = &monitor->env;
	__autobuf struct pk_buf text = {};

	unlinkat(env->saved_dir, ALL_SAVED, 0);
	if (!pk_sensor_inherited(env->sensor))
		return;
	pk_buf_puts(&text, "the daemon was down: the gate and the tripwires held, and the other "
			   "rules go on with the events that the kernel could keep");
	if (!monitor->had_saved_dir)
		pk_buf_puts(&text, "; it saved nothing, so scores and counts start again");
	else if (!env->all_was_saved)
		pk_buf_puts(&text,
			    "; it did not stop in good order, so what it counted and scored in "
			    "its last second may be lost");
	pk_sandbox_gap(env, NULL, 0, pk_buf_str(&text));
}

void pk_takeover_end_others(struct pk_monitor *monitor, const struct pk_binding *binding)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(monitor->env.saved_dir, ".");
	struct dirent *entry;
	uint64_t id;

	while (listing && (entry = pk_fs_next(listing))) {
		if (pk_units_parse_count(entry->d_name, UINT64_MAX, &id) < 0)
			unlinkat(monitor->env.saved_dir, entry->d_name, 0);
		else if (!pk_registry_find(monitor, id))
			pk_sandbox_end_saved(&monitor->env, id, binding);
	}
}

void pk_takeover_hand_over(struct pk_monitor *monitor)
{
	__autoclose int mark = -1;
	struct pk_entry *entry;

	for (entry = monitor->entries; entry; entry = entry->hh.next)
		pk_sandbox_save(entry->sandbox);
	pk_workers_drain(monitor->env.workers, SAVE_PATIENCE);
	for (entry = monitor->entries; entry; entry = entry->hh.next)
		if (!pk_sandbox_info(entry->sandbox).saved)
			return;
	mark = openat(monitor->env.saved_dir, ALL_SAVED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}
