"""The outputs that only a NAMD deck has: its log lines, restart files and alchemical samples."""
