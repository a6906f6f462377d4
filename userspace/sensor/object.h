/* The compiled hooks, which are built into the binary. */
#pragma once

extern const char pk_object_start[];
extern const char pk_object_end[];
