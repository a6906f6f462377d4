/* Scope-bound resources and the few macros that every file wants. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))

#define __maybe_unused __attribute__((unused))
#define __printf(format_arg, first_arg) __attribute__((format(printf, format_arg, first_arg)))
#define __cleanup(function) __attribute__((cleanup(function)))

/* Closes *fd if it is open, and leaves -1 there. Keeps errno. */
static inline void pk_closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void pk_freep(void *pointer)
{
	free(*(void **)pointer);
}

#define __autofree __cleanup(pk_freep)
#define __autoclose __cleanup(pk_closep)

/* Defines `destructor`p, for use as __cleanup(destructorp). */
#define PK_DEFINE_CLEANUP(type, destructor)             \
	static inline void destructor##p(type *pointer) \
	{                                               \
		if (*pointer)                           \
			destructor(*pointer);           \
	}

/* A change of owner: yields the value, and leaves nothing for the cleanup to release. */
#define PK_TAKE(variable, nothing)                        \
	({                                                \
		__typeof__(variable) taken_ = (variable); \
		(variable) = (nothing);                   \
		taken_;                                   \
	})
#define TAKE_PTR(pointer) PK_TAKE(pointer, NULL)
#define TAKE_FD(fd) PK_TAKE(fd, -1)
