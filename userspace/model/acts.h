/* Words for the events on syscalls, files, privilege and tampering: rows of pk_fields use them. */
#pragma once

#include "model/field.h"

const char *pk_operation_word(uint64_t number);
const char *pk_door_word(uint64_t number);
const char *pk_gain_word(uint64_t number);
const char *pk_access_word(uint64_t number);

bool pk_act_target(struct pk_view *view, struct pk_value *value);
bool pk_act_door(struct pk_view *view, struct pk_value *value);
bool pk_act_forbidden(struct pk_view *view, struct pk_value *value);
bool pk_act_namespaces(struct pk_view *view, struct pk_value *value);
bool pk_act_call(struct pk_view *view, struct pk_value *value);
bool pk_act_deed(struct pk_view *view, struct pk_value *value);
bool pk_act_asset(struct pk_view *view, struct pk_value *value);
