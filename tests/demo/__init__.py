"""`make demo`: an honest build survives, and four offenders die."""
