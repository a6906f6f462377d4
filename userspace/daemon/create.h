/* The requests that give a sandbox its policy: `create` and `set`. Workers compile it. */
#pragma once

#include "daemon/context.h"

pk_request_fn pk_request_create;
pk_request_fn pk_request_set;
