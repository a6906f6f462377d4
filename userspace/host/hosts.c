#include "host/hosts.h"

#include <ctype.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "host/realpath.h"

#define HOSTS_SIZE_MAX (16 << 20) /* some are lists of advertisers */
#define HOSTS_MAX 1024
#define BLANKS " \t\r"

struct host {
	const char *name;
	struct pk_addr addr;
};

int pk_hosts_read(int root, uint64_t unchanged_since, struct pk_buf *text)
{
	__autoclose int found = pk_fs_find_file(root, "/etc/hosts");
	__autoclose int file = found < 0 ? found : pk_fs_reopen(found, O_RDONLY | O_NONBLOCK);
	int r = file < 0 ? file : pk_fs_read_fd(file, HOSTS_SIZE_MAX, text);
	struct stat info;

	/* After the read, so that a write just before it shows. */
	if (r == 0 && (fstat(file, &info) < 0 || pk_changed_after(&info, unchanged_since)))
		return -ESTALE;
	return r;
}

static void add_host(struct pk_buf *hosts, const char *name, const char *address)
{
	struct host host = {.name = name};

	/* The unspecified address stands for "nowhere" there. */
	if (pk_addr_parse(address, &host.addr) == 0 && address[strspn(address, "0.:")] &&
	    hosts->len < HOSTS_MAX * sizeof(host))
		pk_buf_append(hosts, &host, sizeof(host));
}

static void read_line(char *line, const struct pk_policy *policy, struct pk_buf *hosts)
{
	char *cursor, *address, *name;

	line[strcspn(line, "#")] = '\0';
	address = strtok_r(line, BLANKS, &cursor);
	while (address && (name = strtok_r(NULL, BLANKS, &cursor))) {
		char *c = name;

		for (; isalnum((unsigned char)*c) || (*c && strchr("-_.", *c)); c++)
			*c = (char)(*c == '.' && !c[1] ? '\0' : tolower((unsigned char)*c));
		if (!*c && pk_policy_allows_name(policy, name))
			add_host(hosts, name, address);
	}
}

/* Many clients answer for these by themselves, as RFC 6761 lets them. */
static void add_localhosts(const struct pk_policy *policy, struct pk_buf *hosts)
{
	const struct pk_dests *allow = &policy->network.allow;

	for (const struct pk_dest *dest = allow->items; dest < allow->items + allow->count;
	     dest++) {
		const char *dot = dest->name ? strrchr(dest->name, '.') : NULL;

		if (!dest->name || !pk_streq(dot ? dot + 1 : dest->name, "localhost") ||
		    pk_policy_denies_name(policy, dest->name))
			continue;
		add_host(hosts, dest->name, "127.0.0.1");
		add_host(hosts, dest->name, "::1");
	}
}

static int compare_hosts(const void *left, const void *right)
{
	const struct host *a = left, *b = right;

	return strcmp(a->name, b->name) ?: memcmp(&a->addr, &b->addr, sizeof(a->addr));
}

int pk_hosts_write_allowed(const char *text, const struct pk_policy *policy, struct pk_buf *rows)
{
	__autofree char *copy = strdup(text);
	__autobuf struct pk_buf list = {};
	struct host *hosts;
	char *rest = copy;
	size_t count;

	add_localhosts(policy, &list);
	for (char *line; (line = strsep(&rest, "\n"));)
		read_line(line, policy, &list);
	if (!copy || list.failed)
		return -ENOMEM;
	hosts = (struct host *)list.data;
	count = list.len / sizeof(*hosts);
	if (count)
		qsort(hosts, count, sizeof(*hosts), compare_hosts);

	for (size_t i = 0; i < count; i++) {
		char address[PK_ADDR_TEXT];

		if (!i || !pk_streq(hosts[i - 1].name, hosts[i].name)) {
			pk_json_array(rows, NULL);
			pk_json_string(rows, NULL, hosts[i].name);
		}
		if (!i || compare_hosts(&hosts[i - 1], &hosts[i]) != 0)
			pk_json_string(
				rows, NULL,
				pk_endpoint_format(&(struct pk_endpoint){.addr = hosts[i].addr},
						   address));
		if (i + 1 == count || !pk_streq(hosts[i + 1].name, hosts[i].name))
			pk_json_array_end(rows);
	}
	return 0;
}
