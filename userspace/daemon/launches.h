/*
 * The daemon's part in a tool call that picket-api launches. That asks where to start it, has the
 * waiting process made the first of the call, and says at last how it ended.
 */
#pragma once

#include "daemon/context.h"

pk_request_fn pk_request_call_open;
pk_request_fn pk_request_call_begin;
pk_request_fn pk_request_call_end;
pk_request_fn pk_request_call_report;
/* Adds a path to what a sandbox hides, and answers with the homes of all its owner's. */
pk_request_fn pk_request_hide;
/* Answers with all that those hide. */
pk_request_fn pk_request_hidden;
