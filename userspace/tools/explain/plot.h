/* The page's figures, as inline SVG. Each appends nothing if the explanation has no data for it. */
#pragma once

#include "tools/explain/explanation.h"

void pk_plot_timeline(const struct pk_explanation *explanation, struct pk_buf *out);
/* The count towards the rule's limit, the score, and the use of each resource. */
void pk_plot_series(const struct pk_explanation *explanation, struct pk_buf *out);

/* Appends what `text` holds as HTML that means just that, and empties it. */
void pk_html_escape(struct pk_buf *out, struct pk_buf *text);
