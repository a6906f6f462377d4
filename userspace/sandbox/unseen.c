#include "sandbox/unseen.h"

#include "sandbox/records.h"
#include "sandbox/status.h"

void pk_sandbox_report_unseen(const struct pk_sandbox *sandbox, const char *kernel)
{
	__autobuf struct pk_buf text = {};

	if (!sandbox->is_opaque || sandbox->now.is_traced)
		return;
	pk_buf_printf(&text,
		      "it has a kernel of its own (%s), so picket cannot see its %s; the gate, its "
		      "limits and the kill hold",
		      kernel, pk_status_unseen(sandbox));
	pk_records_gap(sandbox->env, sandbox, 0, pk_buf_str(&text));
}
