/*
 * Has the kernel verify the programs side by side. libbpf loads them one after another, and the
 * verifier takes most of the time of a start.
 */
#pragma once

#include <bpf/libbpf.h>

#include "base/macro.h"

struct pk_loader;

/* It must be there before the object is opened. A process can have one at a time. */
int pk_loader_new(struct pk_loader **result);
void pk_loader_free(struct pk_loader *loader);
PK_DEFINE_CLEANUP(struct pk_loader *, pk_loader_free)

/* As bpf_object__load_skeleton(). If one program is at fault, `rejected` gets its name. */
int pk_loader_load(struct pk_loader *loader, struct bpf_object_skeleton *skeleton,
		   const char **rejected);
