#include "host/resolv.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "host/proc.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define RESOLV_SIZE_MAX (64 << 10)
#define BLANKS " \t\r"

static void add_server(struct pk_resolv *resolv, char *address)
{
	struct pk_endpoint server = {.port = PK_DNS_PORT};

	address[strcspn(address, "%#;")] = '\0';
	if (resolv->server_count < PK_RESOLVERS_MAX && pk_addr_parse(address, &server.addr) == 0)
		resolv->servers[resolv->server_count++] = server;
}

static void add_domain(struct pk_resolv *resolv, const char *domain)
{
	size_t used = strlen(resolv->search);
	size_t len = strlen(domain);

	len -= domain[len - 1] == '.';
	if (!len || used + len + 2 > sizeof(resolv->search))
		return;
	for (size_t i = 0; i < len; i++)
		resolv->search[used++] = (char)tolower((unsigned char)domain[i]);
	memcpy(resolv->search + used, " ", 2);
}

void pk_resolv_parse(const char *text, struct pk_resolv *resolv)
{
	__autofree char *copy = strdup(text);
	char *rest = copy;
	char *line;

	*resolv = (struct pk_resolv){};
	while ((line = strsep(&rest, "\n"))) {
		char *cursor;
		char *key = strtok_r(line, BLANKS, &cursor);
		char *value = key ? strtok_r(NULL, BLANKS, &cursor) : NULL;

		if (value && pk_streq(key, "nameserver")) {
			add_server(resolv, value);
		} else if (value && (pk_streq(key, "search") || pk_streq(key, "domain"))) {
			resolv->search[0] = '\0';
			for (; value; value = strtok_r(NULL, BLANKS, &cursor))
				add_domain(resolv, value);
		}
	}
	if (!resolv->server_count)
		add_server(resolv, (char[]){"127.0.0.1"});
}

void pk_resolv_read_own(struct pk_resolv *resolv)
{
	__autobuf struct pk_buf text = {};

	pk_fs_read(AT_FDCWD, RESOLV_CONF, RESOLV_SIZE_MAX, &text);
	pk_resolv_parse(pk_buf_str(&text), resolv);
}

static int find_file_of(uint32_t pid)
{
	__autoclose int root = pk_proc_open(pid, "root", O_PATH | O_DIRECTORY);

	return root < 0 ? root : pk_fs_find_file(root, RESOLV_CONF);
}

bool pk_resolv_is_own(uint32_t pid)
{
	return pk_fs_same_file(find_file_of(pid), RESOLV_CONF);
}

int pk_resolv_read_of(uint32_t pid, uint64_t unchanged_since, struct pk_resolv *resolv)
{
	__autoclose int found = find_file_of(pid);
	__autoclose int file = found < 0 ? found : pk_fs_reopen(found, O_RDONLY | O_NONBLOCK);
	__autobuf struct pk_buf text = {};
	int r = file < 0 ? file : pk_fs_read_fd(file, RESOLV_SIZE_MAX, &text);
	struct stat info;

	if (r < 0)
		return r;

	/* After the read, so that a write just before it shows. */
	if (fstat(file, &info) < 0 ||
	    (uint64_t)info.st_ctim.tv_sec * PK_SEC + (uint64_t)info.st_ctim.tv_nsec >
		    unchanged_since)
		return -ESTALE;
	pk_resolv_parse(pk_buf_str(&text), resolv);
	return 0;
}

static bool is_allowed(const struct pk_policy *policy, uint32_t tools, const char *name)
{
	for (size_t i = 0; i < policy->tool_count; i++)
		if (tools >> i & 1 && policy->tools[i].binds_network &&
		    !pk_dests_cover_name(&policy->tools[i].network, name))
			return false;
	return pk_policy_allows_name(policy, name);
}

/* Whether the first `len` bytes of `name` are allowed, as they are or under some search domain. */
static bool leads_to_allowed(const struct pk_resolv *resolv, const struct pk_policy *policy,
			     uint32_t tools, const char *name, size_t len)
{
	char full[1024];

	snprintf(full, sizeof(full), "%.*s", (int)len, name);
	for (const char *domain = resolv->search; !is_allowed(policy, tools, full);) {
		size_t domain_len = strcspn(domain, " ");

		if (!domain_len)
			return false;
		snprintf(full, sizeof(full), "%.*s.%.*s", (int)len, name, (int)domain_len, domain);
		domain += domain_len + 1;
	}
	return true;
}

bool pk_resolv_is_search(const struct pk_resolv *resolv, const struct pk_policy *policy,
			 uint32_t tools, const char *name)
{
	size_t len = strlen(name);
	size_t n;

	for (const char *domain = resolv->search; (n = strcspn(domain, " ")); domain += n + 1)
		if (len > n + 1 && name[len - n - 1] == '.' &&
		    strncmp(name + len - n, domain, n) == 0 &&
		    leads_to_allowed(resolv, policy, tools, name, len - n - 1))
			return true;
	/* The name may also be tried as it is before any domain is. */
	return leads_to_allowed(resolv, policy, tools, name, len);
}
