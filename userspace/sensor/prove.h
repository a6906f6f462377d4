/* A hook can attach and yet never run. This fires each one, and asks the kernel whether it did. */
#pragma once

#include "base/buf.h"
#include "sensor/sensor.h"

enum pk_proof_result {
	PK_PROOF_FIRED,
	PK_PROOF_SILENT,  /* what should fire it happened, and it did not run */
	PK_PROOF_UNTRIED, /* we could not make that happen here */
};

struct pk_proof {
	const char *hook;
	const char *cause; /* what fires it, such as "a fork" */
	enum pk_proof_result result;
};

/*
 * Appends a struct pk_proof for each hook. The probe is a child in a cgroup and a network namespace
 * of its own.
 */
int pk_prove(struct pk_sensor *sensor, enum pk_proof_depth depth, struct pk_buf *proofs);

/* Fails, and names the hook, if one is silent. */
int pk_prove_or_fail(struct pk_sensor *sensor, enum pk_proof_depth depth, struct pk_error *error);
