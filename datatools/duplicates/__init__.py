"""Finds exact and near duplicates, and assigns their groups to splits."""
