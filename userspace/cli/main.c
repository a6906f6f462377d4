#include "base/text.h"
#include "base/title.h"
#include "cli/cli.h"

static void print_usage(FILE *to)
{
	fputs("Usage: picket COMMAND [OPTION]...\n"
	      "Watch sandboxes from the kernel, and kill the ones that break their policy.\n\n"
	      "Commands:\n",
	      to);
	for (const struct pk_command *const *command = pk_commands; *command; command++)
		if (!(*command)->hidden)
			fprintf(to, "  %-10s %s\n", (*command)->name, (*command)->summary);
	fputs("\nEach command has --help. 'picket --version' prints the version.\n", to);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return PK_EXIT_USAGE;
	}
	if (pk_streq(argv[1], "--help") || pk_streq(argv[1], "-h") || pk_streq(argv[1], "help")) {
		print_usage(stdout);
		return PK_EXIT_OK;
	}
	if (pk_streq(argv[1], "--version")) {
		puts("picket " PK_VERSION);
		return PK_EXIT_OK;
	}

	for (const struct pk_command *const *command = pk_commands; *command; command++)
		if (pk_streq((*command)->name, argv[1]))
			return pk_cli_dispatch(*command, argc - 1, argv + 1);

	pk_log("unknown command '%s'; see 'picket --help'", argv[1]);
	return PK_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	/* A job's `pkill -f` must not find the job's own words in our command line. */
	__autofree char **arguments = pk_title_take_arguments(argc, argv);
	int status;

	if (!arguments) {
		pk_log("out of memory");
		return PK_EXIT_FAILED;
	}
	status = dispatch(argc, arguments);
	/* Output that a full disk cut short must not pass for a policy or a report. */
	if (status == PK_EXIT_OK && (fflush(stdout) != 0 || ferror(stdout))) {
		pk_log("cannot write the output");
		return PK_EXIT_FAILED;
	}
	return status;
}
