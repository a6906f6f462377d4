/*
 * What each process runs, and what led to it. An exec makes an image; a fork shares its parent's.
 * An image points to the one that ran it, so the chain outlives the processes in it.
 */
#pragma once

#include "model/view.h"

#define PK_PROCESSES_MAX 32768
#define PK_ANCESTORS_MAX 64

/* A zeroed one is empty. */
struct pk_processes {
	struct pk_process *by_pid;
	struct pk_process *spare;
	struct pk_image *spare_image;
	size_t bytes;
	uint64_t forgotten; /* processes dropped to stay within the caps */
};

void pk_processes_release(struct pk_processes *table);

/* Learns from a fork or an exec. Returns what the event's process runs, or NULL. */
struct pk_image *pk_processes_note(struct pk_processes *table, const struct pk_event *event);
struct pk_image *pk_processes_find(const struct pk_processes *table, const struct pk_event *event);
void pk_processes_forget(struct pk_processes *table, uint32_t pid);

/* Both take NULL. */
struct pk_image *pk_image_ref(struct pk_image *image);
void pk_image_unref(struct pk_processes *table, struct pk_image *image);
