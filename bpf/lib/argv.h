/*
 * Finds the words of a command line that say what is really being run: an applet's name, or an
 * interpreter's script. The new program has not run yet, so nobody else can write this memory.
 */
#pragma once

#include "bpf/lib/common.h"

enum argv_state {
	ARGV_ZERO,
	ARGV_BETWEEN,
	ARGV_OPTION,
	ARGV_REST_OF_WORD,
	ARGV_BEFORE_VALUE,
	ARGV_BEFORE_MODULE,
	ARGV_OPERAND,
};

/* `zero` and `operand` are offsets of the last component of those words. */
struct argv_scan {
	__u32 state;
	__u32 zero;
	__u32 operand;	 /* 0 if there is none */
	__u32 is_module; /* the operand names no file */
	struct pk_options options;
	char text[PK_ARGV_MAX];
};

static long argv_step(__u32 i, struct argv_scan **context)
{
	struct argv_scan *scan = *context;
	char c = scan->text[WITHIN(i, PK_ARGV_MAX)];
	__u64 letter;

	switch (scan->state) {
	case ARGV_ZERO:
		/* A login shell's name has a dash in front. */
		if (c == '/' || (c == '-' && i == 0))
			scan->zero = i + 1;
		scan->state = c ? ARGV_ZERO : ARGV_BETWEEN;
		return 0;
	case ARGV_OPTION:
		letter = c >= 'A' && c <= 'z' ? 1ULL << (c - 'A') : 0;
		if (letter & scan->options.inlined)
			return 1;
		if (letter & scan->options.module)
			scan->state = ARGV_BEFORE_MODULE;
		else if (letter & scan->options.valued)
			scan->state = ARGV_BEFORE_VALUE;
		else if (c == '-')
			scan->state = ARGV_REST_OF_WORD;
		else if (!c)
			scan->state = ARGV_BETWEEN;
		return 0;
	case ARGV_BEFORE_VALUE: /* this is the value's first byte, or the NUL before it */
		scan->state = ARGV_REST_OF_WORD;
		return 0;
	case ARGV_REST_OF_WORD:
		scan->state = c ? ARGV_REST_OF_WORD : ARGV_BETWEEN;
		return 0;
	case ARGV_BETWEEN:
	case ARGV_BEFORE_MODULE:
		if (c == '-' || !c) {
			scan->state = c ? ARGV_OPTION : ARGV_BETWEEN;
			return 0;
		}
		scan->is_module = scan->state == ARGV_BEFORE_MODULE;
		scan->state = ARGV_OPERAND;
		scan->operand = c == '/' ? i + 1 : i;
		return 0;
	default:
		if (c == '/')
			scan->operand = i + 1;
		return !c;
	}
}

__global int argv_scan(struct argv_scan *scan, __u32 len)
{
	struct argv_scan *context = scan;

	if (!scan)
		return 0;
	scan->state = ARGV_ZERO;
	scan->zero = 0;
	scan->operand = 0;
	bpf_loop(min(len, PK_ARGV_MAX), argv_step, &context, 0);
	return 0;
}
