"""`make bench`: what picket costs, as ratios within one run."""
