/*
 * Stands in for a container runtime, in the steps that picket can see. $BUNDLE and $CGROUP say
 * which container, and $COMMAND is what it runs, as lines.
 *
 *   runtime keep [ARG]...  as a shim or conmon: make the first process, and exit as it does
 *   runtime start ID       let that process run the command
 *   runtime exec PID       run the command beside that process, by way of a copy in a memfd
 *   runtime work           only do the sort of thing that a runtime does
 *   runtime run [ARG]...   `keep` and `start` in one, as BuildKit has it
 *   runtime call PATH ...  as a shim: run that runtime
 *   runtime idle [ARG]...  as the conmon of a container that has no process here
 *
 * Files in the bundle change the first process. It maps `lib*` as a library. With `in-process` it
 * makes no exec: for each line on its standard input it does that sort of thing, and says so.
 * With `elsewhere` the shim leaves its bundle, and with `joins` it enters the cgroup too.
 */
#include <glob.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "workload.h"

/* Neither has any effect. In a sandbox, the first is scored and the second is fatal. */
static int work(char **argv __attribute__((unused)))
{
	mount("none", "/no/such/place", "tmpfs", 0, NULL);
	close(socket(AF_PACKET, SOCK_DGRAM, 0));
	return 0;
}

static void enter_cgroup(void)
{
	int cgroup = must(open(getenv("CGROUP") ?: "", O_PATH | O_CLOEXEC));

	must(write(must(openat(cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC)), "0", 1));
}

static _Noreturn void run_command(void)
{
	char *lines = strdup(getenv("COMMAND") ?: "");
	char *argv[64] = {};

	for (size_t i = 0; lines && i < COUNT(argv) - 1; i++)
		argv[i] = strsep(&lines, "\n");
	work(NULL);
	execvp(argv[0] ?: "", argv);
	err(127, "%s", argv[0]);
}

static _Noreturn void run_in_process(void)
{
	char line[16];

	dprintf(STDOUT_FILENO, "up\n");
	while (fgets(line, sizeof(line), stdin)) {
		work(NULL);
		dprintf(STDOUT_FILENO, "worked\n");
	}
	exit(0);
}

static void map_library(void)
{
	glob_t found;

	if (glob("lib*", 0, NULL, &found) == 0 &&
	    mmap(NULL, 1, PROT_READ, MAP_PRIVATE, must(open(found.gl_pathv[0], O_RDONLY)), 0) ==
		    MAP_FAILED)
		err(1, "mmap");
}

static bool has(const char *file)
{
	return access(file, F_OK) == 0;
}

static int exit_as(pid_t child)
{
	int status;

	must(waitpid(child, &status, 0));
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int keep(char **argv __attribute__((unused)))
{
	uid_t owner = number(getenv("OWNER") ?: "0", 65534);
	pid_t child;
	char go;

	must(mkfifo("exec.fifo", 0600));
	if (has("joins")) {
		must(unshare(CLONE_NEWNS));
		enter_cgroup();
	}
	child = must(fork());
	if (child) {
		must(chdir(has("elsewhere") ? "/" : "."));
		must(setgid(owner));
		must(setuid(owner));
		return exit_as(child);
	}

	alarm(LIFETIME);
	int fifo = must(open("exec.fifo", O_RDWR | O_CLOEXEC));

	must(unshare(CLONE_NEWNS));
	map_library();
	if (has("resolv.conf"))
		must(mount("resolv.conf", "/etc/resolv.conf", NULL, MS_BIND, NULL));
	enter_cgroup();
	dprintf(STDERR_FILENO, "%d\n", getpid());
	must(read(fifo, &go, 1));
	must(unlink("exec.fifo"));
	if (has("in-process"))
		run_in_process();
	run_command();
}

static int run(char **argv __attribute__((unused)))
{
	pid_t child = must(fork());

	if (child)
		return exit_as(child);
	if (mkdir(getenv("CGROUP") ?: "", 0755) < 0 && errno != EEXIST)
		err(1, "mkdir");
	enter_cgroup();
	run_command();
}

static int idle(char **argv __attribute__((unused)))
{
	dprintf(STDOUT_FILENO, "up\n");
	return pause();
}

static int call(char **argv)
{
	return must(execv(argv[2], argv + 2));
}

static int start(char **argv __attribute__((unused)))
{
	return write(must(open("exec.fifo", O_WRONLY)), "", 1) != 1;
}

static int exec(char **argv)
{
	int copy = must(memfd_create("runtime", MFD_CLOEXEC));
	pid_t child;

	must(sendfile(copy, must(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)), NULL, 16 * MIB));
	child = must(fork());
	if (child)
		return exit_as(child);
	enter_cgroup();
	argv[1] = "init";
	return must(fexecve(copy, argv, environ));
}

static int init(char **argv)
{
	char path[64];
	pid_t child;

	work(NULL);
	snprintf(path, sizeof(path), "/proc/%s/ns/mnt", argv[2]);
	must(setns(must(open(path, O_RDONLY | O_CLOEXEC)), CLONE_NEWNS));
	child = must(fork());
	if (!child)
		run_command();
	return exit_as(child);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(char **argv);
	} verbs[] = {{"keep", keep}, {"start", start}, {"exec", exec}, {"init", init},
		     {"work", work}, {"run", run},     {"call", call}, {"idle", idle}};

	if (argc < 2)
		errx(2, "usage: runtime VERB [ARG]...");
	alarm(LIFETIME);
	must(chdir(getenv("BUNDLE") ?: "/"));
	return choose(verbs, argv[1])->run(argv);
}
