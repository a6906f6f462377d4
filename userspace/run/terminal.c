#include "run/terminal.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>

#include "base/fs.h"

/* What the kernel holds for one terminal, so a writer that never stops cannot keep us. */
#define BACKLOG_MAX (128 << 10)

static bool is_interactive(const struct pk_terminal *terminal)
{
	return terminal->has_input && isatty(STDOUT_FILENO);
}

static bool is_in_foreground(void)
{
	pid_t group = tcgetpgrp(STDIN_FILENO);

	return group < 0 || group == getpgrp();
}

static int make_pair(struct pk_terminal *terminal)
{
	struct termios mode;
	int slave;

	if (tcgetattr(terminal->outer, &mode) < 0)
		return -errno;
	/* Ours then stays as it is, and does these once. */
	if (!is_interactive(terminal)) {
		mode.c_oflag &= ~(tcflag_t)OPOST;
		mode.c_lflag &= ~(tcflag_t)ECHO;
	}
	if (openpty(&terminal->master, &slave, NULL, &mode, NULL) < 0)
		return -errno;
	fcntl(terminal->master, F_SETFL, O_NONBLOCK);
	return slave;
}

int pk_terminal_open(struct pk_terminal *terminal, int stdio[3])
{
	static const int for_output[] = {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO};
	__autoclose int slave = -1;

	*terminal =
		(struct pk_terminal){.master = -1, .outer = -1, .has_input = isatty(STDIN_FILENO)};
	for (size_t i = 0; terminal->outer < 0 && i < ARRAY_SIZE(for_output); i++)
		if (isatty(for_output[i]))
			terminal->outer = for_output[i];
	if (terminal->outer >= 0 && (slave = make_pair(terminal)) < 0)
		return slave;
	for (int fd = 0; fd < 3; fd++) {
		stdio[fd] = fcntl(isatty(fd) ? slave : fd, F_DUPFD_CLOEXEC, 3);
		if (stdio[fd] < 0)
			return -errno;
	}
	pk_terminal_take(terminal);
	return 0;
}

void pk_terminal_take(struct pk_terminal *terminal)
{
	struct winsize size;
	struct termios raw;

	if (terminal->master >= 0 && ioctl(terminal->outer, TIOCGWINSZ, &size) == 0)
		ioctl(terminal->master, TIOCSWINSZ, &size);
	if (terminal->is_raw || !is_interactive(terminal) || !is_in_foreground() ||
	    tcgetattr(STDIN_FILENO, &terminal->saved) < 0)
		return;
	raw = terminal->saved;
	cfmakeraw(&raw);
	terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void pk_terminal_give_back(struct pk_terminal *terminal)
{
	if (PK_TAKE(terminal->is_raw, false))
		tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->saved);
}

void pk_terminal_watch(const struct pk_terminal *terminal, struct pollfd fds[2])
{
	bool reads = terminal->master >= 0 && terminal->has_input && is_in_foreground();

	fds[0] = (struct pollfd){terminal->master, POLLIN, 0};
	fds[1] = (struct pollfd){reads ? STDIN_FILENO : -1, POLLIN, 0};
}

static ssize_t show(struct pk_terminal *terminal)
{
	char bytes[4096];
	ssize_t len = read(terminal->master, bytes, sizeof(bytes));

	if (len > 0)
		pk_fs_write_all(terminal->outer, bytes, (size_t)len);
	return len;
}

void pk_terminal_pump(struct pk_terminal *terminal, const struct pollfd fds[2])
{
	char bytes[1024];
	ssize_t len;

	/* Nothing has the other end any more. To close ours would hang the call up. */
	if (fds[0].revents && show(terminal) < 0 && errno == EIO)
		usleep(10000);
	if (!fds[1].revents)
		return;
	len = read(STDIN_FILENO, bytes, sizeof(bytes));
	if (len <= 0) {
		terminal->has_input = !(fds[1].revents & (POLLHUP | POLLERR));
		bytes[0] = CEOF;
		len = 1;
	}
	pk_fs_write_all(terminal->master, bytes, (size_t)len);
}

void pk_terminal_close(struct pk_terminal *terminal)
{
	ssize_t len;

	for (ssize_t left = BACKLOG_MAX; terminal->master >= 0 && left > 0; left -= len)
		if ((len = show(terminal)) <= 0)
			break;
	pk_terminal_give_back(terminal);
	pk_closep(&terminal->master);
}
