/* The entries of network lists. */
#include <ctype.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/sections.h"

#define LABEL_MAX 63

static bool parse_ports(char *text, struct pk_dest *dest)
{
	char *dash = strchr(text, '-');
	uint64_t first;
	uint64_t last;

	if (pk_streq(text, "*"))
		return true;
	if (dash)
		*dash = '\0';
	if (pk_units_parse_count(text, UINT16_MAX, &first) < 0 ||
	    pk_units_parse_count(dash ? dash + 1 : text, UINT16_MAX, &last) < 0 || !first ||
	    last < first)
		return false;
	dest->first_port = (uint16_t)first;
	dest->last_port = (uint16_t)last;
	return true;
}

/* Each of these returns what is wrong, or NULL. They cut `text` up in place. */
static const char *parse_name(char *text, struct pk_dest *dest)
{
	size_t len = strlen(text);
	const char *label;

	if (len > 1 && text[len - 1] == '.')
		text[len - 1] = '\0';
	dest->wildcard = pk_streq(text, "*") || pk_text_after(text, "*.");
	if (pk_streq(text, "*")) {
		dest->name = "";
		return NULL;
	}
	text += dest->wildcard ? 2 : 0;
	if (strlen(text) >= PK_NAME_MAX)
		return "a name has at most 253 characters";
	if (*text == '.' && text[1])
		return "write *.NAME for the names below NAME";

	label = text;
	for (char *c = text;; c++) {
		if (*c == '.' || !*c) {
			if (c == label || c - label > LABEL_MAX)
				return "each part of a name has 1 to 63 characters";
			if (!*c)
				break;
			label = c + 1;
		} else if (*c == '*') {
			return "a wildcard is a leading \"*.\"; for addresses, write a CIDR";
		} else if (*c & 0x80) {
			return "write an international name in its xn-- form";
		} else if (!isalnum((unsigned char)*c) && *c != '-' && *c != '_') {
			return "a name holds only letters, digits, '-', '_' and '.'";
		}
		*c = (char)tolower((unsigned char)*c);
	}
	if (!label[strspn(label, "0123456789")])
		return "an IPv4 address is four numbers from 0 to 255, with no leading zeros";
	dest->name = text;
	return NULL;
}

static const char *parse_dest(char *text, struct pk_dest *dest)
{
	bool bracketed = *text == '[';
	char *colon = strchr(text, ':');

	if (strstr(text, "://"))
		return "write HOST or HOST:PORT, not a URL";
	if (bracketed) {
		char *close = strchr(++text, ']');

		if (!close || (close[1] && close[1] != ':'))
			return "write [ADDRESS]:PORT or [ADDRESS/BITS]:PORT";
		*close = '\0';
		colon = close[1] ? close + 1 : NULL;
	} else if (colon != strrchr(text, ':')) {
		colon = NULL;
	}
	if (colon) {
		*colon = '\0';
		if (!parse_ports(colon + 1, dest))
			return "a port is a number from 1 to 65535, or a range such as 8000-8099";
	}

	if (pk_cidr_parse(text, &dest->cidr) == 0)
		return NULL;
	if (bracketed || strchr(text, ':'))
		return "it is no IPv6 address or CIDR; with a port, write [ADDRESS]:PORT";
	if (strchr(text, '/'))
		return "it is no CIDR, and a name takes no path";
	return parse_name(text, dest);
}

int pk_read_dest(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_dest *dest = target;
	const char *fault;
	char *copy;

	if (node->type != PK_NODE_STRING)
		return pk_read_mismatch(reader, node, "a destination such as \"example.com:443\"");
	copy = pk_arena_strdup(reader->arena, node->text);
	if (!copy)
		return pk_read_no_memory(reader);
	*dest = (struct pk_dest){.text = node->text, .last_port = UINT16_MAX};
	fault = parse_dest(copy, dest);
	if (fault)
		return pk_read_fail(reader, node, "bad destination \"%.300s\": %s", node->text,
				    fault);
	return 0;
}

int pk_read_dests(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_dests *dests = target;

	if (node->count > PK_DESTS_MAX)
		return pk_read_fail(reader, node, "%zu destinations are more than the limit of %d",
				    node->count, PK_DESTS_MAX);
	return pk_read_list(reader, node, pk_read_dest, sizeof(*dests->items), &dests->items,
			    &dests->count);
}

const struct pk_dests *pk_policy_dests(const struct pk_policy *policy, enum pk_dest_list list)
{
	if (list < PK_LIST_ALLOW)
		return &policy->tools[list].network;
	if (list >= PK_LIST_STEP)
		return &policy->step_lists[list - PK_LIST_STEP];
	if (list == PK_LIST_ALLOW)
		return &policy->network.allow;
	return list == PK_LIST_DENY ? &policy->network.deny : &policy->network.metadata;
}

bool pk_dest_has_ports(const struct pk_dest *dest)
{
	return dest->first_port > 1 || dest->last_port < UINT16_MAX;
}

static bool covers_name(const struct pk_dest *dest, const char *name)
{
	size_t suffix;
	size_t len;

	if (!dest->name || !name)
		return false;
	if (!dest->wildcard)
		return pk_streq(dest->name, name);
	suffix = strlen(dest->name);
	len = strlen(name);
	return !suffix || (len > suffix + 1 && name[len - suffix - 1] == '.' &&
			   pk_streq(name + len - suffix, dest->name));
}

bool pk_dest_covers(const struct pk_dest *dest, const struct pk_endpoint *endpoint,
		    const char *name)
{
	if (endpoint->port < dest->first_port || endpoint->port > dest->last_port)
		return false;
	if (dest->name)
		return covers_name(dest, name);
	/* Most entries are one address, and every connection meets all the metadata ones. */
	if (dest->cidr.bits == 128)
		return memcmp(&dest->cidr.addr, &endpoint->addr, sizeof(endpoint->addr)) == 0;
	return pk_cidr_contains(&dest->cidr, &endpoint->addr);
}

bool pk_dests_cover(const struct pk_dests *dests, const struct pk_endpoint *endpoint,
		    const char *name)
{
	for (size_t i = 0; i < dests->count; i++)
		if (pk_dest_covers(&dests->items[i], endpoint, name))
			return true;
	return false;
}

bool pk_dests_cover_hello(const struct pk_dests *dests, const struct pk_endpoint *endpoint,
			  const char *name)
{
	for (size_t i = 0; i < dests->count; i++)
		if (!dests->items[i].from_hosts && pk_dest_covers(&dests->items[i], endpoint, name))
			return true;
	return false;
}

bool pk_dests_cover_name(const struct pk_dests *dests, const char *name)
{
	for (size_t i = 0; i < dests->count; i++)
		if (covers_name(&dests->items[i], name))
			return true;
	return false;
}

bool pk_policy_denies_name(const struct pk_policy *policy, const char *name)
{
	const struct pk_dests *deny = &policy->network.deny;

	/* A name that is denied on some ports only is still of use on the others. */
	for (size_t i = 0; i < deny->count; i++)
		if (!pk_dest_has_ports(&deny->items[i]) && covers_name(&deny->items[i], name))
			return true;
	return false;
}

bool pk_policy_allows_name(const struct pk_policy *policy, const char *name)
{
	return pk_dests_cover_name(&policy->network.allow, name) &&
	       !pk_policy_denies_name(policy, name);
}

bool pk_dest_contains(const struct pk_dest *outer, const struct pk_dest *inner)
{
	if (outer->first_port > inner->first_port || outer->last_port < inner->last_port ||
	    !outer->name != !inner->name)
		return false;
	if (!outer->name)
		return outer->cidr.bits <= inner->cidr.bits &&
		       pk_cidr_contains(&outer->cidr, &inner->cidr.addr);
	if (inner->wildcard && pk_streq(outer->name, inner->name))
		return outer->wildcard;
	return (outer->wildcard || !inner->wildcard) && covers_name(outer, inner->name);
}
