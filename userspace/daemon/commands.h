/* An operator's requests about one sandbox, which each has a "name" for. */
#pragma once

#include "daemon/context.h"

/* These take a "reason" too, and give the sandbox's row of `ps`. */
pk_request_fn pk_request_kill, pk_request_freeze, pk_request_thaw;
/* Gives the report. If the sandbox is gone: null, or false while the journal has yet to say so. */
pk_request_fn pk_request_report;
