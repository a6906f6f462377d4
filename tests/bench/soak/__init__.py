"""`make soak`: sandboxes come and go for a long time, past a daemon that is given no peace."""
