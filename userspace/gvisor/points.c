/* Included, so that each build of the sources has it under its own flags. */
#include "points.pb-c.c" /* NOLINT(bugprone-suspicious-include) */
