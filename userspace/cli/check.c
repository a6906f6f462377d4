#include "base/text.h"
#include "cli/cli.h"
#include "host/resolve.h"
#include "policy/doc.h"
#include "policy/lint.h"
#include "policy/reference.h"
#include "policy/shipped.h"
#include "run/refusal.h"

static void print_line(FILE *stream, const char *prefix, const char *text)
{
	__autobuf struct pk_buf line = {};

	pk_text_display(&line, text);
	fflush(stdout);
	fprintf(stream, "%s%s\n", prefix, pk_buf_str(&line));
}

/* What has been said of one policy. */
struct remarks {
	struct pk_buf said; /* each with its NUL */
	size_t warnings;
};

static void remarks_release(struct remarks *remarks)
{
	pk_buf_release(&remarks->said);
}

static bool is_news(struct remarks *remarks, const char *text)
{
	struct pk_buf *said = &remarks->said;

	for (size_t at = 0; at < said->len; at += strlen(said->data + at) + 1)
		if (pk_streq(said->data + at, text))
			return false;
	pk_buf_append(said, text, strlen(text) + 1);
	return true;
}

static int lint_phase(struct pk_policy *written, const char *phase, struct remarks *remarks,
		      struct pk_error *error)
{
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	size_t warnings;
	int r = pk_policy_in_phase(written, phase, &policy, error);

	r = r ?: pk_resolve_here(&policy, NULL, NULL, error);
	if (r < 0)
		return r;
	r = pk_policy_lint(policy);
	warnings = policy->warnings.count;
	if (r < 0 || pk_policy_list_unprevented(policy) < 0 || pk_refusal_list(policy) < 0)
		return pk_fail(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < policy->warnings.count; i++) {
		__autobuf struct pk_buf text = {};

		if (!is_news(remarks, policy->warnings.items[i]))
			continue;
		remarks->warnings += i < warnings;
		pk_buf_puts(&text, policy->warnings.items[i]);
		if (phase)
			pk_buf_printf(&text, " (in phase \"%s\")", phase);
		print_line(stderr, i < warnings ? "warning: " : "note: ", pk_buf_str(&text));
	}
	if (warnings == PK_WARNINGS_MAX && is_news(remarks, ""))
		fprintf(stderr, "warning: only the first %d are shown\n", PK_WARNINGS_MAX);
	return 0;
}

/* The policy alone comes first, so that what the phases inherit is said of it. */
static int lint_all(struct pk_policy *policy, struct remarks *remarks, struct pk_error *error)
{
	int r = lint_phase(policy, NULL, remarks, error);

	for (size_t i = 0; i < policy->phases.count; i++)
		r = r ?: lint_phase(policy, policy->phases.items[i], remarks, error);
	return r;
}

static bool check_one(const struct pk_args *args, const char *source)
{
	struct pk_policy_options options = {.phase = pk_args_value(args, "phase", NULL)};
	__cleanup(pk_policy_unrefp) struct pk_policy *policy = NULL;
	__cleanup(remarks_release) struct remarks remarks = {};
	__autobuf struct pk_buf out = {};
	struct pk_error error;

	if (pk_policy_load(source, &options, &policy, &error) < 0 ||
	    (options.phase ? lint_phase(policy, options.phase, &remarks, &error)
			   : lint_all(policy, &remarks, &error)) < 0) {
		pk_cli_failed(&error);
		return false;
	}

	if (pk_args_has(args, "print")) {
		pk_node_print(options.phase ? policy->document : policy->source, &out);
		fputs(pk_buf_str(&out), stdout);
	} else {
		pk_buf_printf(&out, "%s: valid", source);
		if (remarks.warnings)
			pk_buf_printf(&out, ", with %zu warning%s", remarks.warnings,
				      remarks.warnings > 1 ? "s" : "");
		print_line(stdout, "", pk_buf_str(&out));
	}
	return !out.failed && !(remarks.warnings && pk_args_has(args, "strict"));
}

static int print_reference(int (*write)(struct pk_buf *out, struct pk_error *error))
{
	__autobuf struct pk_buf out = {};
	struct pk_error error;

	if (write(&out, &error) < 0)
		return pk_cli_failed(&error);
	fputs(pk_buf_str(&out), stdout);
	return PK_EXIT_OK;
}

static int list_packs(struct pk_buf *out, struct pk_error *error)
{
	for (const struct pk_shipped *pack = pk_shipped_packs; pack->name; pack++) {
		__autoarena struct pk_arena arena = {};
		struct pk_node *document;
		const char *text;
		int r = pk_doc_parse(&arena, pack->file, pack->text, strlen(pack->text), &document,
				     error);

		if (r < 0)
			return r;
		text = pk_node_get(document, "description")->text;
		pk_buf_printf(out, "%-16s%.*s\n", pack->name,
			      (int)((strstr(text, ". ") ?: strchr(text, '\0')) - text), text);
	}
	return out->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}

static int check_main(const struct pk_args *args)
{
	bool valid = true;

	if (pk_args_has(args, "schema"))
		return print_reference(pk_reference_schema);
	if (pk_args_has(args, "reference"))
		return print_reference(pk_reference_rules);
	if (pk_args_has(args, "packs"))
		return print_reference(list_packs);
	if (!args->operand_count)
		return pk_cli_misuse(args,
				     "name a policy: a file, or a shipped one such as 'default'");
	for (char **source = args->operands; *source; source++)
		valid &= check_one(args, *source);
	return valid ? PK_EXIT_OK : PK_EXIT_FAILED;
}

const struct pk_command pk_command_check = {
	.name = "check",
	.operands = "POLICY...",
	.summary = "Check policies, and say what is wrong or doubtful in them",
	.details = "POLICY is a file, or the name of a shipped policy. It needs no root.",
	.options =
		(const struct pk_option[]){
			{"print", 0, NULL, "print the policy, merged with those that it extends"},
			{"phase", 0, "PHASE", "warn of, or print, only what holds in this phase"},
			{"strict", 0, NULL, "fail on a warning too"},
			{"packs", 0, NULL, "list the shipped packs"},
			{"schema", 0, NULL, "print the JSON Schema of policies"},
			{"reference", 0, NULL,
			 "print the shipped rules, the events and their fields"},
			{},
		},
	.max_operands = -1,
	.main = check_main,
};
