#include <limits.h>

#include "base/fs.h"
#include "base/text.h"
#include "cli/cli.h"
#include "feed/agents.h"

/* It holds all that the tool printed. */
#define INPUT_MAX (64 << 20)

static int print_settings(const struct pk_agent *agent)
{
	__autobuf struct pk_buf out = {};
	char self[PATH_MAX] = "";

	pk_agent_write_settings(
		agent, readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 ? self : "picket",
		&out);
	if (isatty(STDOUT_FILENO))
		pk_log("merge this into %s", agent->settings);
	fputs(pk_buf_str(&out), stdout);
	return PK_EXIT_OK;
}

/* To its end, as an agent takes a broken pipe for a hook that failed. */
static void read_input(struct pk_buf *input)
{
	char rest[4096];

	if (!isatty(STDIN_FILENO) && pk_fs_read_fd(STDIN_FILENO, INPUT_MAX, input) < 0)
		while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
			;
}

/* No failure here exits with 2, which would make an agent refuse the tool call. */
static int answer(const struct pk_agent *agent, const char *state_dir)
{
	__cleanup(pk_feed_copy_release) struct pk_feed_copy feed = {};
	__autobuf struct pk_buf input = {};
	__autobuf struct pk_buf path = {};
	__autobuf struct pk_buf out = {};
	struct pk_hook_request request;
	__autoclose int memory = -1;
	struct pk_told told = {};
	struct pk_error error;
	int r;

	read_input(&input);
	if (!pk_agent_read_request(agent, (struct pk_span){input.data, input.len}, &request))
		return PK_EXIT_OK;
	pk_feed_find(state_dir, &path);
	r = pk_feed_read(pk_buf_str(&path), &feed, &error);
	/* The same settings serve outside a sandbox. */
	if (r < 0)
		return r == -ENOENT ? PK_EXIT_OK : pk_cli_failed(&error);

	memory = pk_told_load(feed.id, &told);
	pk_agent_answer(agent, &request, &feed, &told, &out);
	r = memory < 0 ? memory : pk_told_save(memory, &told);
	if (r < 0)
		pk_log("cannot keep " PK_FEED_TOLD_PREFIX "%s, so denials will be repeated: %s",
		       feed.id, strerror(-r));
	if (out.failed)
		return pk_cli_failed(&(struct pk_error){"out of memory"});
	fputs(pk_buf_str(&out), stdout);
	return PK_EXIT_OK;
}

static int hook_main(const struct pk_args *args)
{
	const struct pk_agent *agent = pk_agents;

	while (agent->name && !pk_streq(agent->name, args->operands[0]))
		agent++;
	if (!agent->name)
		return pk_cli_misuse(args, "unknown agent '%s'", args->operands[0]);
	if (pk_args_has(args, "settings"))
		return print_settings(agent);
	return answer(agent, pk_args_value(args, "state-dir", NULL));
}

const struct pk_command pk_command_hook = {
	.name = "hook",
	.operands = "AGENT",
	.summary = "Inside a sandbox: tell an agent's model what its last tool call was denied",
	.details =
		"AGENT is claude-code or codex, which runs this before and after each tool call.\n"
		"It prints nothing if nothing was denied, and nothing outside a sandbox.",
	.options =
		(const struct pk_option[]){
			{"settings", 0, NULL, "print what to add to the agent's settings"},
			{"state-dir", 0, "DIR",
			 "without $" PK_FEED_VARIABLE ", look in this instance"},
			{},
		},
	.min_operands = 1,
	.max_operands = 1,
	.main = hook_main,
};
