/*
 * The Public Suffix List, read from the publicsuffix package's file. libpsl would map libidn2 and
 * libunistring into the root process for good, to answer a question that is asked once.
 */
#pragma once

#include "base/buf.h"

#define PK_SUFFIX_FILE "/usr/share/publicsuffix/public_suffix_list.dat"

enum pk_suffix {
	PK_SUFFIX_NONE,
	PK_SUFFIX_PUBLIC, /* anyone can register a name below it */
	PK_SUFFIX_HOSTED, /* anyone can host a service below it */
};

/* `list` is the file's text. Where it is empty, only top-level domains are known. */
enum pk_suffix pk_suffix_classify(const char *list, const char *domain);
