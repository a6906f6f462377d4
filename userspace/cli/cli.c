#include "cli/cli.h"

#include <getopt.h>
#include <stdarg.h>

#include "base/text.h"

/* getopt_long() returns this plus the option's row, unless it has a letter. */
#define FIRST_ROW 256
#define HELP_COLUMN 28

static void print_option(const struct pk_option *option)
{
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s %s", option->name, option->value ? option->value : "");
	if (width >= HELP_COLUMN) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
}

static void print_help(const struct pk_command *command)
{
	printf("Usage: picket %s [OPTION]...%s%s\n%s.\n", command->name,
	       command->operands ? " " : "", command->operands ? command->operands : "",
	       command->summary);
	if (command->details)
		printf("\n%s\n", command->details);
	printf("\nOptions:\n");
	for (const struct pk_option *option = command->options; option && option->name; option++)
		print_option(option);
	print_option(&(struct pk_option){"help", 'h', NULL, "show this text"});
}

int pk_cli_misuse(const struct pk_args *args, const char *format, ...)
{
	char text[512];
	va_list list;

	va_start(list, format);
	vsnprintf(text, sizeof(text), format, list);
	va_end(list);

	pk_log("%s; see 'picket %s --help'", text, args->command->name);
	return args->command->wraps ? 125 : PK_EXIT_USAGE;
}

int pk_cli_failed(const struct pk_error *error)
{
	pk_log("%s", error->text);
	return PK_EXIT_FAILED;
}

static struct option *getopt_tables(const struct pk_command *command, struct pk_buf *letters)
{
	struct option *table;
	size_t count = 0;

	while (command->options && command->options[count].name)
		count++;
	table = calloc(count + 2, sizeof(*table));
	if (!table)
		return NULL;

	pk_buf_puts(letters, command->wraps ? "+:h" : ":h");
	for (size_t i = 0; i < count; i++) {
		const struct pk_option *option = &command->options[i];

		table[i] = (struct option){option->name, option->value != NULL, NULL,
					   option->letter ? option->letter : FIRST_ROW + (int)i};
		if (option->letter)
			pk_buf_printf(letters, "%c%s", option->letter, option->value ? ":" : "");
	}
	table[count] = (struct option){"help", no_argument, NULL, 'h'};
	return table;
}

int pk_cli_dispatch(const struct pk_command *command, int argc, char **argv)
{
	__autobuf struct pk_buf letters = {};
	__autofree struct option *table = getopt_tables(command, &letters);
	__autofree struct pk_given *given = NULL;
	struct pk_args args = {.command = command, .argv = argv};
	char *subject = NULL;
	size_t most = 1;

	/* Letters may be bundled, so each character could be an option. */
	for (int i = 0; i < argc; i++)
		most += strlen(argv[i]);
	args.given = given = calloc(most, sizeof(*given));
	if (!table || !given)
		return pk_cli_misuse(&args, "out of memory");

	for (;;) {
		int before = optind, c = getopt_long(argc, argv, pk_buf_str(&letters), table, NULL);
		size_t row = 0;

		/* At "--", getopt moves on. */
		if (c < 0 && command->has_subject && !subject && optind == before &&
		    optind < argc) {
			subject = argv[optind++];
			continue;
		}
		if (c < 0)
			break;
		if (c == 'h') {
			print_help(command);
			return PK_EXIT_OK;
		}
		if (c == ':')
			return pk_cli_misuse(&args, "%s needs a value", argv[optind - 1]);
		if (c == '?')
			return pk_cli_misuse(&args, "unknown option %s", argv[optind - 1]);
		while (table[row].val != c)
			row++;
		given[args.given_count++] = (struct pk_given){&command->options[row], optarg};
	}

	if (subject)
		argv[--optind] = subject;
	args.operands = argv + optind;
	args.operand_count = argc - optind;
	if (args.operand_count < command->min_operands)
		return pk_cli_misuse(&args, "%s needs %s", command->name, command->operands);
	if (command->max_operands >= 0 && args.operand_count > command->max_operands)
		return pk_cli_misuse(&args, "unexpected argument '%s'",
				     args.operands[command->max_operands]);
	return command->main(&args);
}

static const struct pk_given *last_given(const struct pk_args *args, const char *name)
{
	for (size_t i = args->given_count; i-- > 0;)
		if (pk_streq(args->given[i].option->name, name))
			return &args->given[i];
	return NULL;
}

bool pk_args_has(const struct pk_args *args, const char *name)
{
	return last_given(args, name) != NULL;
}

const char *pk_args_value(const struct pk_args *args, const char *name, const char *fallback)
{
	const struct pk_given *given = last_given(args, name);

	return given ? given->value : fallback;
}

const char **pk_args_values(const struct pk_args *args, const char *name, size_t *count)
{
	const char **values = calloc(args->given_count + 1, sizeof(*values));

	*count = 0;
	for (size_t i = 0; values && i < args->given_count; i++)
		if (pk_streq(args->given[i].option->name, name))
			values[(*count)++] = args->given[i].value;
	return values;
}

const char *pk_args_state_dir(const struct pk_args *args)
{
	return pk_args_value(args, "state-dir", PK_STATE_DIR);
}

int pk_args_hooks(const struct pk_args *args, struct pk_hook_choice *hooks, struct pk_error *error)
{
	const char *tier = pk_args_value(args, "tier", "auto");
	const char *syscalls = pk_args_value(args, "syscall-hooks", "auto");

	hooks->base_tier = pk_streq(tier, "base");
	if (!hooks->base_tier && !pk_streq(tier, "auto"))
		return pk_fail(error, -EINVAL, "--tier takes auto or base, not '%s'", tier);

	if (pk_streq(syscalls, "auto"))
		hooks->syscalls = PK_SYSCALL_HOOKS_AUTO;
	else if (pk_streq(syscalls, "wide"))
		hooks->syscalls = PK_SYSCALL_HOOKS_WIDE;
	else if (pk_streq(syscalls, "narrow"))
		hooks->syscalls = PK_SYSCALL_HOOKS_NARROW;
	else
		return pk_fail(error, -EINVAL,
			       "--syscall-hooks takes auto, wide or narrow, not '%s'", syscalls);
	return 0;
}
