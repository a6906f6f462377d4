/* What people call a sandbox. */
#pragma once

#include "journal/record.h"

/*
 * Whether `name` stands for a record's `sandbox` object: as its name, id or cgroup; as 12 or more
 * digits of its container's id; or as POD/NAME or NAMESPACE/POD/NAME.
 */
bool pk_name_matches(const cJSON *sandbox, const char *name);
