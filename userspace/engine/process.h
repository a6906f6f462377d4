/*
 * What each process runs, and what led to it. An exec makes an image; a fork shares its parent's.
 * An image points to the one that ran it, so the chain outlives the processes in it.
 */
#pragma once

#include "base/codec.h"
#include "model/view.h"

#define PK_PROCESSES_MAX 32768
#define PK_ANCESTORS_MAX 64

/* A zeroed one is empty. */
struct pk_processes {
	struct pk_process *by_pid;
	struct pk_process *free_process;
	struct pk_image *free_image;
	size_t bytes;
	uint64_t forgotten; /* processes dropped to stay within the caps */
	bool changed;	    /* since the last save began */

	struct {
		struct pk_process *next;
		size_t left;
		uint64_t base; /* an image with a greater serial is in this save */
		uint64_t serial;
	} save;
};

void pk_processes_release(struct pk_processes *table);

/* Learns from a fork or an exec. Returns what the event's process runs, or NULL. */
struct pk_image *pk_processes_note(struct pk_processes *table, const struct pk_event *event);
struct pk_image *pk_processes_find(const struct pk_processes *table, const struct pk_event *event);
void pk_processes_forget(struct pk_processes *table, uint32_t pid);

/*
 * A save goes on until a step returns true. The table may change between steps: each process is
 * then saved as it was at some time, and one that is new may be left out.
 */
void pk_processes_save_begin(struct pk_processes *table, struct pk_codec *codec);
bool pk_processes_save_step(struct pk_processes *table, struct pk_codec *codec);
void pk_processes_load(struct pk_processes *table, struct pk_codec *codec);
/* Saves `image` without its ancestors; or loads one, and returns a reference to it. */
struct pk_image *pk_image_code(struct pk_processes *table, struct pk_codec *codec,
			       const struct pk_image *image);

/* Both take NULL. */
struct pk_image *pk_image_ref(struct pk_image *image);
void pk_image_unref(struct pk_processes *table, struct pk_image *image);
