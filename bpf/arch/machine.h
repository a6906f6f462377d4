/*
 * What the hooks must know of the architecture: the size of a page, a few constants, and how a
 * syscall's number, arguments and result are passed. Both headers define the same names.
 */
#pragma once

#if defined(PK_FOR_x86_64)
#include "bpf/arch/x86.h"
#elif defined(PK_FOR_aarch64)
#include "bpf/arch/arm64.h"
#else
#error "picket runs on x86-64 and arm64"
#endif
