#include "launch/refuse.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "launch/namespaces.h"

#define PATIENCE_SECONDS 20

struct outcome {
	struct pk_refusal refusal;
	struct pk_error error;
};

static _Noreturn void prepare_inside(const struct pk_command_plan *plan,
				     const struct pk_policy *policy, struct outcome *outcome)
{
	int r = pk_namespaces_enter(plan->init);
	sigset_t none;

	/* A filesystem there may never answer. */
	signal(SIGALRM, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	alarm(PATIENCE_SECONDS);
	if (r < 0)
		pk_fail_errno(&outcome->error, r, "cannot enter the sandbox");
	else
		r = pk_refusal_prepare(policy, plan->is_roots ? NULL : plan->user, plan->user,
				       &outcome->refusal, &outcome->error);
	_exit(r < 0);
}

int pk_refuse_prepare(const struct pk_command_plan *plan, const char *name, const char *text,
		      struct pk_refusal *refusal, struct pk_error *error)
{
	/* It has our descriptors, so the ruleset that it makes is ours. */
	struct clone_args args = {.flags = CLONE_FILES, .exit_signal = SIGCHLD};
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	struct outcome *outcome;
	int status = 0, r = 0;
	pid_t pid;

	if (pk_policy_parse(name, text, strlen(text), &policy, error) < 0)
		return -EIO;
	outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	if (outcome == MAP_FAILED)
		return pk_fail(error, -ENOMEM, "out of memory");
	outcome->refusal = PK_NO_REFUSAL;
	pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
	if (pid == 0)
		prepare_inside(plan, policy, outcome);

	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		r = pk_fail(error, -EIO, "cannot make Landlock's rules: %s", strerror(errno));
	else if (WIFSIGNALED(status))
		r = pk_fail(error, -EIO, "cannot make Landlock's rules: %s",
			    WTERMSIG(status) == SIGALRM ? "a filesystem does not answer"
							: strsignal(WTERMSIG(status)));
	else if (status)
		r = pk_fail(error, -EIO, "%s", outcome->error.text);
	else
		*refusal = outcome->refusal;
	munmap(outcome, sizeof(*outcome));
	return r;
}
