#include "api/control.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"

#define LINE_MAX_BYTES 8192

/* Reads one line, or what fits of it. Returns false at the end of the input. */
static bool read_line(struct pk_buf *line)
{
	int c;

	pk_buf_reset(line);
	while ((c = getchar()) != EOF && c != '\n')
		if (line->len <= LINE_MAX_BYTES)
			pk_buf_putc(line, (char)c);
	return c != EOF || line->len;
}

/* Passes on the known keys alone, so that no line can be another command. */
static int forward(const char *state_dir, const struct pk_buf *line, struct pk_error *error)
{
	static const char *const keys[] = {"sandbox", "client", "host", "port"};
	__cleanup(cJSON_Deletep) cJSON *refusal = NULL;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf result = {};

	if (line->len > LINE_MAX_BYTES)
		return pk_fail(error, -E2BIG, "a line may have at most %d bytes", LINE_MAX_BYTES);
	if (!pk_buf_str(line)[strspn(pk_buf_str(line), " \t\r")])
		return 0;
	refusal = cJSON_ParseWithOpts(line->data, NULL, true);
	if (!cJSON_IsObject(refusal))
		return pk_fail(error, -EINVAL, "this is not one JSON object");

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const cJSON *value = pk_get(refusal, keys[i]);

		if (cJSON_IsNumber(value))
			pk_json_double(&members, keys[i], value->valuedouble);
		else if (cJSON_IsString(value))
			pk_json_string(&members, keys[i], value->valuestring);
	}
	return pk_control_ask(state_dir, "refused", pk_buf_str(&members), &result, error);
}

static int refused_main(const struct pk_args *args)
{
	const char *state_dir = pk_args_state_dir(args);
	__autobuf struct pk_buf line = {};
	int status = PK_EXIT_OK;
	struct pk_error error;

	if (pk_control_ask(state_dir, "proxy", NULL, &line, &error) < 0)
		return pk_cli_failed(&error);

	/* The proxy's log must keep flowing, through a bad line or a restart of the daemon. */
	for (unsigned long number = 1; read_line(&line); number++) {
		if (forward(state_dir, &line, &error) == 0)
			continue;
		pk_log("line %lu: %s", number, error.text);
		status = PK_EXIT_FAILED;
	}
	return status;
}

const struct pk_command pk_command_refused = {
	.name = "refused",
	.summary = "Tell the daemon what a filtering proxy refused",
	.details =
		"Reads JSON Lines from stdin, each with \"host\", \"port\", and either the \"sandbox\"'s\n"
		"name or the \"client\"'s ADDRESS:PORT. Each counts as a denied connection.",
	.options = (const struct pk_option[]){PK_OPTION_STATE_DIR, {}},
	.main = refused_main,
};
