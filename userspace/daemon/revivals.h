/* How often each recently killed container has been started again. A file keeps the counts. */
#pragma once

#include "journal/record.h"
#include "sandbox/env.h"

/* In the state directory. */
#define PK_CONTAINERS_DIR "containers"

struct pk_revivals;

/* Borrows both. Free it only once the workers have ended. NULL if out of memory. */
struct pk_revivals *pk_revivals_load(struct pk_sandbox_env *env, int state_dir);
void pk_revivals_free(struct pk_revivals *revivals);

/* Names a container across its restarts, for which Kubernetes makes new ids. It is never 0. */
uint64_t pk_revivals_key(const cJSON *container);
void pk_revivals_killed(struct pk_revivals *revivals, uint64_t key);
/* If it was last seen killed: how many times it has come back, with this one. Else 0. */
unsigned int pk_revivals_started(struct pk_revivals *revivals, uint64_t key);
