/*
 * How an exporter that the daemon started learns what no record tells: live score and use. They
 * share a socket pair. The exporter sends a byte, and the daemon answers with one line:
 *
 *     {"status":{...},"sandboxes":[...],"rules":[...]}
 *
 * The daemon reads nothing from those bytes, so the exporter cannot make it do anything else.
 */
#pragma once

#include "journal/record.h"

/* Where the daemon leaves the socket, and the settings, for the exporter. */
#define PK_FEED_FD 3
#define PK_SETTINGS_FD 4

struct pk_feed {
	int fd; /* -1 if there is no daemon */
	bool asked;
	struct pk_buf answer;
};

/* The daemon's answer, or NULL if none comes in time. */
cJSON *pk_feed_ask(struct pk_feed *feed);
