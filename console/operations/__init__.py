"""Looking after an installation: migrating, pruning, backups, metrics and the doctor."""
