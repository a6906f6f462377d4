#include "journal/name.h"

#include "base/text.h"

#define SHORT_ID 12

/* What follows the member and a slash, or all of `name` if it does not start with them. */
static const char *skip(const char *name, const cJSON *sandbox, const char *member)
{
	const char *rest = pk_text_after(name, pk_get_text(sandbox, member));

	return rest && rest != name && *rest == '/' ? rest + 1 : name;
}

bool pk_name_matches(const cJSON *sandbox, const char *name)
{
	const char *own = pk_get_text(sandbox, "name");
	const char *in_namespace = skip(name, sandbox, "namespace");
	const char *in_pod = skip(in_namespace, sandbox, "pod");

	if (!*name)
		return false;
	return pk_streq(name, own) || pk_streq(name, pk_get_text(sandbox, "id")) ||
	       pk_streq(name, pk_get_text(sandbox, "cgroup")) ||
	       pk_streq(skip(name, sandbox, "pod"), own) ||
	       (in_pod != in_namespace && pk_streq(in_pod, own)) ||
	       (strlen(name) >= SHORT_ID &&
		pk_text_after(pk_get_text(sandbox, "container_id"), name));
}
