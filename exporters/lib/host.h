/* The name that the sinks give this host. */
#pragma once

#include "base/error.h"

/* RFC 5424 allows 255 characters, and a node of Kubernetes may have 253. */
#define PK_HOST_NAME 256

/* Fails if PICKET_HOST_NAME is set to something that cannot be a name. */
int pk_host_name_check(struct pk_error *error);

/* That variable, or else the kernel's name for the host, with nothing in it but visible ASCII. */
const char *pk_host_name(char name[PK_HOST_NAME]);
