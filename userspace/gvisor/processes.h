/* Forks, exits, and the calls that are traced by number. */
#pragma once

#include "gvisor/state.h"

pk_point_fn pk_on_clone, pk_on_exit, pk_on_call;
