/*
 * A policy's patterns of files, as one automaton over the bytes of a path. The hooks and userspace
 * run the same steps. A path is read from its second byte, and then a final slash.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "bpf/events.h"

#define PK_PAGE_CELLS 1000
#define PK_PAGES_MAX 65
#define PK_TAG_HEAD 256		/* the number of the state's note is added, or 0 for none */
#define PK_ENTRY_PATTERN 0x8000 /* in the number of an entry: the rest is a pattern's index */

/*
 * A state is the place of its head, whose `next` is for any byte that it has no cell for. The cell
 * for a byte is that many places on, round the page, and has the byte as its tag. The start is 0.
 */
struct pk_cell {
	__u16 next;
	__u16 tag;
};

struct pk_cell_page {
	struct pk_cell cells[PK_PAGE_CELLS];
};

enum pk_file_list {
	PK_FILE_LIST_READ,
	PK_FILE_LIST_WRITE,
	PK_FILE_LIST_CANARIES,
	PK_FILE_LISTS,
};

/* Of two claims on one name, the greater wins. A plain entry's has no number. */
#define PK_CLAIM_DENIES (1U << 16)
#define PK_CLAIM(weight, denies, entry) \
	((weight) << 17 | ((denies) ? PK_CLAIM_DENIES : 0) | (entry))

/* The patterns that a directory's path has begun to match. Equal keys stand for the same ones. */
struct pk_begun {
	__u32 sets;
	__u32 sets_key;
	__u32 entry; /* one of those that deny */
	__u32 entries_key;
};

struct pk_state_note {
	__u32 sets;
	__u32 left_out;
	__u32 claims[PK_FILE_LISTS];
	struct pk_begun named;	 /* they have matched this very name */
	struct pk_begun spanned; /* it is within their "**" */
};

/* All zeroes before the first byte. */
struct pk_match {
	__u64 claims[PK_FILE_LISTS]; /* each with its depth on top */
	__u32 sets;
	__u32 left_out;
	__u32 state;
	__u32 depth;
	struct pk_begun named;
	struct pk_begun spanned;
};

static inline __u32 pk_list_access(__u32 list)
{
	return list == PK_FILE_LIST_CANARIES ? PK_ACCESS_CANARY : 1U << list;
}

static inline __u32 pk_cell_place(__u32 state, __u8 byte)
{
	return (state + byte) % PK_PAGE_CELLS;
}

static inline void pk_match_take(struct pk_match *match, const struct pk_state_note *note)
{
	match->sets |= note->sets;
	match->left_out |= note->left_out;
	for (__u32 list = 0; list < PK_FILE_LISTS; list++) {
		__u64 claim = (__u64)match->depth << 32 | note->claims[list];

		if (note->claims[list] && claim > match->claims[list])
			match->claims[list] = claim;
	}
}

static inline __u32 pk_match_sets(const struct pk_match *match)
{
	return match->sets & ~match->left_out;
}

/* The accesses that patterns decide, of the lists whose winning claim denies, or allows. */
static inline __u32 pk_match_decided(const struct pk_match *match, bool denied)
{
	__u32 access = 0;

	for (__u32 list = 0; list < PK_FILE_LISTS; list++) {
		__u32 claim = (__u32)match->claims[list];

		access |= (claim / PK_ENTRY_PATTERN & (claim / PK_CLAIM_DENIES ^ !denied) & 1) *
			  pk_list_access(list);
	}
	return access;
}

/* The number of the pattern that denies some of `access`, a canary's before the others; or 0. */
static inline __u16 pk_match_denier(const struct pk_match *match, __u32 access)
{
	access &= pk_match_decided(match, true);
	if (access & PK_ACCESS_CANARY)
		return (__u16)match->claims[PK_FILE_LIST_CANARIES];
	if (access & PK_ACCESS_WRITE)
		return (__u16)match->claims[PK_FILE_LIST_WRITE];
	return access ? (__u16)match->claims[PK_FILE_LIST_READ] : 0;
}

/*
 * Most paths match nothing, and a filter says so from their names alone. Each pattern has one clue
 * in it: a name that every path it covers must have, or how that name begins or ends.
 */
#define PK_CLUE_WORDS 64
#define PK_CLUE_PART 3	    /* bytes of a beginning or an end */
#define PK_CLUE_LONG_PART 6 /* of a beginning that has so many */

struct pk_clues {
	__u64 words[PK_CLUE_WORDS];
};

/* `head` has the name's first bytes, at most eight, and then zeroes. */
static inline __u64 pk_clue_of_name(__u64 head, __u64 len)
{
	return (head + (len << 56)) * 0x9e3779b97f4a7c15;
}

static inline __u64 pk_clue_of_beginning(__u64 bytes, __u32 part)
{
	return (bytes & ((1ULL << 8 * part) - 1)) * 0xc2b2ae3d27d4eb4f;
}

static inline __u64 pk_clue_of_end(__u64 bytes)
{
	return (bytes & 0xffffff) * 0xd6e8feb86659fd93;
}

static inline __u64 pk_clue_word(__u64 clue)
{
	return clue >> 58;
}

static inline __u64 pk_clue_bits(__u64 clue)
{
	return 1ULL << (clue >> 52 & 63) | 1ULL << (clue >> 46 & 63);
}

static inline bool pk_clues_have(const struct pk_clues *clues, __u64 clue)
{
	__u64 word = clues->words[pk_clue_word(clue)];

	if (!(word >> (clue >> 52 & 63) & 1))
		return false;
	/* Keeps the compiler from working the second bit out first: every open comes here. */
	__asm__ volatile("" : "+r"(clue));
	return word >> (clue >> 46 & 63) & 1;
}

/* `head` is the eight bytes that begin at the name, and `tail` those at its last PK_CLUE_PART. */
static inline bool pk_clues_fit(const struct pk_clues *clues, __u64 head, __u64 tail, __u64 len)
{
	if (len < 8)
		head &= (1ULL << 8 * len) - 1;
	return pk_clues_have(clues, pk_clue_of_name(head, len)) ||
	       pk_clues_have(clues, pk_clue_of_beginning(head, PK_CLUE_PART)) ||
	       (len >= PK_CLUE_LONG_PART &&
		pk_clues_have(clues, pk_clue_of_beginning(head, PK_CLUE_LONG_PART))) ||
	       pk_clues_have(clues, pk_clue_of_end(tail));
}
