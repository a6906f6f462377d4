/* Whether strangers can have names below a domain, by the Public Suffix List. */
#pragma once

enum pk_suffix {
	PK_SUFFIX_NONE,
	PK_SUFFIX_PUBLIC, /* anyone can register a name below it */
	PK_SUFFIX_HOSTED, /* anyone can host a service below it */
};

enum pk_suffix pk_suffix_classify(const char *domain);
