#include "api/socket.h"
#include "base/json.h"
#include "cli/terms.h"

static int create_main(const struct pk_args *args)
{
	const char *cgroup = pk_args_value(args, "cgroup", NULL);
	__autofree char *directory = cgroup ? realpath(cgroup, NULL) : NULL;
	__autobuf struct pk_buf members = {};
	__autobuf struct pk_buf row = {};
	struct pk_error error;
	int r;

	if (cgroup && !directory) {
		pk_fail_errno(&error, -errno, "cannot adopt %s", cgroup);
		return pk_cli_failed(&error);
	}
	if (pk_cli_check_duration(args, "lease", &error) < 0)
		return pk_cli_misuse(args, "%s", error.text);
	pk_json_string(&members, "name", args->operands[0]);
	pk_json_string(&members, "lease", pk_args_value(args, "lease", NULL));
	pk_json_bool(&members, "record", pk_args_has(args, "record"));
	pk_json_string(&members, "cgroup", directory);
	pk_json_string(&members, "container", pk_args_value(args, "container", NULL));
	pk_json_string(&members, "interface", pk_args_value(args, "interface", NULL));
	r = pk_cli_write_terms(args, &members, &error)
		    ?: pk_api_ask(pk_args_state_dir(args),
				  &(struct pk_api_question){"POST", NULL, "/v1/sandboxes",
							    .members = members.data},
				  &row, &error);
	return r < 0 ? pk_cli_failed(&error) : PK_EXIT_OK;
}

const struct pk_command pk_command_create = {
	.name = "create",
	.operands = "NAME",
	.summary = "Have the daemon make a sandbox with a policy of its own",
	.details = "It is empty until 'picket exec', and once killed it stays dead.",
	.options =
		(const struct pk_option[]){
			{"policy", 0, "P",
			 "a policy file, or a name (default: the daemon's policy)"},
			{"allow", 0, "DEST",
			 "also allow this name, address or CIDR, in every phase"},
			PK_OPTION_PHASE,
			PK_OPTION_LABEL,
			{"lease", 0, "D", "remove it after so long with no call and no request"},
			PK_OPTION_HIDE,
			{"record", 0, NULL, "record it, for 'picket rm --record'"},
			{"cgroup", 0, "DIR", "adopt this cgroup instead of making one (root only)"},
			{"container", 0, "ID", "adopt this running container (root only)"},
			{"interface", 0, "IF",
			 "gate the host's end of its veth or tap (root only)"},
			{"source", 0, "CIDR",
			 "it may send from this address, through that interface"},
			PK_OPTION_STATE_DIR,
			{},
		},
	.min_operands = 1,
	.max_operands = 1,
	.main = create_main,
};
