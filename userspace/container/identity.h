/* Who a container is, from its bundle and from its engine's own files. */
#pragma once

#include "base/error.h"
#include "container/keeper.h"
#include "container/settings.h"
#include "journal/record.h"

#define PK_POLICY_LABEL "picket.policy"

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
	cJSON *labels;		     /* with the annotations, and those of its pod */
	cJSON *documents;
};

/* Call it as the keeper. -ESRCH: there is no bundle. `sqlite` is from pk_sqlite_load(). */
int pk_identity_read(const struct pk_keeper *keeper, const char *id, void *sqlite,
		     struct pk_identity *identity, struct pk_error *error);
void pk_identity_release(struct pk_identity *identity);

/* If the container is selected, appends what the daemon needs to know of it, as a JSON object. */
void pk_identity_select(const struct pk_identity *identity,
			const struct pk_container_settings *settings, struct pk_buf *out);
