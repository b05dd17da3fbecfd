"""What rests on disk: atomic files, databases, locks and the audit log."""
