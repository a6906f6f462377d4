#include "sandbox/side_lookups.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"

#define NIBBLES 32

/* The address that a reverse lookup is about. */
static bool parse_reverse(const char *name, struct pk_addr *addr)
{
	char text[PK_ADDR_TEXT], part[4][4], *at = text;
	int end = 0;

	if (sscanf(name, "%3[0-9].%3[0-9].%3[0-9].%3[0-9].in-addr.arpa%n", part[3], part[2],
		   part[1], part[0], &end) == 4 &&
	    end && !name[end]) {
		snprintf(text, sizeof(text), "%s.%s.%s.%s", part[0], part[1], part[2], part[3]);
		return pk_addr_parse(text, addr) == 0;
	}
	if (strlen(name) < 2 * NIBBLES || !pk_streq(name + 2 * NIBBLES, "ip6.arpa"))
		return false;
	for (size_t i = NIBBLES; i--;) {
		*at++ = name[2 * i];
		if (i % 4 == 0)
			*at++ = i ? ':' : '\0';
	}
	return pk_addr_parse(text, addr) == 0;
}

static bool may_reach(const struct pk_sandbox *sandbox, const struct pk_addr *addr)
{
	const struct pk_dests *allow = &sandbox->binding.policy->network.allow;
	const struct pk_resolv *resolv = sandbox->now.learnt.resolv ?: &sandbox->env->resolv;

	for (size_t i = 0; i < allow->count; i++)
		if (!allow->items[i].name && pk_cidr_contains(&allow->items[i].cidr, addr))
			return true;
	for (size_t i = 0; i < resolv->server_count; i++)
		if (memcmp(&resolv->servers[i].addr, addr, sizeof(*addr)) == 0)
			return true;
	return pk_addr_is_loopback(addr) || pk_engine_name_of(sandbox->now.engine, addr);
}

/* What follows the labels by which browsers, gRPC and DANE ask for a service's settings. */
static const char *after_service(const char *name)
{
	const char *rest = *name == '_' ? name + 1 + strspn(name + 1, "0123456789") : "";

	return pk_text_after(name, "_grpc_config.") ?: pk_text_after(name, "_grpclb._tcp.")
		?: pk_text_after(rest, "._https.") ?: pk_text_after(rest, "._tcp.");
}

/* As it is, or under a search domain. */
static bool is_host_name(const struct pk_resolv *resolv, const char *name)
{
	struct utsname host;
	const char *domain;
	size_t len;

	uname(&host);
	len = strlen(host.nodename);
	if (strncasecmp(name, host.nodename, len) != 0 || (name[len] && name[len] != '.'))
		return false;
	for (const char *at = resolv->search; name[len] && *at; at = strchrnul(at, ' ') + 1)
		if ((domain = pk_text_after(at, name + len + 1)) && *domain == ' ')
			return true;
	return !name[len];
}

bool pk_is_side_lookup(const struct pk_sandbox *sandbox, const char *name)
{
	const struct pk_resolv *resolv = sandbox->now.learnt.resolv ?: &sandbox->env->resolv;
	const struct pk_policy *policy = sandbox->binding.policy;
	const char *host = after_service(name);
	struct pk_addr addr;

	if (host)
		return pk_policy_allows_name(policy, host) ||
		       pk_resolv_is_search(resolv, policy, 0, host);
	return parse_reverse(name, &addr) ? may_reach(sandbox, &addr) : is_host_name(resolv, name);
}
