/* What a host must have before any hook is tried. */
#pragma once

#include "base/error.h"

/* Fails with one sentence that names the lack and the remedy. */
int pk_host_check(struct pk_error *error);
