/* Sizes and durations as people write and read them. */
#pragma once

#include <stdint.h>

/*
 * "1GiB", "1.5 gb", "512M" (binary, as Docker has it), "4096"; and "10s", "1h30m", "2 minutes".
 * A duration needs its unit and comes back in nanoseconds. Both return -EINVAL or -ERANGE.
 */
int pk_units_parse_size(const char *text, uint64_t *bytes);
int pk_units_parse_duration(const char *text, uint64_t *duration);

/* A whole decimal number of at most `max`, with nothing around it. */
int pk_units_parse_count(const char *text, uint64_t max, uint64_t *count);

#define PK_UNITS_TEXT 32

/* "1.5 GiB" and "0.8 s". Both return `text`. */
const char *pk_units_size(uint64_t bytes, char text[PK_UNITS_TEXT]);
const char *pk_units_duration(uint64_t duration, char text[PK_UNITS_TEXT]);
