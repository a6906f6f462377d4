/* A policy's patterns of files and its watched sets, as the hooks read them. */
#pragma once

#include "bpf/wire.h"
#include "policy/policy.h"

struct pk_sensor;

void pk_patterns_encode(const struct pk_policy *policy, struct pk_wire_files *out);
int pk_patterns_install(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files);
