#include "run/signal_probe.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "run/child.h"

#define PATIENCE_MS 1000

/* The kernel signals a group's newest member first, so by the time picket asks, it is pending. */
static _Noreturn void answer_queries(int socket)
{
	int number;

	dup2(socket, STDIN_FILENO);
	close_range(STDOUT_FILENO, ~0U, 0);
	while (read(STDIN_FILENO, &number, sizeof(number)) == sizeof(number)) {
		sigset_t one;
		bool seen;

		sigemptyset(&one);
		sigaddset(&one, number);
		seen = sigtimedwait(&one, NULL, &(struct timespec){}) == number;
		send(STDIN_FILENO, &seen, sizeof(seen), 0);
	}
	_exit(0);
}

int pk_signal_probe_start(struct pk_signal_probe *probe)
{
	int socket;
	pid_t pid = pk_child_fork_helper("pk-witness", &socket);

	if (pid < 0)
		return pid;
	if (pid == 0)
		answer_queries(socket);
	*probe = (struct pk_signal_probe){pid, socket};
	return 0;
}

bool pk_signal_probe_saw(struct pk_signal_probe *probe, int signal)
{
	struct pollfd answer = {.fd = probe->socket, .events = POLLIN};
	bool seen = false;

	if (!probe->pid)
		return false;
	if (send(probe->socket, &signal, sizeof(signal), MSG_NOSIGNAL) < 0 ||
	    poll(&answer, 1, PATIENCE_MS) <= 0 || read(probe->socket, &seen, sizeof(seen)) <= 0) {
		/* It is dead, or stopped. From now on every signal is passed on. */
		pk_closep(&probe->socket);
		probe->pid = 0;
	}
	return seen;
}

void pk_signal_probe_stop(struct pk_signal_probe *probe)
{
	pid_t pid = PK_TAKE(probe->pid, 0);

	if (!pid)
		return;
	pk_closep(&probe->socket);
	/* While it is our unreaped child, its pid can be nobody else's. */
	if (waitpid(pid, NULL, WNOHANG) == 0 && kill(pid, SIGKILL) == 0)
		waitpid(pid, NULL, 0);
}
