/*
 * What the start gate and its parent say over the gate's standard input, a SOCK_SEQPACKET socket.
 * A message is one of these letters, and then text.
 */
#pragma once

#include <sys/socket.h>

#include "base/clock.h"
#include "base/macro.h"

#define PK_START_GATE "picket-start-gate"
/* How long any one step of the gate's may take. */
#define PK_START_PATIENCE (5 * PK_SEC)
#define PK_START_SETTINGS_MAX (128 << 10)
#define PK_START_TEXT_MAX 1000

enum pk_start_message {
	/* From the gate. */
	PK_START_HOLDING = 'h',	  /* from now on, starts are held */
	PK_START_SCANNED = 's',	  /* the containers that were running have been dealt with */
	PK_START_GAP = 'g',	  /* "LOST REASON", for the journal */
	PK_START_SAVED_GAP = 'G', /* the same, which the gate keeps until it hears WRITTEN */
	/* From the daemon. The first two carry the settings and a NUL, and put the gate in force.
	 */
	PK_START_FAIL_CLOSED = 'c',
	PK_START_FAIL_OPEN = 'o',
	PK_START_WRITTEN = 'w',
};

/* It never waits. Returns whether the message went. */
static inline bool pk_start_send(int socket, enum pk_start_message kind, const char *text,
				 size_t len)
{
	char letter = (char)kind;
	struct iovec parts[] = {{&letter, 1}, {(void *)text, len}};

	return sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
		       MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}
