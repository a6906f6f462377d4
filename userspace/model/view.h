/* An event with what is remembered around it: all that its fields are read from. */
#pragma once

#include "model/event.h"

#define PK_LINE_MAX 8192

struct pk_invocation {
	const char *name;
	const char *exe;
	const char *command;
	const char *script;
	const char *argv;
	uint32_t argv_len;
};

/* What an exec made of a process. */
struct pk_image {
	struct pk_image *parent;
	uint64_t id;
	uint64_t serial; /* its turn among all the images that its table has saved */
	uint32_t pid;	 /* of the process that made the exec */
	uint32_t references;
	uint32_t depth;
	uint32_t capacity;
	struct pk_invocation program;
	char strings[];
};

struct pk_view {
	const char *const *tool_names; /* the policy's; needed only for an event in a tool */
	const struct pk_event *event;
	struct pk_image *image;	  /* what the process runs, or NULL */
	const char *name;	  /* the name behind the event's address, or NULL */
	char *line;		  /* PK_LINE_MAX bytes of scratch */
	const char *call_members; /* what records say of its call besides the id, or NULL */
};

struct pk_invocation pk_exec_program(const struct pk_event *exec);
struct pk_invocation pk_view_program(const struct pk_view *view);
/* The nearest ancestor, or NULL. */
const struct pk_image *pk_view_parent(const struct pk_view *view);
