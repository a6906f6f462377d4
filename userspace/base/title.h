/* What `ps` shows of this process, and so what `pkill -f` matches. */
#pragma once

/* Moves the arguments out of the command line. Returns the copy, which lasts, or NULL. */
char **pk_title_take_arguments(int argc, char **argv);
/* After that. The title is cut to the length of the first command line. */
void pk_title_set(const char *title);
