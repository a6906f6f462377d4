/*
 * Usage: rejudge RECORDING [POLICY]
 * Prints the kind, the flags and the tools of each exec, connection, lookup and file: as the kernel
 * gave them, or as replay derives them under the policy.
 */
#include <err.h>
#include <stdio.h>

#include "tools/replay/replay.h"

static void print(struct pk_replay *replay __maybe_unused, const struct pk_event *event)
{
	char dest[PK_ADDR_TEXT];

	if (event->kind == PK_EVENT_EXEC && !(event->flags & PK_F_ADOPTED))
		printf("exec %s,%s", event->program, event->exec.script ?: "");
	else if (event->kind == PK_EVENT_CONNECT)
		printf("connect %s", pk_endpoint_format(&event->net.dest, dest));
	else if (event->kind == PK_EVENT_LOOKUP)
		printf("lookup %s", event->net.name);
	else if (event->kind == PK_EVENT_FILE)
		printf("file %s", event->act.path);
	else
		return;
	printf(" %#x %#x\n", event->flags, event->tools);
}

int main(int argc, char **argv)
{
	struct pk_replay replay = {.on_event = print};
	struct pk_buf lacks = {};
	struct pk_error error;

	if (argc < 2)
		errx(2, "usage: rejudge RECORDING [POLICY]");
	if (pk_recording_open(argv[1], &replay.recording, &error) < 0 ||
	    (argc > 2 && pk_policy_load(argv[2], NULL, &replay.policy, &error) < 0))
		errx(1, "%s", error.text);
	return pk_replay_run(&replay, &lacks, &error) < 0;
}
