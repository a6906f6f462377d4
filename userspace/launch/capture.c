#include "launch/capture.h"

#include <fcntl.h>
#include <resolv.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/json.h"
#include "launch/peer.h"

#define DISCARD_PAUSE_USEC 1000

int pk_capture_open(struct pk_capture *capture, const struct pk_api_request *request, int stdio[3])
{
	capture->request = request;
	for (int i = 0; i < 3; i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return -errno;
		stdio[i] = ends[i != STDIN_FILENO];
		capture->ours[i] = ends[i == STDIN_FILENO];
		fcntl(capture->ours[i], F_SETFL, O_NONBLOCK);
	}
	return 0;
}

void pk_capture_close(struct pk_capture *capture)
{
	for (int i = 0; i < 3; i++) {
		pk_closep(&capture->ours[i]);
		pk_buf_release(&capture->output[i]);
	}
}

void pk_capture_watch(const struct pk_capture *capture, struct pollfd fds[3])
{
	for (int i = 0; i < 3; i++)
		fds[i] = (struct pollfd){capture->ours[i], i == STDIN_FILENO ? POLLOUT : POLLIN, 0};
}

static void give(struct pk_capture *capture)
{
	size_t left = capture->request->input_len - capture->given;
	ssize_t len = left ? write(capture->ours[STDIN_FILENO],
				   (const char *)capture->request->input + capture->given, left)
			   : 0;

	capture->given += (size_t)MAX(len, 0);
	if (len < 0 ? errno != EAGAIN : (size_t)len == left)
		pk_closep(&capture->ours[STDIN_FILENO]);
}

static ssize_t take(struct pk_capture *capture, int i)
{
	struct pk_buf *output = &capture->output[i];
	size_t room = capture->request->max_output - output->len;
	char bytes[64 << 10];
	ssize_t len = read(capture->ours[i], bytes, sizeof(bytes));

	if (len == 0 || (len < 0 && errno != EAGAIN))
		pk_closep(&capture->ours[i]);
	if (len > 0 && !capture->is_cut[i]) {
		pk_buf_append(output, bytes, MIN((size_t)len, room));
		capture->is_cut[i] = (size_t)len > room;
	}
	return len;
}

void pk_capture_pump(struct pk_capture *capture, const struct pollfd fds[3])
{
	if (fds[STDIN_FILENO].revents)
		give(capture);
	for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
		if (fds[i].revents)
			take(capture, i);
}

static void write_base64(const char *key, const struct pk_buf *bytes, struct pk_buf *out)
{
	size_t size = bytes->len / 3 * 4 + 5;
	__autofree char *text = malloc(size);

	if (text && b64_ntop((const unsigned char *)pk_buf_str(bytes), bytes->len, text, size) >= 0)
		pk_json_string(out, key, text);
	else
		out->failed = true;
}

void pk_capture_write(struct pk_capture *capture, struct pk_buf *out)
{
	static const char *const keys[][2] = {[STDOUT_FILENO] = {"stdout", "stdout_truncated"},
					      [STDERR_FILENO] = {"stderr", "stderr_truncated"}};

	for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
		const struct pk_buf *output = &capture->output[i];
		int waiting = 0;
		ssize_t len;

		/* No more than is there now, as what it left running may never stop. */
		ioctl(capture->ours[i], FIONREAD, &waiting);
		while (waiting > 0 && (len = take(capture, i)) > 0)
			waiting -= (int)len;
		if (capture->request->base64)
			write_base64(keys[i][0], output, out);
		else
			pk_json_stringn(out, keys[i][0], pk_buf_str(output), output->len);
		if (capture->is_cut[i])
			pk_json_bool(out, keys[i][1], true);
		out->failed |= output->failed;
	}
}

/* Our time is not the sandbox's, so it gets little of it. */
static _Noreturn void discard(struct pk_capture *capture)
{
	struct pollfd fds[3];

	for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
		capture->ours[i] = dup2(capture->ours[i], i);
		capture->is_cut[i] = true;
	}
	close_range(STDERR_FILENO + 1, ~0U, 0);
	prctl(PR_SET_NAME, "pk-drain");
	pk_user_become(&PK_NO_RIGHTS);
	while (capture->ours[STDOUT_FILENO] >= 0 || capture->ours[STDERR_FILENO] >= 0) {
		pk_capture_watch(capture, fds);
		poll(fds, 3, -1);
		pk_capture_pump(capture, fds);
		usleep(DISCARD_PAUSE_USEC);
	}
	_exit(0);
}

void pk_capture_discard_rest(struct pk_capture *capture)
{
	struct pollfd fds[3];

	pk_closep(&capture->ours[STDIN_FILENO]);
	for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
		pk_buf_release(&capture->output[i]);
		pk_capture_watch(capture, fds);
		if (poll(fds + i, 1, 0) > 0 && fds[i].revents & POLLHUP)
			pk_closep(&capture->ours[i]);
	}
	if ((capture->ours[STDOUT_FILENO] >= 0 || capture->ours[STDERR_FILENO] >= 0) && fork() == 0)
		discard(capture);
}
