/* What the process that is made for one held exec does. The gate kills it when time is up. */
#pragma once

#include "container/examine.h"
#include "container/starts.h"

/* Keeps the start's name and cause up to date as it goes. */
enum pk_start_result pk_examiner_run(const struct pk_adopter *adopter,
				     const struct pk_container_settings *settings,
				     struct pk_starts *starts, struct pk_start *start);
