"""Starts, resumes, reproduces and reports runs."""
