/* Who a container is, from its bundle and from its engine's own files. */
#pragma once

#include "base/error.h"
#include "container/shim.h"
#include "journal/record.h"

/* What is unknown is NULL. All of it belongs to `documents`. */
struct pk_identity {
	const char *id;
	const char *runtime; /* the engine: docker, podman, containerd or cri-o */
	const char *name;
	const char *image;
	const char *pod;
	const char *namespace;
	const char *own_kernel;	     /* gvisor, kata or firecracker */
	const char *termination_log; /* the file that the kubelet shows when the container ends */
	bool holds_a_pod;	     /* it runs nothing, and only keeps a pod's namespaces */
	bool partial;  /* its engine's files were unreadable, so it may have more labels */
	cJSON *labels; /* with the annotations, and those of its pod */
	cJSON *documents;
};

/* Call it as the shim. -ESRCH: there is no bundle. */
int pk_identity_read(const struct pk_shim *shim, const char *id, struct pk_identity *identity,
		     struct pk_error *error);
void pk_identity_release(struct pk_identity *identity);
