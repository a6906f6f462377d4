/*
 * The start gate's gaps, on their way to the journal. Each is saved in the gate's directory until a
 * daemon says that it has written it, so it outlasts the daemon, the gate and a reboot. It is a
 * symlink whose text is the message, since that is made whole or not at all.
 */
#pragma once

#include "base/macro.h"

#define PK_GAPS_SAVED_MAX 1024

struct pk_gaps {
	int dir;	    /* negative if there is none */
	int daemon;	    /* the socket, or -1 while no daemon is to be told */
	unsigned int saved; /* since none was last waiting */
	uint64_t omitted;   /* those that could be neither saved nor sent */
	char sent[48];	    /* the one that the daemon has yet to answer for */
};

void pk_gaps_add(struct pk_gaps *gaps, const char *format, ...) __printf(2, 3);
/* Makes one gap of those that were omitted, if it can now be saved or sent. */
void pk_gaps_sum_up(struct pk_gaps *gaps);
/* Sends the oldest, unless one is on its way. */
void pk_gaps_forward(struct pk_gaps *gaps);
/* The daemon has written that one. */
void pk_gaps_written(struct pk_gaps *gaps);
