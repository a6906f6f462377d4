/*
 * Makes one event of a connection that both the host's gate and the trace report. The gate's is
 * always fed, with all its flags and its count. The trace adds the process, and its tools' verdict.
 */
#pragma once

#include "model/event.h"

#define PK_EVERY_PROCESS UINT32_MAX

struct pk_sandbox;

void pk_connects_take_traced(struct pk_sandbox *sandbox, const struct pk_event *event);
void pk_connects_take_gated(struct pk_sandbox *sandbox, const struct pk_event *event);
/* Ends the wait of those that are due by `time`, and of those that the process `pid` made. */
void pk_connects_settle(struct pk_sandbox *sandbox, uint64_t time, uint32_t pid);
/* When the next is due, or UINT64_MAX. */
uint64_t pk_connects_due(const struct pk_sandbox *sandbox);
