/* How runsc is told to send its trace to a daemon, and whether it has been. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define PK_TRACE_SOCKET "gvisor.sock" /* in the state directory */
#define PK_TRACE_CONFIG "/etc/picket/gvisor.json"

/* Appends the file for runsc's --pod-init-config. */
int pk_trace_config_write(const char *state_dir, struct pk_buf *out, struct pk_error *error);
/* Fails unless the file asks for at least that. */
int pk_trace_config_check(const char *path, const char *state_dir, struct pk_error *error);

/* For each of an engine's gVisor runtimes. `config` is its --pod-init-config, or NULL. */
typedef void pk_trace_runtime_fn(void *context, const char *name, const char *config);

/* From Docker's daemon.json, and from the runsc.toml of containerd's shim. */
int pk_trace_find_in_docker(const char *path, pk_trace_runtime_fn *visit, void *context);
int pk_trace_find_in_containerd(const char *path, pk_trace_runtime_fn *visit, void *context);
