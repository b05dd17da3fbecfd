"""A profile: what each cluster is, across all sites, from sums alone. Pure steps."""
