/* Removal from the kernel's tries, at a cost that does not depend on what else they hold. */
#pragma once

#include "bpf/wire.h"

/*
 * Removes each entry whose key begins as `prefix` does, which is a key with whole bytes in `bits`.
 * No entry may be added there meanwhile. Unless `stamp` is 0, the values begin with a struct
 * pk_path_rule, and those stay that have it as their `first`.
 */
int pk_trie_erase(int map, const void *prefix, __u16 stamp);
