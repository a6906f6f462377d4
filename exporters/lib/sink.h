/* A sink turns records into bytes and sends those. It knows nothing of retries or cursors. */
#pragma once

#include "exporters/lib/collector.h"
#include "exporters/lib/host.h"

enum pk_send_outcome {
	PK_SENT,
	PK_FAILED,    /* for now: the same may go through later */
	PK_TOO_MUCH,  /* these records are refused together; fewer may go through */
	PK_DISCARDED, /* these records must not be sent again */
};

struct pk_result {
	enum pk_send_outcome outcome;
	uint64_t wait;	   /* how long the collector asked to be left alone */
	uint64_t rejected; /* of records that were sent, how many the collector did not keep */
	uint64_t oldest;   /* the time of the oldest record that it takes, if it has said so */
	bool kept_newer;   /* it refused only the records before `oldest` */
	struct pk_error why;
};

/* The first member of each kind's own structure. */
struct pk_sink {
	const struct pk_sink_class *class;
	const struct pk_sink_settings *settings;
	struct pk_collector collector;
	char host[PK_HOST_NAME];
	bool ocsf;
};

struct pk_sink_class {
	size_t size;
	size_t batch_records;
	size_t batch_bytes;
	uint64_t pause; /* between two sends */

	/* Checks the settings and reads files, perhaps as root. */
	int (*prepare)(struct pk_sink *sink, struct pk_error *error);
	/* May be NULL. */
	void (*release)(struct pk_sink *sink);

	/* Appends one record's piece. `send` gets any run of whole pieces. */
	void (*encode)(struct pk_sink *sink, const struct pk_record *record, struct pk_buf *out);
	void (*send)(struct pk_sink *sink, const char *pieces, size_t len,
		     struct pk_result *result);
};

/* Borrows `settings`. */
int pk_sink_new(const struct pk_sink_class *class, const struct pk_sink_settings *settings,
		struct pk_sink **sink, struct pk_error *error);
void pk_sink_free(struct pk_sink *sink);
PK_DEFINE_CLEANUP(struct pk_sink *, pk_sink_free)

void pk_result_fail(struct pk_result *result, const char *why);

/* Appends a record as one JSON object, in the sink's format. */
void pk_sink_put_record(const struct pk_sink *sink, const struct pk_record *record,
			struct pk_buf *out);
