#include "model/verdict.h"

const char *const pk_action_names[PK_ACTION_KILL + 1] = {
	[PK_ACTION_ALERT] = "alert",
	[PK_ACTION_FREEZE] = "freeze",
	[PK_ACTION_KILL] = "kill",
};
