"""What may leave a site: release rules, noise, the ledger of releases, and the audit log."""
