#include "policy/suffix.h"

#include <libpsl.h>

#include "base/text.h"

/* Set aside for private use, so nobody else can have a name there. */
#define RESERVED "test|example|invalid|localhost|local|internal|lan|svc"
/* No suffixes themselves, but their customers' are below them, and libpsl cannot look down. */
#define CLOUDS                                                                                     \
	"amazonaws.com|amazonaws.com.cn|fastly.net|jelastic.com|linode.com|linodeusercontent.com|" \
	"ovh.net|platform.sh|render.com|scw.cloud|tailscale.net|windows.net"

enum pk_suffix pk_suffix_classify(const char *domain)
{
	const char *owner = psl_registrable_domain(psl_builtin(), domain);

	if (pk_choice_index(RESERVED, domain) >= 0)
		return PK_SUFFIX_NONE;
	if (psl_is_public_suffix2(psl_builtin(), domain, PSL_TYPE_ICANN))
		return PK_SUFFIX_PUBLIC;
	return !owner || pk_choice_index(CLOUDS, owner) >= 0 ? PK_SUFFIX_HOSTED : PK_SUFFIX_NONE;
}
