"""Many scans into one folder: one implementation for the command, the script and the panel."""
