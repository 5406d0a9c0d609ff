"""The catalog of public data sets, and their verified download."""
