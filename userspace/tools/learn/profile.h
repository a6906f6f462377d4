/* Sums many recordings of one kind of task up as a baseline. Their order makes no difference. */
#pragma once

#include "recording/recording.h"

struct pk_profile;

/* For exactly so many recordings. */
int pk_profile_new(size_t runs, struct pk_profile **profile, struct pk_error *error);
void pk_profile_free(struct pk_profile *profile);
PK_DEFINE_CLEANUP(struct pk_profile *, pk_profile_free)

/* Both append a line to `notes` for each thing that the user should know. */
int pk_profile_add(struct pk_profile *profile, struct pk_recording *recording, struct pk_buf *notes,
		   struct pk_error *error);
int pk_profile_write(const struct pk_profile *profile, struct pk_buf *out, struct pk_buf *notes,
		     struct pk_error *error);
