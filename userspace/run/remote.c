#include "run/remote.h"

#include <event2/http.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "api/socket.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/record.h"
#include "model/traceparent.h"
#include "run/child.h"
#include "run/messages.h"
#include "run/terminal.h"

/* Its call renews it. If we are killed, what that left running lasts no longer than this. */
#define LEASE_SECONDS 5
#define RETRIES 300

struct remote {
	const struct pk_remote_config *config;
	char *name;
	struct pk_output report, record;
	struct pk_terminal terminal;
	int signals;
	int fds[4];  /* the call's, until they have been sent */
	int channel; /* our end of the fourth */
};

static void close_remote(struct remote *remote)
{
	pk_terminal_close(&remote->terminal);
	pk_output_close(&remote->report);
	pk_output_close(&remote->record);
	for (size_t i = 0; i < ARRAY_SIZE(remote->fds); i++)
		pk_closep(&remote->fds[i]);
	pk_closep(&remote->signals);
	pk_closep(&remote->channel);
	free(remote->name);
}

/* JSON has no way to carry what is not UTF-8. */
static void write_escaped(struct pk_buf *out, const char *key, const char *text)
{
	__autofree char *escaped = evhttp_uriencode(text, -1, false);

	pk_json_string(out, key, escaped);
	out->failed |= !escaped;
}

static void write_hidden(struct pk_buf *out, const struct pk_output *file, const char *path)
{
	__autofree char *real = file->dir >= 0 ? realpath(path, NULL) : NULL;

	if (real)
		pk_json_string(out, NULL, real);
}

/* As for `picket run`, root's commands are not root's unless it says so. */
static const char *user_for(const struct pk_remote_config *config)
{
	const char *caller = getenv("SUDO_UID");

	return config->user ?: geteuid() == 0 && caller && !pk_streq(caller, "0") ? caller : NULL;
}

static void write_request(const struct remote *remote, const char *cwd, struct pk_buf *out)
{
	const struct pk_remote_config *config = remote->config;
	const char *traceparent = getenv("TRACEPARENT");
	mode_t mask = umask(0);

	umask(mask);
	pk_json_bool(out, "percent_encoded", true);
	pk_json_array(out, "argv");
	for (char **word = config->argv; *word; word++)
		write_escaped(out, NULL, *word);
	pk_json_array_end(out);
	pk_json_array(out, "env");
	for (char **variable = environ; *variable; variable++)
		if (**variable != '=' && strchr(*variable, '='))
			write_escaped(out, NULL, *variable);
	pk_json_array_end(out);
	write_escaped(out, "cwd", cwd);
	pk_json_uint(out, "umask", mask);
	pk_json_string(out, "id", config->id);
	pk_json_string(out, "tool", config->tool);
	pk_json_string(out, "timeout", config->timeout);
	pk_json_string(out, "user", user_for(config));
	if (traceparent && pk_traceparent_is_valid(traceparent))
		pk_json_string(out, "traceparent", traceparent);
	pk_json_array(out, "hide");
	write_hidden(out, &remote->report, config->report);
	write_hidden(out, &remote->record, config->record);
	pk_json_array_end(out);
}

static void send_signal(const struct remote *remote, uint32_t number, bool to_group)
{
	send(remote->channel, &(uint8_t){(uint8_t)(number | (to_group ? PK_API_SIGNAL_GROUP : 0))},
	     1, MSG_NOSIGNAL);
}

static void on_signal(struct remote *remote)
{
	struct signalfd_siginfo signal;
	bool is_terminals;

	if (read(remote->signals, &signal, sizeof(signal)) != sizeof(signal))
		return;
	is_terminals = signal.ssi_code == SI_KERNEL;
	if (signal.ssi_signo == SIGWINCH || signal.ssi_signo == SIGCONT)
		pk_terminal_take(&remote->terminal);
	if (signal.ssi_pid != (uint32_t)getpid() && !(signal.ssi_signo == SIGWINCH && is_terminals))
		send_signal(remote, signal.ssi_signo, is_terminals || signal.ssi_signo == SIGCONT);
}

/* The shell must see us stop with the command. With no terminal, nobody would continue us. */
static void on_stop(struct remote *remote)
{
	uint8_t number;

	if (read(remote->channel, &number, 1) != 1) {
		pk_closep(&remote->channel);
	} else if (remote->terminal.master >= 0) {
		pk_terminal_give_back(&remote->terminal);
		pk_child_imitate(number);
		pk_terminal_take(&remote->terminal);
		send_signal(remote, SIGCONT, true);
	}
}

static int attend(struct remote *remote, int connection, struct pk_buf *report,
		  struct pk_error *error)
{
	for (;;) {
		struct pollfd fds[5] = {{connection, POLLIN, 0},
					{remote->signals, POLLIN, 0},
					{remote->channel, POLLIN, 0}};

		pk_terminal_watch(&remote->terminal, fds + 3);
		poll(fds, ARRAY_SIZE(fds), -1);
		pk_terminal_pump(&remote->terminal, fds + 3);
		if (fds[0].revents)
			return pk_api_receive(connection, report, error);
		if (fds[1].revents)
			on_signal(remote);
		if (fds[2].revents)
			on_stop(remote);
	}
}

/* We keep our copies of its stdio, in case we are told to wait and send them again. */
static int call(struct remote *remote, struct pk_buf *report, struct pk_error *error)
{
	__autofree char *cwd = getcwd(NULL, 0);
	__autobuf struct pk_buf members = {};
	int pair[2], r = -EUSERS;

	if (!cwd)
		return pk_fail_errno(error, -errno, "cannot find the working directory");
	write_request(remote, cwd, &members);
	remote->signals = pk_child_take_signals(&(struct pk_signals){});
	if (members.failed || remote->signals < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	remote->channel = pair[0];
	remote->fds[3] = pair[1];
	if (pk_terminal_open(&remote->terminal, remote->fds) < 0)
		return pk_fail_errno(error, -errno, "cannot give the command its stdio");

	for (int tries = 0; r == -EUSERS && tries < RETRIES; tries++) {
		__autoclose int connection = -1;

		usleep(tries ? 100000 : 0);
		connection = pk_api_send(remote->config->state_dir,
					 &(struct pk_api_question){"POST", remote->name, "/calls",
								   members.data, remote->fds, 4},
					 error);
		r = connection < 0 ? connection : attend(remote, connection, report, error);
	}
	pk_terminal_close(&remote->terminal);
	return r;
}

static void tell(const struct remote *remote, const cJSON *report, const char *text)
{
	struct pk_messages messages = {.quiet = remote->config->quiet};
	const cJSON *alert;

	cJSON_ArrayForEach(alert, pk_get(report, "alerts")) {
		int action = pk_choice_index("|alert|freeze", pk_get_text(alert, "action"));
		int would = pk_choice_index("|alert|freeze|kill", pk_get_text(alert, "would"));

		if (action >= 0)
			pk_messages_add_verdict(
				&messages,
				&(struct pk_verdict){
					.action = (enum pk_action)MAX(action, 1),
					.would = (enum pk_action)MAX(would, MAX(action, 1)),
					.rule = pk_get_text(alert, "rule"),
					.reason = pk_get_text(alert, "reason")});
	}
	if (*pk_get_text(report, "killed_for"))
		pk_messages_add_verdict(
			&messages, &(struct pk_verdict){.action = PK_ACTION_KILL,
							.would = PK_ACTION_KILL,
							.rule = pk_get_text(report, "killed_for"),
							.reason = pk_get_text(report, "reason")});
	if (pk_streq(pk_get_text(report, "outcome"), "timeout"))
		pk_buf_printf(&messages.held, "picket: killed: the call passed its timeout\n");
	pk_messages_print(&messages, text, pk_streq(pk_get_text(report, "mode"), "observe"));
	pk_buf_release(&messages.held);
}

int pk_remote_save_recording(const char *state_dir, const char *name, struct pk_output *file,
			     struct pk_error *error)
{
	__autobuf struct pk_buf bytes = {};
	int r = pk_api_ask(state_dir, &(struct pk_api_question){"GET", name, .rest = "/recording"},
			   &bytes, error);

	if (r < 0)
		return r;
	r = pk_output_replace(file, bytes.data, bytes.len);
	return r < 0 ? pk_fail_errno(error, r, "cannot write the recording") : 0;
}

static int create(struct remote *remote, const char *terms, struct pk_error *error)
{
	__cleanup(cJSON_Deletep) cJSON *row = NULL;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf text = {};
	int r;

	pk_buf_puts(&members, terms);
	pk_json_uint(&members, "lease", LEASE_SECONDS);
	pk_json_bool(&members, "record", remote->config->record);
	r = pk_api_ask(remote->config->state_dir,
		       &(struct pk_api_question){"POST", NULL, "/v1/sandboxes",
						 .members = pk_buf_str(&members)},
		       &text, error);
	row = cJSON_Parse(pk_buf_str(&text));
	remote->name = r < 0 ? NULL : strdup(pk_get_text(row, "name"));
	return r;
}

/* As without a daemon, the report is the sandbox's, and its one call's end is the end of it. */
static int remove_sandbox(struct remote *remote, cJSON **report, struct pk_error *error)
{
	static const char *const keys[] = {"outcome", "exit_code", "killed_for", "reason",
					   "remedy",  "signal",	   "mode"};
	const struct pk_remote_config *config = remote->config;
	__cleanup(cJSON_Deletep) cJSON *own = TAKE_PTR(*report);
	__autobuf struct pk_buf text = {};
	int r;

	if (config->record &&
	    pk_remote_save_recording(config->state_dir, remote->name, &remote->record, error) < 0)
		pk_log("%s", error->text);
	r = pk_api_ask(config->state_dir,
		       &(struct pk_api_question){"DELETE", remote->name, .rest = ""}, &text, error);
	*report = cJSON_Parse(pk_buf_str(&text));
	if (*pk_get_text(*report, "killed_for"))
		return r;
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		cJSON *value = cJSON_DetachItemFromObjectCaseSensitive(own, keys[i]);

		if (value &&
		    !(pk_get(*report, keys[i])
			      ? cJSON_ReplaceItemInObjectCaseSensitive(*report, keys[i], value)
			      : cJSON_AddItemToObject(*report, keys[i], value)))
			cJSON_Delete(value);
	}
	return r;
}

static int run(struct remote *remote, const char *terms, cJSON **report, struct pk_error *error)
{
	const struct pk_remote_config *config = remote->config;
	__autobuf struct pk_buf text = {};
	int r = config->report ? pk_output_open(config->report, &remote->report, error) : 0;

	if (r == 0 && config->record)
		r = pk_output_open(config->record, &remote->record, error);
	if (r == 0 && terms)
		r = create(remote, terms, error);
	else if (r == 0)
		remote->name = strdup(config->name);
	if (r < 0 || !remote->name)
		return r ?: pk_fail(error, -ENOMEM, "out of memory");
	r = call(remote, &text, error);
	*report = cJSON_Parse(pk_buf_str(&text));
	if (terms && r < 0)
		remove_sandbox(remote, report, &(struct pk_error){});
	return r == 0 && terms ? remove_sandbox(remote, report, error) : r;
}

/* Sets *signal if one ended the command, and not at picket's hands. */
static int run_and_tell(const struct pk_remote_config *config, const char *terms, int *signal)
{
	__cleanup(close_remote) struct remote remote = {.config = config,
							.report = PK_OUTPUT_CLOSED,
							.record = PK_OUTPUT_CLOSED,
							.terminal.master = -1,
							.signals = -1,
							.fds = {-1, -1, -1, -1},
							.channel = -1};
	__cleanup(cJSON_Deletep) cJSON *report = NULL;
	__autobuf struct pk_buf line = {};
	__autofree char *text = NULL;
	struct pk_error error = {"out of memory"};
	int r = run(&remote, terms, &report, &error);

	text = r < 0 ? NULL : cJSON_PrintUnformatted(report);
	if (!text) {
		pk_log("%s", error.text);
		return PK_EXIT_PICKET_FAILED;
	}
	tell(&remote, report, text);
	pk_buf_printf(&line, "%s\n", text);
	r = config->report ? pk_output_replace(&remote.report, line.data, line.len) : 0;
	if (r < 0) {
		pk_log("cannot write the report to %s: %s", config->report, strerror(-r));
		return PK_EXIT_PICKET_FAILED;
	}
	*signal = (int)pk_get_count(report, "signal");
	return (int)pk_get_count(report, "exit_code");
}

int pk_remote_run(const struct pk_remote_config *config, const char *terms)
{
	int signal = 0, exit_code;

	/* Or one of our own descriptors would take its place. */
	for (int fd = 0; fd < 3; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	exit_code = run_and_tell(config, terms, &signal);
	if (signal)
		pk_child_imitate(signal);
	return exit_code;
}
