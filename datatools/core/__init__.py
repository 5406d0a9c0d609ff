"""The values that all packages share: manifests, records, splits and keys."""
