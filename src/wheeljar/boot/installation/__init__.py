"""Installation lookup, leases, upgrades and eviction."""
