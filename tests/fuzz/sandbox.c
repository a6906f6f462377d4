/* Any text as what a sandbox can shape: its resolv.conf, and its names in /proc and cgroup files.
 */
#include "fuzz.h"

#include <ctype.h>

#include "base/text.h"
#include "host/proc.h"
#include "host/resolv.h"

#define POLICY "{\"version\":1,\"extends\":null,\"network\":{\"allow\":[\"a.b\",\"*.c.d\"]}}"

static void as_resolv_conf(const char *text)
{
	static struct pk_policy *policy;
	struct pk_resolv resolv;
	struct pk_error error;
	size_t len;

	if (!policy)
		REQUIRE(pk_policy_parse("own", POLICY, strlen(POLICY), &policy, &error) == 0,
			error.text);
	pk_resolv_parse(text, &resolv);
	len = strnlen(resolv.search, sizeof(resolv.search));
	REQUIRE(resolv.server_count >= 1 && resolv.server_count <= PK_RESOLVERS_MAX, text);
	REQUIRE(len < sizeof(resolv.search) && (!len || resolv.search[len - 1] == ' '), text);
	REQUIRE(*resolv.search != ' ' && !strstr(resolv.search, "  "), text);
	for (size_t i = 0; i < len; i++)
		REQUIRE(!isupper((unsigned char)resolv.search[i]), text);

	REQUIRE(pk_resolv_is_search(&resolv, policy, 0, "a.b"), text);
	pk_resolv_is_search(&resolv, policy, 0,
			    strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text);
}

static void as_kernel_file(const char *text)
{
	const char *path = pk_proc_field(text, "0::");
	struct pk_proc proc;
	uint64_t value;

	REQUIRE(!path || path == text + 3 || path[-4] == '\n', text);
	if (pk_proc_number(text, "populated", &value))
		REQUIRE(strstr(text, "populated ") || strstr(text, "populated\t"), text);
	pk_proc_parse_stat(text, &proc);
}

/* No name that a process takes may change what is read of it. */
static void as_process_name(const char *text)
{
	__autobuf struct pk_buf stat = {};
	struct pk_proc proc;

	pk_buf_printf(&stat, "7 (%.64s) S 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 9\n", text);
	REQUIRE(pk_proc_parse_stat(stat.data, &proc) == 0, text);
	REQUIRE(!proc.zombie && !proc.exiting && proc.ppid == 42 && proc.threads == 3, text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autofree char *text = strndup((const char *)data, size);

	as_resolv_conf(text);
	as_kernel_file(text);
	as_process_name(text);
	return 0;
}
