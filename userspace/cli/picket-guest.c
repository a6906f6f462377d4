/* The commands that work inside a sandbox, in a static program that it sees as `picket`. */
#include "base/text.h"
#include "cli/cli.h"

extern const struct pk_command pk_command_why, pk_command_hook;

static const struct pk_command *const commands[] = {&pk_command_why, &pk_command_hook};

static int dispatch(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	bool asked = pk_choice_index("--help|-h|help", name) >= 0;
	FILE *to = asked ? stdout : stderr;

	if (pk_streq(name, "--version")) {
		puts("picket " PK_VERSION);
		return PK_EXIT_OK;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (pk_streq(commands[i]->name, name))
			return pk_cli_dispatch(commands[i], argc - 1, argv + 1);

	fputs("Usage: picket COMMAND [OPTION]...\n"
	      "This is the part of picket that works inside a sandbox.\n\n"
	      "Commands:\n",
	      to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
	return asked ? PK_EXIT_OK : PK_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (status == PK_EXIT_OK && (fflush(stdout) != 0 || ferror(stdout))) {
		pk_log("cannot write the output");
		return PK_EXIT_FAILED;
	}
	return status;
}
