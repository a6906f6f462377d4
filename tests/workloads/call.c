/*
 * call [-3] [-s] [-n TIMES] [-w SECONDS] NUMBER [ARG]...
 *
 * Makes one syscall, and prints "ok" or the name of its error. An ARG is a number, "=N" for the
 * address of a zeroed structure that begins with N, or text.
 *
 *   -3  in the 32-bit way, so NUMBER is a 32-bit number
 *   -s  under a seccomp filter that refuses it, as a container's would
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define ARGS 6
#define ARG_SIZE 4096

#ifdef __x86_64__
#define LOW_MEMORY MAP_32BIT
#else
#define LOW_MEMORY 0
#endif

/* In the low four gigabytes, where a 32-bit call can point. */
static long argument(const char *text)
{
	char *end, *memory;
	long value = strtol(text, &end, 0);

	if (end != text && !*end)
		return value;
	memory = mmap(NULL, ARG_SIZE, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | LOW_MEMORY, -1, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	if (*text == '=')
		*(long *)memory = strtol(text + 1, NULL, 0);
	else
		snprintf(memory, ARG_SIZE, "%s", text);
	return (long)memory;
}

static void refuse(long call)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K,
			 SECCOMP_RET_ERRNO | (call == SYS_clone3 ? ENOSYS : EPERM)),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		   &(struct sock_fprog){COUNT(filter), filter}));
}

#ifdef __x86_64__
static void unsupported(int signal)
{
	(void)signal;
	_exit(UNSUPPORTED);
}

static long call_32(long call, const long args[ARGS], char **words)
{
	int result;

	(void)words;
	signal(SIGSEGV, unsupported);
	__asm__ volatile("int $0x80"
			 : "=a"(result)
			 : "a"(call), "b"(args[0]), "c"(args[1]), "d"(args[2]), "S"(args[3]),
			   "D"(args[4])
			 : "memory", "r8", "r9", "r10", "r11");
	errno = -result;
	return result;
}
#else
/* `words` has a word to spare, then the number and the arguments. */
static long call_32(long call, const long args[ARGS], char **words)
{
	pid_t child = must(fork());
	int status;

	(void)call;
	(void)args;
	if (!child) {
		execvp("call-arm32", words);
		_exit(UNSUPPORTED);
	}
	must(waitpid(child, &status, 0));
	if (!WIFEXITED(status) || WEXITSTATUS(status) == UNSUPPORTED)
		exit(UNSUPPORTED);
	errno = WEXITSTATUS(status);
	return -errno;
}
#endif

int main(int argc, char **argv)
{
	long args[ARGS] = {0}, times = 1, linger = 0, call, result = 0;
	int narrow = 0, filtered = 0, option;
	pid_t self = getpid();

	alarm(LIFETIME);
	while ((option = getopt(argc, argv, "+3sn:w:")) > 0) {
		narrow |= option == '3';
		filtered |= option == 's';
		times = option == 'n' ? number(optarg, 100000) : times;
		linger = option == 'w' ? number(optarg, LIFETIME) : linger;
	}
	if (optind == argc || argc - optind > 1 + ARGS)
		errx(2, "usage: call [-3] [-s] [-n TIMES] [-w SECONDS] NUMBER [ARG]...");
	call = number(argv[optind++], 1023);
	for (int i = 0; optind + i < argc; i++)
		args[i] = argument(argv[optind + i]);
	if (filtered)
		refuse(call);

	while (times--) {
		result = narrow ? call_32(call, args, argv + optind - 2)
				: syscall(call, args[0], args[1], args[2], args[3], args[4],
					  args[5]);
		if (getpid() != self)
			_exit(0);
	}
	dprintf(STDOUT_FILENO, "%s\n", result < 0 ? strerrorname_np(errno) : "ok");
	sleep(linger);
	return 0;
}
