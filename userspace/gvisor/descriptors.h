/* Files and sockets. */
#pragma once

#include "gvisor/state.h"

pk_point_fn pk_on_open, pk_on_close, pk_on_dup, pk_on_socket, pk_on_connect, pk_on_bind;

void pk_descriptors_listen(const struct pk_point *point, int64_t fd);
