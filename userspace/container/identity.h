/* Who a container is, from its bundle and from its engine's own files. */
#pragma once

#include "base/error.h"
#include "container/shim.h"
#include "journal/record.h"

/* What is unknown is NULL. All of it belongs to `documents`. */
struct pk_identity {
	const char *id;
	const char *runtime; /* the engine, such as docker or buildkit */
	const char *name;
	const char *image;
	const char *pod;
	const char *namespace;
	const char *pod_id;
	const char *own_kernel;	     /* gvisor, kata, firecracker or krun */
	const char *resolver;	     /* one that its engine has given it, whatever its files say */
	const char *cgroup;	     /* as its bundle gives it */
	const char *changes_in;	     /* a directory: after a change there, it may read otherwise */
	const char *termination_log; /* the file that the kubelet shows when the container ends */
	unsigned int networks; /* that its own kernel runs on: with each, a veth may have come */
	bool holds_a_pod;      /* it runs nothing, and only keeps a pod's namespaces */
	bool in_process;       /* its runtime runs the workload itself, with no exec */
	bool partial;	       /* its engine's files were unreadable, so it may have more labels */
	cJSON *labels;	       /* with the annotations, and those of its pod */
	cJSON *members;	       /* of a pod with a kernel of its own: the name and image of each */
	cJSON *documents;
};

/* Call it as the shim. -ESRCH: there is no bundle. */
int pk_identity_read(const struct pk_shim *shim, const char *id, struct pk_identity *identity,
		     struct pk_error *error);
void pk_identity_release(struct pk_identity *identity);
