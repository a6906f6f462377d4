#include "base/fs.h"
#include "base/text.h"
#include "cli/cli.h"
#include "journal/reader.h"
#include "tools/explain/explanation.h"

static bool names_a_page(const char *operand)
{
	const char *dot = strrchr(operand, '.');

	return dot && (pk_streq(dot, ".html") || pk_streq(dot, ".htm"));
}

static int save(const char *path, const struct pk_buf *text, struct pk_error *error)
{
	/* Root may be writing where a sandbox could have left a link. */
	__autoclose int fd =
		path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666)
		     : dup(STDOUT_FILENO);
	int r = fd < 0	       ? -errno
		: text->failed ? -ENOMEM
			       : pk_fs_write_all(fd, text->data, text->len);

	return r < 0 ? pk_fail_errno(error, r, "cannot write %s", path ? path : "the explanation")
		     : 0;
}

static int explain_main(const struct pk_args *args)
{
	__cleanup(pk_explanation_release) struct pk_explanation explanation = {};
	bool html = pk_args_has(args, "html");
	const char *id = args->operands[0];
	const char *path = args->operands[1];
	__autobuf struct pk_buf text = {};
	__autoclose int journal = -1;
	struct pk_error error;

	if (html && pk_args_has(args, "json"))
		return pk_cli_misuse(args, "give --html or --json, but not both");
	if (path && !html)
		return pk_cli_misuse(args, "unexpected argument '%s'", path);
	/* As in `picket explain --html kill.html ID`. */
	if (path && names_a_page(id) && !names_a_page(path))
		id = PK_TAKE(path, id);

	journal = pk_reader_open_dir(pk_args_state_dir(args), &error);
	if (journal < 0 || pk_explain_find(journal, id, pk_args_value(args, "call", NULL),
					   &explanation, &error) < 0)
		return pk_cli_failed(&error);
	if (html)
		pk_explain_write_page(&explanation, &text);
	else if (pk_args_has(args, "json"))
		pk_explain_write_json(&explanation, &text);
	else
		pk_explain_write_text(&explanation, &text);
	return save(path, &text, &error) < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

const struct pk_command pk_command_explain = {
	.name = "explain",
	.operands = "ID [FILE]",
	.summary = "Show why a verdict was given",
	.details =
		"ID is a verdict's id, as 'picket events' shows it, or the start of one. A sandbox's\n"
		"name or id stands for its latest kill, or else its latest verdict.",
	.options =
		(const struct pk_option[]){
			{"call", 0, "CALL", "count only the verdicts in this call"},
			{"html", 0, NULL, "write one self-contained page, to FILE if given"},
			{"json", 0, NULL, "print the verdict with its tree and timeline"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.min_operands = 1,
	.max_operands = 2,
	.main = explain_main,
};
