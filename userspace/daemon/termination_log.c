#include "daemon/termination_log.h"

#include "base/fs.h"
#include "base/text.h"
#include "host/proc.h"
#include "sandbox/sandbox.h"

struct writing {
	struct pk_job job;
	struct pk_sandbox_env *env;
	int root;
	char path[PATH_MAX];
	struct pk_buf text;
	int result;
};

/* Its own is .../pods/UID/containers/NAME/X. A pod's volume in that place is left alone. */
static bool is_the_kubelets(const char *path)
{
	const char *pod = strstr(path, "/pods/");
	const char *rest = pod ? strchr(pod + strlen("/pods/"), '/') : NULL;

	return rest && pk_text_after(rest, "/containers/") && !strstr(path, "/../");
}

/* After a restart the pid may be another's, who must not have been able to arrange its mounts. */
int pk_termination_log_root(uint32_t shim, const char *path)
{
	if (!shim || !is_the_kubelets(path) ||
	    !pk_fs_same_file(pk_proc_open(shim, "ns/user", O_PATH), "/proc/self/ns/user"))
		return -ENOENT;
	return pk_proc_open(shim, "root", O_PATH | O_DIRECTORY);
}

static void write_file(struct pk_job *job)
{
	struct writing *writing = (struct writing *)job;
	__autoclose int file = pk_fs_find_file(writing->root, writing->path);
	__autoclose int log = file < 0 ? file : pk_fs_reopen(file, O_WRONLY | O_TRUNC | O_NONBLOCK);

	writing->result =
		log < 0 ? log : pk_fs_write_all(log, writing->text.data, writing->text.len);
}

static void work(struct pk_job *job)
{
	struct writing *writing = (struct writing *)job;
	int r = pk_workers_call_apart(write_file, job, writing->root);

	writing->result = r ?: writing->result;
	pk_closep(&writing->root);
}

static void report(struct pk_sandbox_env *env, const char *path, int r)
{
	struct pk_error gap;

	pk_fail_errno(&gap, r, "cannot write a container's termination message to %s", path);
	pk_sandbox_gap(env, NULL, 0, gap.text);
}

static void on_late(struct pk_job *job)
{
	struct writing *writing = (struct writing *)job;

	report(writing->env, writing->path, -ETIMEDOUT);
}

static void on_done(struct pk_job *job)
{
	__autofree struct writing *writing = (struct writing *)job;

	/* The file goes with its pod. */
	if (writing->result < 0 && writing->result != -ENOENT && !job->is_late)
		report(writing->env, writing->path, writing->result);
	pk_buf_release(&writing->text);
}

void pk_termination_log_write(struct pk_sandbox_env *env, int root, const char *path,
			      const struct pk_verdict *verdict)
{
	static const struct pk_job_type type = {work, on_done, on_late, .deadline = 2 * PK_SEC};
	__autofree struct writing *writing = calloc(1, sizeof(*writing));

	if (writing)
		writing->root = fcntl(root, F_DUPFD_CLOEXEC, 0);
	if (!writing || writing->root < 0) {
		report(env, path, -errno);
		return;
	}
	writing->env = env;
	pk_text_copy(writing->path, sizeof(writing->path), path);
	pk_buf_printf(&writing->text, "killed by picket for %s: ", verdict->rule);
	pk_text_display(&writing->text, verdict->reason);
	pk_workers_submit(env->workers, &TAKE_PTR(writing)->job, &type);
}
