#include "sandbox/unseen.h"

#include "sandbox/records.h"

#define UNTRACED "execs, system calls and files"
#define TRACED                                                                                  \
	"acts on files but opening, who sends a datagram or a lookup, and whatever its kernel " \
	"keeps back"

const char *pk_sandbox_unseen(const struct pk_sandbox *sandbox)
{
	if (!sandbox->is_opaque)
		return NULL;
	return sandbox->now.is_traced ? TRACED : UNTRACED;
}

void pk_sandbox_report_unseen(const struct pk_sandbox *sandbox, const char *kernel)
{
	__autobuf struct pk_buf text = {};

	if (!sandbox->is_opaque || sandbox->now.is_traced)
		return;
	pk_buf_printf(&text,
		      "it has a kernel of its own (%s), so picket cannot see its %s; the gate, its "
		      "limits and the kill hold",
		      kernel, pk_sandbox_unseen(sandbox));
	pk_records_gap(sandbox->env, sandbox, 0, pk_buf_str(&text));
}
