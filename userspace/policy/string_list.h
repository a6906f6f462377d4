#pragma once

#include "base/macro.h"

struct pk_strings {
	const char **items;
	size_t count;
};
